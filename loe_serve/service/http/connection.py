"""One HTTP connection: uvicorn's, with what the runtime needs and ASGI does not give."""

import asyncio
from functools import cached_property
from typing import Any

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn import Config
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.server import ServerState

from loe_serve.service.runtime.identity import CertificateNames

# Longer than the 60 seconds of most load balancers, which could else reuse a closed connection.
IDLE_SECONDS = 75
_MAX_HEAD_BYTES = 64 * 1024


class Connection(HttpToolsProtocol):
    """Names the client's certificate, limits a request's head, and cancels an abandoned call.

    A request finds its connection in `scope["state"]["connection"]`.
    """

    def __init__(self, config: Config, server_state: ServerState) -> None:
        super().__init__(config, server_state, {"connection": self})
        self.call_task: asyncio.Task[Any] | None = None
        """The task to cancel if the caller leaves."""
        self._unparsed_bytes = 0
        self._head_timer: asyncio.TimerHandle | None = None

    @property
    def has_body(self) -> bool:
        """Whether some of the request's body has arrived, so that reading it needs no timer."""
        return self.cycle.message_event.is_set()

    @cached_property
    def certificate_names(self) -> CertificateNames:
        """The names in the certificate that the handshake verified, if there was one."""
        certificate = self.transport.get_extra_info("peercert") or {}
        subject = (pair for part in certificate.get("subject", ()) for pair in part)
        alternatives = certificate.get("subjectAltName", ())
        # These are the kinds of name that gRPC reads, so a caller has one name on both ports.
        kinds = ("DNS", "URI", "email", "IP Address")
        return CertificateNames(
            [name for key, name in subject if key == "commonName"],
            [name for kind, name in alternatives if kind in kinds],
        )

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_head()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._stop_awaiting_head()
        self.app_state.clear()  # it refers back to this connection
        if self.call_task:
            self.call_task.cancel()

    def data_received(self, data: bytes) -> None:
        # httptools would keep a head of any size, and uvicorn would wait for it without end.
        self._unparsed_bytes += len(data)
        self._unset_keepalive_if_required()
        self._parse(data)
        if self.transport.is_closing():
            return
        if self._unparsed_bytes > _MAX_HEAD_BYTES:
            self.send_400_response(f"The headers are longer than {_MAX_HEAD_BYTES:,} bytes.")
        elif self.cycle is None or self.cycle.response_complete:
            self._await_head()

    def on_headers_complete(self) -> None:
        self._unparsed_bytes = 0
        if not self.parser.should_upgrade():
            self._stop_awaiting_head()
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def on_body(self, body: bytes) -> None:
        self._unparsed_bytes = 0
        super().on_body(body)

    def _parse(self, data: bytes) -> None:
        """Parse the data, and ignore any offer to change protocol.

        Java's HTTP client offers HTTP/2 by default. httptools drops the body of such a request, so
        it is parsed again without the offer.
        """
        while True:
            try:
                self.parser.feed_data(data)
                return
            except HttpParserUpgrade as offer:
                method = self.parser.get_method()
                if method == b"CONNECT":
                    break
                version = self.parser.get_http_version().encode()
                lines = [b"%s %s HTTP/%s" % (method, self.url, version)]
                lines += [b"%s: %s" % pair for pair in self.headers if pair[0] != b"upgrade"]
                data = b"\r\n".join([*lines, b"", data[offer.args[0] :]])
                self.parser = HttpRequestParser(self)
            except HttpParserError:
                break
        self.send_400_response("The request is not valid HTTP/1.1.")

    def _await_head(self) -> None:
        if not self._head_timer:
            self._head_timer = self.loop.call_later(IDLE_SECONDS, self.transport.close)

    def _stop_awaiting_head(self) -> None:
        if self._head_timer:
            self._head_timer.cancel()
            self._head_timer = None
