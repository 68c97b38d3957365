"""Drives a gRPC server with h2load, and measures it. Linux only: CPU time comes from /proc."""

import os
import re
import struct
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

_ROUND_SECONDS = 300
_GRPC_PREFIX = struct.Struct(">BI")


@dataclass(frozen=True)
class Endpoint:
    """A gRPC method, with the address and the process of its server."""

    process_id: int
    address: str
    method: str


@dataclass(frozen=True)
class Exchange:
    """A request, and what h2load can check of its answer."""

    request: bytes
    answer_bytes: int
    """The length of the right answer, whose content was checked before the load began."""


@dataclass
class Measurement:
    """The elapsed time of some calls, the server's CPU time, and each call's latency."""

    seconds: float = 0.0
    cpu_seconds: float = 0.0
    latencies_us: list[int] = field(default_factory=list)

    @property
    def rate(self) -> float:
        return len(self.latencies_us) / self.seconds

    @property
    def cpu_us(self) -> float:
        return self.cpu_seconds / len(self.latencies_us) * 1e6

    def latency_ms(self, percentile: float) -> float:
        return float(np.percentile(self.latencies_us, percentile)) / 1000

    def add(self, other: "Measurement") -> None:
        self.seconds += other.seconds
        self.cpu_seconds += other.cpu_seconds
        self.latencies_us += other.latencies_us


def drive(endpoint: Endpoint, exchanges: list[Exchange], calls: int, folder: Path) -> Measurement:
    """Start a caller for each exchange, which repeats it `calls` times on its own connection."""
    bodies = [
        (_GRPC_PREFIX.pack(0, len(own.request)) + own.request, _GRPC_PREFIX.size + own.answer_bytes)
        for own in exchanges
    ]
    return _drive(endpoint, bodies, calls, folder)


def _drive(
    endpoint: Endpoint, exchanges: list[tuple[bytes, int]], calls: int, folder: Path
) -> Measurement:
    """Run an h2load for each pair of a framed request body and the length of its answer."""
    logs = [folder / f"caller{index}.log" for index in range(len(exchanges))]
    cpu_before = _cpu_seconds(endpoint.process_id)
    callers = [
        _start_caller(endpoint, body, calls, log)
        for (body, _), log in zip(exchanges, logs, strict=True)
    ]
    try:
        reports = [caller.communicate(timeout=_ROUND_SECONDS)[0] for caller in callers]
    finally:
        for caller in callers:
            caller.kill()
    cpu_seconds = _cpu_seconds(endpoint.process_id) - cpu_before

    # h2load counts a gRPC error as a success, but an error has no body.
    for (_, answer_bytes), report in zip(exchanges, reports, strict=True):
        received = re.search(r"\((\d+)\) data", report)
        if not received or int(received[1]) != calls * answer_bytes:
            raise SystemExit(f"{endpoint.method} gave unexpected answers:\n{report}")
    starts, _, latencies = np.vstack([np.loadtxt(log, dtype=np.int64, ndmin=2) for log in logs]).T
    seconds = ((starts + latencies).max() - starts.min()) / 1e6
    return Measurement(float(seconds), cpu_seconds, latencies.tolist())


def stream(
    endpoint: Endpoint, exchanges: list[Exchange], repeats: int, folder: Path
) -> Measurement:
    """Send the exchanges `repeats` times on one stream. Each latency is the mean for a message."""
    requests = [exchange.request for exchange in exchanges]
    body = b"".join(_GRPC_PREFIX.pack(0, len(own)) + own for own in requests) * repeats
    received = sum(_GRPC_PREFIX.size + exchange.answer_bytes for exchange in exchanges) * repeats
    whole = _drive(endpoint, [(body, received)], 1, folder)
    count = len(exchanges) * repeats
    return Measurement(whole.seconds, whole.cpu_seconds, [whole.latencies_us[0] // count] * count)


def resident_megabytes(process_id: int) -> float:
    pages = int(Path(f"/proc/{process_id}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def _start_caller(
    endpoint: Endpoint, content: bytes, calls: int, log: Path
) -> subprocess.Popen[str]:
    body = log.with_suffix(".body")
    body.write_bytes(content)
    log.unlink(missing_ok=True)
    command = ["h2load", f"--requests={calls}", f"--data={body}", f"--log-file={log}"]
    command += ["--header=content-type: application/grpc", "--header=te: trailers"]
    command += [f"http://{endpoint.address}{endpoint.method}"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def _cpu_seconds(process_id: int) -> float:
    """User and system time of all of the process's threads, and of its children."""
    children = Path(f"/proc/{process_id}/task/{process_id}/children").read_text().split()
    fields = Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()
    own = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return own + sum(_cpu_seconds(int(child)) for child in children)
