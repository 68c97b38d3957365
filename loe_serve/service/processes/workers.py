"""Runs several serving processes on one port. Their parent only supervises and sums metrics."""

import asyncio
import logging
import multiprocessing
import os
import signal
import time
from collections import Counter
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from threading import Lock, Thread
from typing import Any

from loe_serve.errors import LoeError
from loe_serve.service.processes import process
from loe_serve.service.processes.ports import require_free, reserved
from loe_serve.service.processes.server import serving
from loe_serve.service.runtime.logs import log
from loe_serve.service.runtime.metrics import Samples
from loe_serve.service.runtime.settings import Settings

_REPLY_SECONDS = 2.0
_EXIT_SECONDS = 10.0
# The pause before a worker is replaced doubles while its replacements keep dying.
_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 10.0


def run_workers(settings: Settings, announce: process.Announce) -> None:
    """Serve until SIGTERM or SIGINT, and replace any worker that ends before then."""
    require_free(settings)

    async def main() -> None:
        stop, loop = process.stop_signal(), asyncio.get_running_loop()
        workers: list[_Worker] = []
        with ExitStack() as stack:
            port = stack.enter_context(reserved(settings, settings.port))
            shared = {"port": port}
            if settings.http_port is not None:
                shared["http_port"] = stack.enter_context(reserved(settings, settings.http_port))
            if settings.health_port:
                stack.enter_context(reserved(settings, settings.health_port))
            stack.callback(_stop, workers, settings.drain_seconds + _EXIT_SECONDS)
            for _ in range(settings.workers):
                workers.append(_Worker(settings.model_copy(update=shared)))
            started = asyncio.gather(*(worker.until_listening() for worker in workers))
            stopped = asyncio.ensure_future(stop.wait())
            either: list[asyncio.Future[Any]] = [started, stopped]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if stop.is_set():
                started.cancel()
                return
            least_ready = min(started.result(), key=lambda state: state.is_ready)
            stack.enter_context(process.metrics_endpoint(settings, lambda: _sum_samples(workers)))
            loop.add_signal_handler(signal.SIGHUP, _reload, workers)
            supervisors = [asyncio.create_task(worker.keep_running()) for worker in workers]
            process.report_start(settings, least_ready, settings.address(port), announce)
            await stopped
            log(logging.INFO, "stopping")
            for supervisor in supervisors:
                supervisor.cancel()
            await asyncio.wait(supervisors)
        for worker in workers:
            # Death by SIGTERM is no failure. If the whole process group was signalled, a worker
            # may have drained and removed its handler before the parent's own SIGTERM arrives.
            code = worker.process.exitcode
            if worker.is_listening and code not in (0, -signal.SIGTERM):
                raise LoeError(f"worker {worker.process.pid} died with status {code}")

    process.run_loop(settings, main)


class _Worker:
    """Keeps one worker process running, and talks to it through a pipe."""

    def __init__(self, settings: Settings) -> None:
        self.is_listening = False
        self._settings = settings
        self._missed_reload = False
        self._scraping = Lock()
        self._samples: Samples = {}
        self._earlier: Counter[tuple[str, ...]] = Counter()
        """The sum of the last samples of the processes that this one has replaced."""
        self._spawn()

    async def until_listening(self) -> process.Started:
        """Wait until the worker listens, or raise a LoeError that says why it cannot."""
        try:
            message: process.Started | str = await asyncio.to_thread(self._pipe.recv)
        except (EOFError, OSError):
            message = f"worker {self.process.pid} died while starting"
        if isinstance(message, str):
            raise LoeError(message)
        self.is_listening = True
        if self._missed_reload:
            self.reload()
        return message

    async def keep_running(self) -> None:
        """Start another process whenever this one ends, until cancelled."""
        pause = _FIRST_PAUSE_SECONDS
        while True:
            since = time.monotonic()
            await self._until_ended()
            self._retire()
            log(logging.ERROR, "worker died", worker=self.process.pid, status=self.process.exitcode)
            if time.monotonic() - since > _LONGEST_PAUSE_SECONDS:
                pause = _FIRST_PAUSE_SECONDS
            while not self.is_listening:
                await asyncio.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
                try:
                    self._spawn()
                    await self.until_listening()
                except (LoeError, OSError) as error:
                    log(logging.ERROR, "worker did not start", cause=str(error))
                    self.process.kill()
                    self._retire()
            log(logging.INFO, "worker replaced", worker=self.process.pid)

    def reload(self) -> None:
        """Pass on a SIGHUP. A process that is still starting would die of it, so gets it later."""
        self._missed_reload = not self.is_listening
        if self.is_listening and self.process.pid and self.process.is_alive():
            os.kill(self.process.pid, signal.SIGHUP)

    def samples(self) -> list[Samples]:
        """Ask the worker for its metrics, and add the counts of those that it replaced.

        If it is too busy to reply, its last samples are returned, so that no summed counter falls.
        """
        from loe_serve.service.processes.prometheus import without_gauges  # slow to import

        with self._scraping:
            with suppress(EOFError, OSError):
                if self.is_listening:
                    while self._pipe.poll():
                        self._samples = self._pipe.recv()
                    self._pipe.send(None)
                    if self._pipe.poll(_REPLY_SECONDS):
                        self._samples = self._pipe.recv()
            return [self._samples, without_gauges(dict(self._earlier))]

    def _spawn(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        with theirs:
            started = context.Process(target=_run_worker, args=(self._settings, theirs))
            started.start()
        self.process = started

    async def _until_ended(self) -> None:
        loop, ended = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self.process.sentinel, ended.set)
        try:
            await ended.wait()
        finally:
            loop.remove_reader(self.process.sentinel)

    def _retire(self) -> None:
        """Reap the process that has ended, and keep its counts."""
        self.process.join()
        with self._scraping:
            self.is_listening = False
            self._earlier.update(self._samples | {("loe_worker_deaths",): 1})
            self._samples = {}
            self._pipe.close()


def _sum_samples(workers: list[_Worker]) -> Samples:
    total: Counter[tuple[str, ...]] = Counter()
    for worker in workers:
        for samples in worker.samples():
            total.update(samples)
    return dict(total)


def _reload(workers: list[_Worker]) -> None:
    for worker in workers:
        worker.reload()


def _stop(workers: list[_Worker], seconds: float) -> None:
    """Ask the workers to stop, and kill any that is still running after `seconds`."""
    for worker in workers:
        worker.process.terminate()
    for worker in workers:
        worker.process.join(seconds)
        worker.process.kill()
        worker.process.join()


def _run_worker(settings: Settings, pipe: Connection) -> None:
    """Serve as a worker.

    The first message to the parent is the worker's state once it listens, or else why it cannot
    start. After that, the worker replies to each message with its metrics.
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
            pipe.send(process.Started.of(server))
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
