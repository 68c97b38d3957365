"""Opens the HTTP port of one process, on the runtime's event loop.

uvicorn's own `Server` is not used, because it would take over the signals and could not follow a
change of certificate.
"""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from math import ceil

from uvicorn import Config
from uvicorn.server import ServerState

from loe_serve.service.http.app import build_app
from loe_serve.service.http.connection import IDLE_SECONDS, Connection
from loe_serve.service.runtime.lifecycle import Runtime
from loe_serve.service.runtime.reloading import Credentials
from loe_serve.service.runtime.tls import TlsFiles

_BACKLOG = 2048
_DRAIN_CHECK_SECONDS = 0.01


class HttpPort:
    """An open port, with its address as HOST:PORT."""

    def __init__(self, runtime: Runtime, listener: asyncio.Server, state: ServerState) -> None:
        self.address = runtime.settings.address(listener.sockets[0].getsockname()[1])
        self._drain_seconds = runtime.settings.drain_seconds
        self._listener = listener
        self._state = state
        self._drain_ends: float | None = None

    def start_draining(self) -> float:
        """Take no more calls, and return the loop's time by which the others must finish."""
        if self._drain_ends is None:
            self._drain_ends = asyncio.get_running_loop().time() + self._drain_seconds
            self._listener.close()
            for connection in list(self._state.connections):
                connection.shutdown()
        return self._drain_ends

    async def close(self) -> None:
        """Wait for the calls in progress and for their answers to be sent, and cancel the rest."""
        state, ends = self._state, self.start_draining()
        while (state.tasks or self._is_sending()) and asyncio.get_running_loop().time() < ends:
            await asyncio.sleep(_DRAIN_CHECK_SECONDS)
        for connection in list(state.connections):
            connection.transport.abort()
        if state.tasks:
            await asyncio.wait(state.tasks)

    def _is_sending(self) -> bool:
        return any(one.transport.get_write_buffer_size() for one in self._state.connections)


@asynccontextmanager
async def listening(runtime: Runtime, port: int) -> AsyncIterator[HttpPort]:
    """Take HTTP calls for the runtime. On leaving, those in progress get time to finish."""
    settings, state = runtime.settings, ServerState()
    config = Config(
        build_app(runtime),
        http=Connection,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        workers=1,
        timeout_keep_alive=IDLE_SECONDS,
        limit_connection_max_age=ceil(settings.max_connection_seconds) or None,
    )
    config.load()
    try:
        listener = await asyncio.get_running_loop().create_server(
            lambda: Connection(config, state),
            # As for gRPC, "::" means every address, of IPv4 as well.
            None if settings.bare_host == "::" else settings.bare_host,
            port,
            ssl=_following(runtime.tls),
            reuse_port=settings.workers > 1,
            backlog=_BACKLOG,
        )
    except OSError:
        raise settings.cannot_listen(port) from None
    opened = HttpPort(runtime, listener, state)
    try:
        yield opened
    finally:
        await opened.close()


def _following(tls: Credentials[TlsFiles | None]) -> ssl.SSLContext | None:
    """Make a context that hands each handshake to the latest TLS files, or None if TLS is off."""
    if tls.current is None:
        return None

    def use_latest(connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        assert tls.current
        connection.context = tls.current.context

    first = tls.current.context
    first.sni_callback = use_latest  # called even if the client names no server
    return first
