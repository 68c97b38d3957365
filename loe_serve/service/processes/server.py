"""Puts the runtime and its transports together as one server."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from loe_serve.service.grpc.server import listening
from loe_serve.service.runtime.lifecycle import Runtime, open_runtime
from loe_serve.service.runtime.settings import Settings


@dataclass(frozen=True)
class Server:
    """A running server: the HOST:PORT that takes its gRPC calls, and its runtime."""

    address: str
    runtime: Runtime
    http_address: str | None = None


@asynccontextmanager
async def serving(settings: Settings) -> AsyncIterator[Server]:
    """Serve on the running event loop. On leaving, calls in progress get time to finish."""
    async with open_runtime(settings) as runtime, AsyncExitStack() as stack:
        http_port = None
        if settings.http_port is not None:
            from loe_serve.service.http import server as http  # slow to import

            http_port = await stack.enter_async_context(http.listening(runtime, settings.http_port))
        address = await stack.enter_async_context(listening(runtime))
        if http_port:
            stack.callback(http_port.start_draining)  # so that both ports drain at the same time
        async with runtime.running():
            yield Server(address, runtime, http_port.address if http_port else None)
