"""What a transport gives the runtime for each call."""

from typing import Protocol, TypeVar

from google.protobuf.message import Message

from loe_serve.service.runtime.identity import Peer

Request = TypeVar("Request", bound=Message)


class CallerLeftError(Exception):
    """The caller closed a stream, or lost its connection, before the stream ended."""


class IncomingCall(Peer, Protocol):
    """One call as its transport received it: who sent it, and how its requests are encoded."""

    def decode(self, kind: type[Request], body: bytes) -> Request:
        """Parse a request, or raise an INVALID_ARGUMENT ServiceError."""


class IncomingStream(IncomingCall, Protocol):
    """A call that carries many requests. Reading and writing can raise CallerLeftError."""

    async def read(self) -> bytes | None:
        """Wait for the next request. Return None once the caller has sent its last."""

    async def write(self, response: Message) -> None:
        """Send one response."""
