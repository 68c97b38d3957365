"""Who is calling: TLS, client certificates and bearer tokens."""

import hashlib
import hmac
import re
import ssl
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import grpc

from loe_serve.errors import DataError
from loe_serve.service.runtime.refusals import ServiceError, Status
from loe_serve.service.runtime.settings import Settings

Context: TypeAlias = "grpc.aio.ServicerContext[bytes, bytes]"
Identify = Callable[[Context], str]
"""Gives the caller's name for the record, or raises UNAUTHENTICATED."""

_TOKEN = re.compile(r"[!-~]+")


def identifier(settings: Settings) -> Identify:
    """With both, the certificate admits the connection and the token names the caller."""
    if settings.tokens_file:
        return _Tokens(settings.tokens_file).caller
    return _certified_name if settings.tls_client_ca else _anonymous


def server_credentials(settings: Settings) -> grpc.ServerCredentials | None:
    cert, key, client_ca = settings.tls_cert, settings.tls_key, settings.tls_client_ca
    if not (cert and key):
        return None
    pair = (key.read_bytes(), cert.read_bytes())
    roots = client_ca.read_bytes() if client_ca else None
    # gRPC reports bad files only as a port that it could not bind.
    checker = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        checker.load_cert_chain(cert, key, password="")
    except ssl.SSLError:
        raise DataError(f"{cert} and {key} are not a PEM certificate and its plain key") from None
    if client_ca:
        try:
            checker.load_verify_locations(client_ca)
        except ssl.SSLError:
            raise DataError(f"{client_ca} holds no PEM certificate") from None
    return grpc.ssl_server_credentials([pair], roots, require_client_auth=roots is not None)


def _anonymous(_: Context) -> str:
    return ""


def _certified_name(context: Context) -> str:
    facts = context.auth_context()
    for kind in ("x509_common_name", "x509_subject_alternative_name"):
        for name in facts.get(kind, ()):
            if name:
                return name.decode(errors="backslashreplace")
    raise ServiceError(Status.UNAUTHENTICATED, "the client certificate names no one")


class _Tokens:
    def __init__(self, file: Path) -> None:
        self._callers: dict[bytes, str] = {}
        for number, (name, token) in enumerate(_read_pairs(file), start=1):
            # By number, because a token may have been put where the name belongs.
            if not (name and isinstance(token, str) and _TOKEN.fullmatch(token)):
                raise DataError(
                    f"{file}: entry {number} needs a name and an ASCII token, no spaces"
                )
            if self._callers.setdefault(_digest(token), name) != name:
                raise DataError(f"{file}: entry {number} has the token of another caller")
        if not self._callers:
            raise DataError(f"{file} holds no token")

    def caller(self, context: Context) -> str:
        found = ""
        for key, value in context.invocation_metadata() or ():
            if key == "authorization" and isinstance(value, str) and value[:7].lower() == "bearer ":
                offered = _digest(value[7:].strip())
                for known, name in self._callers.items():
                    if hmac.compare_digest(offered, known):
                        found = name
                break
        if not found:
            raise ServiceError(Status.UNAUTHENTICATED, "a valid bearer token is required")
        return found


def _digest(token: str) -> bytes:
    """Of one length, so that a comparison does not tell a token's."""
    return hashlib.sha256(token.encode(errors="replace")).digest()


def _read_pairs(file: Path) -> list[tuple[str, Any]]:
    text = file.read_text(encoding="utf-8-sig", errors="replace")
    try:
        return list(tomllib.loads(text).items())
    except tomllib.TOMLDecodeError:
        lines = [line.split() for line in text.splitlines()]
    entries = [words for words in lines if words and not words[0].startswith("#")]
    if any(len(words) != 2 or "=" in words[0] for words in entries):
        raise DataError(f'{file}: expected lines of NAME TOKEN, or TOML with NAME = "TOKEN"')
    return [(name, token) for name, token in entries]
