"""Sends requests to a server, and measures it. Linux only: CPU time comes from /proc."""

import os
import select
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from benchmarks.serving_callers import Caller, GrpcCaller

_PATIENCE_SECONDS = 90


@dataclass(frozen=True)
class Endpoint:
    """A method, with the address and the process of its server."""

    process_id: int
    address: str
    path: str
    caller: Callable[[str, str], Caller] = GrpcCaller


@dataclass
class Measurement:
    """The elapsed time of some calls, the server's CPU time, and each call's latency."""

    rows: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    latencies: list[float] = field(default_factory=list)

    @property
    def rate(self) -> float:
        """Rows a second."""
        return self.rows / self.seconds

    @property
    def cpu_us(self) -> float:
        """The server's CPU time for one row."""
        return self.cpu_seconds / self.rows * 1e6

    def latency_ms(self, percentile: float) -> float:
        return float(np.percentile(self.latencies, percentile)) * 1000

    def add(self, other: "Measurement") -> None:
        self.rows += other.rows
        self.seconds += other.seconds
        self.cpu_seconds += other.cpu_seconds
        self.latencies += other.latencies


def drive(
    endpoint: Endpoint, bodies: Sequence[bytes], callers: int, rows_each: int = 1
) -> tuple[Measurement, list[bytes]]:
    """Send each body once, and return the answers in the same order.

    Each caller has its own connection, and takes the next body as soon as it has an answer.
    """
    host, _, port = endpoint.address.rpartition(":")
    answers, latencies = [b""] * len(bodies), list[float]()
    unsent = iter(enumerate(bodies))
    connections: dict[int, tuple[socket.socket, Caller]] = {}
    in_flight: dict[int, tuple[int, float]] = {}

    def call_next(descriptor: int) -> None:
        if numbered := next(unsent, None):
            in_flight[descriptor] = numbered[0], time.perf_counter()
            connections[descriptor][1].call(numbered[1])

    with ExitStack() as stack:
        poller = stack.enter_context(select.epoll())
        for _ in range(callers):
            link = stack.enter_context(socket.create_connection((host, int(port))))
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link.setblocking(False)
            connections[link.fileno()] = link, endpoint.caller(endpoint.address, endpoint.path)
            poller.register(link, select.EPOLLIN | select.EPOLLOUT | select.EPOLLET)
        cpu_before, started = _cpu_seconds(endpoint.process_id), time.perf_counter()
        for descriptor in connections:
            call_next(descriptor)
        while in_flight:
            if not (events := poller.poll(_PATIENCE_SECONDS)):
                raise SystemExit(f"{endpoint.path} stopped answering")
            for descriptor, _ in events:
                link, caller = connections[descriptor]
                answer = caller.receive(_read_all(link))
                if answer is not None and descriptor in in_flight:
                    number, sent = in_flight.pop(descriptor)
                    latencies.append(time.perf_counter() - sent)
                    answers[number] = answer
                    call_next(descriptor)
                with suppress(BlockingIOError):
                    while caller.unsent:
                        del caller.unsent[: link.send(caller.unsent)]
        seconds = time.perf_counter() - started
        cpu_seconds = _cpu_seconds(endpoint.process_id) - cpu_before
    return Measurement(len(bodies) * rows_each, seconds, cpu_seconds, latencies), answers


def resident_megabytes(process_id: int) -> float:
    pages = int(Path(f"/proc/{process_id}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def _read_all(link: socket.socket, size: int = 65_536) -> bytes:
    """Read what has arrived. A short read means that nothing more is waiting."""
    data = b""
    with suppress(BlockingIOError):
        while part := link.recv(size):
            data += part
            if len(part) < size:
                return data
        raise SystemExit("the server closed a connection")
    return data


def _cpu_seconds(process_id: int) -> float:
    """User and system time of all of the process's threads, and of its children."""
    children = Path(f"/proc/{process_id}/task/{process_id}/children").read_text().split()
    # Linux derives a process's CPU clock from its ID. /proc/PID/stat counts only in hundredths.
    own = time.clock_gettime(~process_id << 3 | 2)
    return own + sum(_cpu_seconds(int(child)) for child in children)
