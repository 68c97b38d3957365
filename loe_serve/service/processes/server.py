"""Puts the runtime and its transports together as one server."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from loe_serve.service.grpc.server import listening
from loe_serve.service.runtime.lifecycle import Runtime, open_runtime
from loe_serve.service.runtime.settings import Settings


@dataclass(frozen=True)
class Server:
    """A running server: the HOST:PORT that takes its gRPC calls, and its runtime."""

    address: str
    runtime: Runtime


@asynccontextmanager
async def serving(settings: Settings) -> AsyncIterator[Server]:
    """Serve on the running event loop. On leaving, calls in progress get time to finish."""
    async with open_runtime(settings) as runtime, listening(runtime) as address, runtime.running():
        yield Server(address, runtime)
