"""Works out who is calling, from a bearer token or a client certificate."""

import hashlib
import hmac
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from loe_serve.documents import parse_toml
from loe_serve.errors import DataError, ServiceError
from loe_serve.service.runtime.permissions import METHODS, LimitedCaller
from loe_serve.service.runtime.refusals import RefusalStatus
from loe_serve.service.runtime.settings import Settings

_TOKEN = re.compile(r"[!-~]+")


class CertificateNames(NamedTuple):
    """The names in a client certificate that the TLS handshake has verified."""

    common: Sequence[str] = ()
    alternative: Sequence[str] = ()


class Peer(Protocol):
    """What a transport knows of the other end of a call. Only what is needed is asked for."""

    def headers(self) -> Iterable[tuple[str, str | bytes]]:
        """The request's headers, with their names in lower case."""

    def certificate_names(self) -> CertificateNames:
        """The names in the client's certificate."""


Identify = Callable[[Peer], str]
"""Returns the caller's name for the audit record, or raises an UNAUTHENTICATED ServiceError."""


def identifier(settings: Settings) -> Identify:
    """Choose how callers are named: by their token, else by their certificate, else not at all.

    If both are required, the certificate admits the connection and the token names the caller.
    """
    if settings.tokens_file:
        return _Tokens(settings.tokens_file).caller
    return _certified_name if settings.tls_client_ca else _anonymous


def _anonymous(_: Peer) -> str:
    return ""


def _certified_name(peer: Peer) -> str:
    """Name the caller by its certificate's common name, or else its first alternative name."""
    names = peer.certificate_names()
    for name in (*names.common, *names.alternative):
        if name:
            return name
    raise ServiceError(RefusalStatus.UNAUTHENTICATED, "the client certificate names no one")


class _Tokens:
    """The callers that a tokens file lists. A caller may have several tokens."""

    def __init__(self, file: Path) -> None:
        self._callers: dict[bytes, str] = {}
        for number, (name, value) in enumerate(_read_pairs(file), start=1):
            # An error gives the entry's number and not its name, which might be a misplaced token.
            entry = f"{file}: entry {number}"
            caller, tokens = name, [value]
            if isinstance(value, dict):
                caller, tokens = _read_table(entry, name, value)
            for token in tokens:
                if not (name and isinstance(token, str) and _TOKEN.fullmatch(token)):
                    raise DataError(f"{entry} needs a name and an ASCII token, no spaces")
                if self._callers.setdefault(_digest(token), caller) != name:
                    raise DataError(f"{entry} has the token of another caller")
        if not self._callers:
            raise DataError(f"{file} holds no token")

    def caller(self, peer: Peer) -> str:
        """Name the caller by the first bearer token in its headers."""
        found = ""
        for key, value in peer.headers():
            if key == "authorization" and isinstance(value, str) and value[:7].lower() == "bearer ":
                offered = _digest(value[7:].strip())
                # Compare with every token, so that the time taken does not reveal which matched.
                for known, name in self._callers.items():
                    if hmac.compare_digest(offered, known):
                        found = name
                break
        if not found:
            raise ServiceError(RefusalStatus.UNAUTHENTICATED, "a valid bearer token is required")
        return found


def _read_table(entry: str, name: str, table: dict[str, Any]) -> tuple[LimitedCaller, list[Any]]:
    """Read a caller's TOML table, and return the caller with its limits, and its tokens."""
    # A misspelt key must not be ignored, because the token would then have no limit.
    if table.keys() - {"token", "models", "methods"}:
        raise DataError(f"{entry} may have only the keys token, models and methods")
    caller = LimitedCaller(name)
    caller.models = _listed_names(entry, table, "models")
    caller.methods = _listed_names(entry, table, "methods")
    if caller.methods and not caller.methods.issubset(METHODS):
        raise DataError(f"{entry} has an unknown method; the methods are {', '.join(METHODS)}")
    token = table.get("token")
    return caller, token if token and isinstance(token, list) else [token]


def _listed_names(entry: str, table: dict[str, Any], key: str) -> frozenset[str] | None:
    if (names := table.get(key)) is None:
        return None
    if not (names and isinstance(names, list) and all(n and isinstance(n, str) for n in names)):
        raise DataError(f"{entry}: {key} must list one or more names; leave it out to allow all")
    return frozenset(names)


def _digest(token: str) -> bytes:
    """Hash the token, so that the time taken to compare it does not reveal its length."""
    return hashlib.sha256(token.encode(errors="replace")).digest()


def _read_pairs(file: Path) -> list[tuple[str, Any]]:
    """Read the names and tokens from a TOML file, or else from lines of NAME TOKEN."""
    text = file.read_text(encoding="utf-8-sig", errors="replace")
    try:
        return list(parse_toml(text).items())
    except ValueError:
        lines = [line.split() for line in text.splitlines()]
    entries = [words for words in lines if words and not words[0].startswith("#")]
    if any(len(words) != 2 or "=" in words[0] for words in entries):
        raise DataError(f'{file}: expected lines of NAME TOKEN, or TOML with NAME = "TOKEN"')
    return [(name, token) for name, token in entries]
