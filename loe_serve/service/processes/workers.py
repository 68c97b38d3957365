"""Several serving processes on one port, under a parent that serves nothing but their metrics."""

import asyncio
import logging
import multiprocessing
import os
import signal
from collections import defaultdict
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from threading import Lock, Thread
from typing import Any

from loe_serve.audit.locations import open_store
from loe_serve.errors import LoeError
from loe_serve.service.grpc.server import serving
from loe_serve.service.processes import process
from loe_serve.service.processes.ports import reserved
from loe_serve.service.runtime.logs import log
from loe_serve.service.runtime.metrics import Metrics, Samples
from loe_serve.service.runtime.registry import Registry
from loe_serve.service.runtime.settings import Settings

_REPLY_SECONDS = 2.0
_EXIT_SECONDS = 10.0


def run_workers(settings: Settings, announce: process.Announce) -> None:
    """Serves until SIGTERM or SIGINT. A worker that dies ends the service with an error."""
    models = Registry(settings.models, Metrics()).models

    async def main() -> None:
        stop, loop = process.stop_signal(), asyncio.get_running_loop()
        workers: list[_Worker] = []
        with ExitStack() as stack:
            port = stack.enter_context(reserved(settings, settings.port))
            if settings.health_port:
                stack.enter_context(reserved(settings, settings.health_port))
            # Created here, so that the workers do not race to create it.
            open_store(settings.audit, write=True).close()
            stack.callback(_stop, workers, settings.drain_seconds + _EXIT_SECONDS)
            for _ in range(settings.workers):
                workers.append(_Worker(settings.model_copy(update={"port": port})))
            started = asyncio.gather(*(worker.until_ready() for worker in workers))
            stopped = asyncio.ensure_future(stop.wait())
            either: list[asyncio.Future[Any]] = [started, stopped]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if stop.is_set():
                started.cancel()
                return
            started.result()
            stack.enter_context(process.metrics_endpoint(settings, lambda: _sum(workers)))
            loop.add_signal_handler(signal.SIGHUP, _signal, workers, signal.SIGHUP)
            for worker in workers:
                loop.add_reader(worker.process.sentinel, stop.set)
            process.report_ready(settings, models, settings.address(port), announce)
            await stopped
            log(logging.INFO, "stopping")
        for worker in workers:
            # SIGTERM kills one that had already drained, after a signal to the whole group.
            if (code := worker.process.exitcode) not in (0, -signal.SIGTERM):
                raise LoeError(f"worker {worker.process.pid} died with status {code}")

    process.run_loop(settings, main)


class _Worker:
    """The parent's end of one worker."""

    def __init__(self, settings: Settings) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self.process = context.Process(target=_work, args=(settings, theirs))
        self.process.start()
        theirs.close()
        self._scraping = Lock()
        self._samples: Samples = {}

    async def until_ready(self) -> None:
        try:
            problem = await asyncio.to_thread(self._pipe.recv)
        except (EOFError, OSError):
            problem = f"worker {self.process.pid} died while starting"
        if problem:
            raise LoeError(problem)

    def samples(self) -> Samples:
        """A worker too busy to reply counts as it last did, so that no counter falls."""
        with self._scraping, suppress(EOFError, OSError):
            while self._pipe.poll():
                self._samples = self._pipe.recv()
            self._pipe.send(None)
            if self._pipe.poll(_REPLY_SECONDS):
                self._samples = self._pipe.recv()
        return self._samples


def _sum(workers: list[_Worker]) -> Samples:
    total: Samples = defaultdict(float)
    for worker in workers:
        for key, value in worker.samples().items():
            total[key] += value
    return dict(total)


def _signal(workers: list[_Worker], number: int) -> None:
    for worker in workers:
        if worker.process.pid and worker.process.is_alive():
            os.kill(worker.process.pid, number)


def _stop(workers: list[_Worker], seconds: float) -> None:
    _signal(workers, signal.SIGTERM)
    for worker in workers:
        worker.process.join(seconds)
        worker.process.kill()
        worker.process.join()


def _work(settings: Settings, pipe: Connection) -> None:
    """Sends "" once it is ready, or why it cannot start, and then samples whenever it is asked."""
    Thread(target=_die_with_parent, daemon=True).start()

    async def main() -> None:
        stop, loop = process.stop_signal(), asyncio.get_running_loop()
        async with serving(settings) as server:

            def reply() -> None:
                with suppress(EOFError, OSError):
                    pipe.recv()
                    pipe.send(server.samples())

            process.reload_on_hangup(server)
            loop.add_reader(pipe.fileno(), reply)
            # The loop made it non-blocking, and a long reply would be cut short.
            os.set_blocking(pipe.fileno(), True)
            pipe.send("")
            await stop.wait()
            loop.remove_reader(pipe.fileno())

    try:
        process.run_loop(settings, main)
    except (LoeError, OSError) as error:
        pipe.send(str(error))


def _die_with_parent() -> None:
    """At once, as the parent did: every decision that was answered is durable already."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
