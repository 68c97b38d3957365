"""The drill that watches a server's resident memory over many unary calls."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks.drills_server import applicant, loe_serve, require, saved_model
from benchmarks.serving_callers import framed
from benchmarks.serving_load import Endpoint, drive
from loe_serve.audit.locations import open_store
from loe_serve.audit.verification import Verification
from loe_serve.v1.decision_pb2 import DecideRequest

CALLERS = 20
# Over 450,000 calls, a leak of one 16-byte object a call is 7 MB.
ALLOWED_GROWTH_MB = 5.0


@dataclass(frozen=True)
class Memory:
    resident_mb: dict[int, float]
    """By the number of calls made so far."""
    records: int


def watch_memory(folder: Path, audit: str, intervals: int, calls_each: int) -> Memory:
    """Read the memory after each interval, in which every caller makes `calls_each` calls."""
    with loe_serve(saved_model(folder), audit, folder) as server:
        endpoint = Endpoint(
            server.process.pid, server.address, "/loe_serve.v1.DecisionService/Decide"
        )
        calls, resident_mb = 0, {0: server.resident_mb()}
        for _ in range(intervals):
            numbers = range(calls, calls + CALLERS * calls_each)
            _, answers = drive(endpoint, [*map(_request, numbers)], CALLERS)
            require(all(answers), "a call failed")
            calls += len(answers)
            resident_mb[calls] = server.resident_mb()
    check_flat(resident_mb)
    with open_store(audit) as store:
        problem = next(iter(Verification(store)), None)
        records = sum(record.is_decision for record in store.records())
    require(problem is None, f"the log does not verify: {problem}")
    require(records == calls, f"{calls} calls left {records} records")
    return Memory(resident_mb, records)


def check_flat(resident_mb: dict[int, float]) -> None:
    """Require that memory stays level after the first interval, which warms the server up."""
    _, warm, *later = resident_mb.values()
    require(max(later) - warm <= ALLOWED_GROWTH_MB, f"memory grew: {resident_mb}")


def _request(number: int) -> bytes:
    request = DecideRequest(subject_ref=f"applicant-{number}", features=applicant(number))
    return framed(request.SerializeToString())
