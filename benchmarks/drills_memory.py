"""The drill that watches a server's resident memory over many unary calls. It needs h2load."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks.drills_server import applicant, loe_serve, require, saved_model
from benchmarks.serving_load import Endpoint, Exchange, drive
from loe_serve import Client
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
        with Client(server.address) as client:
            exchanges = [_exchange(client, number) for number in range(CALLERS)]
        calls, resident_mb = 0, {0: server.resident_mb()}
        for _ in range(intervals):
            calls += len(drive(endpoint, exchanges, calls_each, folder).latencies_us)
            resident_mb[calls] = server.resident_mb()
    check_flat(resident_mb)
    with open_store(audit) as store:
        verification = Verification(store)
        problem = next(iter(verification), None)
    require(problem is None, f"the log does not verify: {problem}")
    records = verification.records - len(exchanges)
    require(records == calls, f"{calls} calls left {records} records")
    return Memory(resident_mb, records)


def check_flat(resident_mb: dict[int, float]) -> None:
    """Require that memory stays level after the first interval, which warms the server up."""
    _, warm, *later = resident_mb.values()
    require(max(later) - warm <= ALLOWED_GROWTH_MB, f"memory grew: {resident_mb}")


def _exchange(client: Client, number: int) -> Exchange:
    request = DecideRequest(subject_ref=f"applicant-{number}")
    request.features.update(applicant(number))
    answer = client.decide(applicant(number), subject_ref=request.subject_ref)
    return Exchange(request.SerializeToString(), answer.ByteSize())
