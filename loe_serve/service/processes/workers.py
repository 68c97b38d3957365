"""Runs several serving processes on one port. Their parent only supervises and sums metrics."""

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
from loe_serve.service.processes import process
from loe_serve.service.processes.ports import reserved
from loe_serve.service.processes.server import serving
from loe_serve.service.runtime.logs import log
from loe_serve.service.runtime.metrics import Metrics, Samples
from loe_serve.service.runtime.registry import Registry
from loe_serve.service.runtime.settings import Settings

_REPLY_SECONDS = 2.0
_EXIT_SECONDS = 10.0


def run_workers(settings: Settings, announce: process.Announce) -> None:
    """Serve until SIGTERM or SIGINT. If a worker dies, stop the others and raise a LoeError."""
    models = Registry(settings.models, Metrics()).models

    async def main() -> None:
        stop, loop = process.stop_signal(), asyncio.get_running_loop()
        workers: list[_Worker] = []
        with ExitStack() as stack:
            port = stack.enter_context(reserved(settings, settings.port))
            if settings.health_port:
                stack.enter_context(reserved(settings, settings.health_port))
            # Create the audit log here, so that the workers do not race to create it.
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
            stack.enter_context(process.metrics_endpoint(settings, lambda: _sum_samples(workers)))
            loop.add_signal_handler(signal.SIGHUP, _signal, workers, signal.SIGHUP)
            for worker in workers:
                loop.add_reader(worker.process.sentinel, stop.set)
            process.report_ready(settings, models, settings.address(port), announce)
            await stopped
            log(logging.INFO, "stopping")
        for worker in workers:
            # Death by SIGTERM is no failure. If the whole process group was signalled, a worker
            # may have drained and removed its handler before the parent's own SIGTERM arrives.
            if (code := worker.process.exitcode) not in (0, -signal.SIGTERM):
                raise LoeError(f"worker {worker.process.pid} died with status {code}")

    process.run_loop(settings, main)


class _Worker:
    """Starts one worker process, and talks to it through a pipe."""

    def __init__(self, settings: Settings) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self.process = context.Process(target=_run_worker, args=(settings, theirs))
        self.process.start()
        theirs.close()
        self._scraping = Lock()
        self._samples: Samples = {}

    async def until_ready(self) -> None:
        """Wait until the worker listens, or raise a LoeError that says why it cannot."""
        try:
            problem = await asyncio.to_thread(self._pipe.recv)
        except (EOFError, OSError):
            problem = f"worker {self.process.pid} died while starting"
        if problem:
            raise LoeError(problem)

    def samples(self) -> Samples:
        """Ask the worker for its metrics.

        If it is too busy to reply, its last samples are returned, so that no summed counter falls.
        """
        with self._scraping, suppress(EOFError, OSError):
            while self._pipe.poll():
                self._samples = self._pipe.recv()
            self._pipe.send(None)
            if self._pipe.poll(_REPLY_SECONDS):
                self._samples = self._pipe.recv()
        return self._samples


def _sum_samples(workers: list[_Worker]) -> Samples:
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
    """Ask the workers to stop, and kill any that is still running after `seconds`."""
    _signal(workers, signal.SIGTERM)
    for worker in workers:
        worker.process.join(seconds)
        worker.process.kill()
        worker.process.join()


def _run_worker(settings: Settings, pipe: Connection) -> None:
    """Serve as a worker.

    The first message to the parent is "" if the worker is ready, or else why it cannot start. After
    that, the worker replies to each message with its metrics.
    """
    Thread(target=_die_with_parent, daemon=True).start()

    async def main() -> None:
        stop, loop = process.stop_signal(), asyncio.get_running_loop()
        async with serving(settings) as server:

            def reply() -> None:
                with suppress(EOFError, OSError):
                    pipe.recv()
                    pipe.send(server.runtime.samples())

            process.reload_on_hangup(server)
            loop.add_reader(pipe.fileno(), reply)
            # `add_reader` made the pipe non-blocking, which would cut a long reply short.
            os.set_blocking(pipe.fileno(), True)
            pipe.send("")
            await stop.wait()
            loop.remove_reader(pipe.fileno())

    try:
        process.run_loop(settings, main)
    except (LoeError, OSError) as error:
        pipe.send(str(error))


def _die_with_parent() -> None:
    """Exit at once if the parent process dies.

    There is no need to drain, because every decision that was answered is already durable.
    """
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
