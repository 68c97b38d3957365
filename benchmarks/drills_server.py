"""What the drills run against: small models, and a real `loe serve` process on loopback."""

import re
import select
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from loe_serve.model.model import Model
from tests.service.support import clause, rule, rule_set

PATIENCE_SECONDS = 60


class DrillFailure(Exception):
    """The service broke a promise, or the drill did not reach the state that it tests."""


def require(condition: object, failure: str) -> None:
    if not condition:
        raise DrillFailure(failure)


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        require(time.monotonic() < deadline, f"waited {PATIENCE_SECONDS} s for {what}")
        time.sleep(0.005)


def loan_model(income_cut: int = 3000) -> Model:
    """Make three rules. Each cut gives other rule IDs, so a rule's ID identifies its model."""
    low, high = clause("income", at_most=income_cut), clause("income", above=income_cut)
    return rule_set(
        [{"name": "income", "kind": "number"}, {"name": "debt", "kind": "number"}],
        rule("poor", "bad", 95, low),
        rule("sound", "good", 90, high, clause("debt", at_most=50)),
        rule("stretched", "bad", 70, high, clause("debt", above=50)),
    )


def applicant(number: int) -> dict[str, int]:
    return {"income": number * 617 % 8000, "debt": number * 37 % 100}


@dataclass(frozen=True)
class ServerProcess:
    """A running `loe serve`, with its health and its memory."""

    process: subprocess.Popen[str]
    address: str

    def is_ready(self) -> bool:
        return self._is_serving("")

    def is_live(self) -> bool:
        return self._is_serving("liveness")

    def resident_mb(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) * 1024 / 1e6

    def _is_serving(self, service: str) -> bool:
        with grpc.insecure_channel(self.address) as channel:
            request = HealthCheckRequest(service=service)
            response = HealthStub(channel).Check(request, timeout=PATIENCE_SECONDS)
        return response.status == HealthCheckResponse.SERVING


@contextmanager
def loe_serve(models: Path, audit: str, folder: Path, *flags: str) -> Iterator[ServerProcess]:
    """Start a server, and kill it on leaving. Its standard error goes to a file in `folder`."""
    command = [sys.executable, "-m", "loe_serve", "serve", models, "--audit", audit, "--port", "0"]
    command += flags
    errors = folder / "server.log"
    with (
        errors.open("w") as stderr,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True) as process,
    ):
        try:
            spoke = select.select([process.stdout], [], [], PATIENCE_SECONDS)[0]
            line = process.stdout.readline() if spoke else ""
            address = line.strip().partition("listening on ")[2]
            require(address, f"the server did not start:\n{errors.read_text()}")
            yield ServerProcess(process, address)
        finally:
            process.kill()


def saved_model(folder: Path) -> Path:
    path = folder / "loans.loe"
    loan_model().save(path)
    return path
