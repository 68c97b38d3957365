"""Reads and checks the server's settings. docs/serve/operations.md gives the meaning of each."""

import ipaddress
import sys
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, HttpUrl, ValidationError, field_validator, model_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsConfigDict

from loe_serve.documents import parse_toml
from loe_serve.errors import DataError, LoeError
from loe_serve.service.runtime import limits
from loe_serve.service.runtime.pairings import Pairing, read_pairings

_Port = Annotated[int, Field(ge=1, le=65535)]


class Settings(BaseSettings):
    """The settings of `loe serve`, with their defaults and their valid values."""

    model_config = SettingsConfigDict(env_prefix="LOE_", env_ignore_empty=True, frozen=True)

    models: Path
    audit: str = Field(min_length=1, repr=False)
    default_model: str | None = Field(default=None, min_length=1)
    approvers: Path | None = None
    min_approvals: int = Field(default=1, ge=1)
    host: str = Field(default="127.0.0.1", min_length=1)
    port: int = Field(default=50051, ge=0, le=65535)
    http_port: int | None = Field(default=None, ge=0, le=65535)
    workers: int = Field(default=1, ge=1, le=256)
    shadow: Annotated[tuple[str, ...], NoDecode] = ()
    challenger: Annotated[tuple[str, ...], NoDecode] = ()
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_client_ca: Path | None = None
    tokens_file: Path | None = None
    allow_unauthenticated: bool = False
    metrics_port: _Port | None = None
    health_port: _Port | None = None
    reload_seconds: float = Field(default=2, ge=0, allow_inf_nan=False)
    drain_seconds: float = Field(default=10, ge=0, le=3600)
    max_connection_seconds: float = Field(default=300, ge=0, le=86_400)
    log_level: Literal["info", "warning", "error"] = "info"
    otlp_endpoint: HttpUrl | None = Field(default=None, repr=False)
    max_pending: int = Field(default=limits.MAX_PENDING, ge=1)
    max_streams: int = Field(default=limits.MAX_STREAMS, ge=1)
    max_bytes_in_flight: int = Field(default=limits.MAX_BYTES_IN_FLIGHT, ge=1)
    max_batch_rows: int = Field(default=limits.MAX_BATCH_ROWS, ge=1)
    max_message_bytes: int = Field(default=limits.MAX_MESSAGE_BYTES, ge=1024, le=2**30)
    max_text_characters: int = Field(
        default=limits.MAX_TEXT_CHARACTERS, ge=1, le=limits.MAX_TEXT_CHARACTERS
    )

    @property
    def bare_host(self) -> str:
        """The host without the brackets of an IPv6 address."""
        return self.host.removeprefix("[").removesuffix("]")

    @property
    def on_loopback(self) -> bool:
        """Whether only this machine can reach the host."""
        try:
            return ipaddress.ip_address(self.bare_host).is_loopback
        except ValueError:
            return self.host == "localhost"

    @property
    def pairings(self) -> list[Pairing]:
        """The shadows and the challengers, each with its champion."""
        return read_pairings(self.shadow, self.challenger)

    def address(self, port: int) -> str:
        """Write the host and a port as HOST:PORT."""
        return f"[{self.bare_host}]:{port}" if ":" in self.host else f"{self.host}:{port}"

    def cannot_listen(self, port: int) -> LoeError:
        """Make the error for a port of the host that could not be opened."""
        return LoeError(
            f"cannot listen on {self.address(port)}: "
            "the port is busy, or the host is not this machine"
        )

    @field_validator("shadow", "challenger", mode="before")
    @classmethod
    def _split_at_commas(cls, value: object) -> object:
        return value.split(",") if isinstance(value, str) else value

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        """Refuse settings that are valid one by one, but not in combination."""
        read_pairings(self.shadow, self.challenger)
        if bool(self.tls_cert) != bool(self.tls_key):
            raise DataError("tls_cert and tls_key go together")
        if self.tls_client_ca and not self.tls_cert:
            raise DataError("tls_client_ca needs tls_cert and tls_key")
        if self.min_approvals > 1 and not self.approvers:
            raise DataError("min_approvals needs approvers, the folder of their public keys")
        authenticates = self.tokens_file or self.tls_client_ca
        if not (self.on_loopback or authenticates or self.allow_unauthenticated):
            raise DataError(
                f"anyone who can reach {self.host} could call the service; "
                "give --tokens-file or --tls-client-ca, or else --allow-unauthenticated"
            )
        ports = [port for port in (self.port, self.metrics_port, self.health_port) if port]
        if len(set(ports)) < len(ports):
            raise DataError("port, metrics_port and health_port must differ")
        if self.http_port in ports:
            raise DataError("http_port must differ from the other ports")
        if self.workers > 1 and sys.platform != "linux":
            raise DataError("workers can share a port only on Linux")
        return self


def read_settings(flags: dict[str, Any], file: Path | None = None) -> Settings:
    """Combine the flags, the environment and a TOML file into checked settings.

    A flag overrides the environment, which overrides the file. A flag of None was not given.
    """
    given = {name: value for name, value in flags.items() if value not in (None, (), [])}
    try:
        return Settings(
            **(_read_file(file) if file else {}) | EnvSettingsSource(Settings)() | given
        )
    except ValidationError as error:
        # Pydantic's own text quotes the values, and the audit log's URL may hold a password.
        problems = (_problem(e["type"], e["loc"], e["msg"]) for e in error.errors())
        raise DataError("; ".join(problems)) from None


def _read_file(file: Path) -> dict[str, Any]:
    try:
        values = parse_toml(file.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise DataError(f"{file}: not TOML: {error}") from None
    if unknown := sorted(values.keys() - Settings.model_fields.keys()):
        raise DataError(f"{file}: there is no setting {unknown[0]!r}")
    return values


def _problem(kind: str, location: tuple[int | str, ...], message: str) -> str:
    """Reword one of pydantic's errors in terms of flags and variables."""
    if not location:
        return message.removeprefix("Value error, ")
    name = str(location[0])
    if kind == "missing":
        flag = "a model file or folder" if name == "models" else f"--{name}"
        return f"give {flag}, or set LOE_{name.upper()}"
    return f"setting {name}: {message[0].lower()}{message[1:]}"
