"""Runs a serving process: its event loop, its signals, and its announcement that it is ready."""

import asyncio
import logging
import signal
from collections.abc import Callable, Coroutine
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import uvloop

from loe_serve.service.processes.ports import require_free
from loe_serve.service.processes.server import Server, serving
from loe_serve.service.processes.tuning import tune_process
from loe_serve.service.runtime.logs import log, log_as_json
from loe_serve.service.runtime.metrics import Samples
from loe_serve.service.runtime.settings import Settings

Announce = Callable[[str], None]
"""Shows the user the line that says where the service is listening."""

_SCRAPE_SECONDS = 10.0


class Started(NamedTuple):
    """The state of a server that has just begun to listen."""

    is_ready: bool
    digests: dict[str, str]
    """Each model's digest, by its name."""
    http_address: str | None

    @classmethod
    def of(cls, server: Server) -> "Started":
        runtime = server.runtime
        digests = {served.name: served.model.digest for served in runtime.registry.models}
        return cls(runtime.readiness.is_ready, digests, server.http_address)


def run_alone(settings: Settings, announce: Announce) -> None:
    """Serve in this process until SIGTERM or SIGINT."""
    require_free(settings)

    async def main() -> None:
        stop, loop = stop_signal(), asyncio.get_running_loop()
        async with serving(settings) as server:

            async def samples() -> Samples:
                return server.runtime.samples()

            def scrape() -> Samples:
                return asyncio.run_coroutine_threadsafe(samples(), loop).result(_SCRAPE_SECONDS)

            with metrics_endpoint(settings, scrape):
                reload_on_hangup(server)
                report_start(settings, Started.of(server), server.address, announce)
                await stop.wait()
                log(logging.INFO, "stopping")

    run_loop(settings, main)


def run_loop(settings: Settings, main: Callable[[], Coroutine[None, None, None]]) -> None:
    """Set up logging and tune the process, and then run `main` on a new event loop."""
    log_as_json(settings.log_level)
    tune_process()
    uvloop.run(main())


def stop_signal() -> asyncio.Event:
    """Return an event that is set on SIGTERM or SIGINT."""
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


def reload_on_hangup(server: Server) -> None:
    """Reload the server's models, tokens and TLS files on SIGHUP."""
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, server.runtime.reload_now)


def metrics_endpoint(
    settings: Settings, scrape: Callable[[], Samples]
) -> AbstractContextManager[None]:
    """Serve the metrics while the context is open, if the settings give them a port."""
    if not settings.metrics_port:
        return nullcontext()
    from loe_serve.service.processes.prometheus import exposing  # slow to import

    return exposing(settings, settings.metrics_port, scrape)


def report_start(settings: Settings, started: Started, address: str, announce: Announce) -> None:
    """Log and announce the models and the address, and warn if the network gets plain text."""
    event, digests = "ready" if started.is_ready else "listening", started.digests
    if not settings.on_loopback and not settings.tls_cert:
        log(logging.WARNING, "no TLS: requests and tokens cross the network as plain text")
    http = {"http_address": started.http_address} if started.http_address else {}
    log(
        logging.INFO, event, None, address=address, workers=settings.workers, models=digests, **http
    )
    names = ", ".join(f"{name} ({digest[:12]})" for name, digest in digests.items())
    scheme = "https" if settings.tls_cert else "http"
    also = f" at {scheme}://{started.http_address}, with gRPC" if started.http_address else ""
    announce(f"{names or 'no model yet,'}{also} listening on {address}")
