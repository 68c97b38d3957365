"""Strains one worker with a burst, a slow batch, stalled streams and the largest requests."""

import asyncio
import re
from collections import Counter
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from time import perf_counter

import grpc
import numpy as np

from benchmarks.drills_server import PATIENCE_SECONDS, ServerProcess, loe_serve, require
from benchmarks.protocol import print_table
from loe_serve.audit.locations import open_store
from loe_serve.model.model import Model
from loe_serve.model.policy import FeaturePolicy, Policy
from loe_serve.service.runtime.limits import MAX_BATCH_ROWS, MAX_MESSAGE_BYTES
from loe_serve.v1 import decision_pb2 as pb
from tests.service.support import clause, rule, rule_set

BURST_CALLS = 10_000
STALLED_STREAMS = 100
LARGEST_REQUESTS = 20
MOST_MB = 300
_NAMES = [f"x{number}" for number in range(20)]
_METHOD = "/loe_serve.v1.DecisionService/"


def hard_model() -> Model:
    """Make 40 random rules with a policy. A declined applicant has many ways to be approved."""
    random, rules = Random(0), []
    for number in range(40):
        clauses = [
            clause(name, **{random.choice(["above", "at_most"]): random.randrange(20, 80)})
            for name in random.sample(_NAMES, 3)
        ]
        label = "bad" if number < 14 and number % 2 else "good"
        rules.append(rule(str(number), label, 99 - number // 2, *clauses))
    model = rule_set([{"name": name, "kind": "number"} for name in _NAMES], *rules)
    policy = Policy(0.3, 0.5, features=tuple(FeaturePolicy(n, changeable=True) for n in _NAMES))
    return replace(model, target=replace(model.target, bad_class=0), policy=policy)


def applicants(count: int, null_share: float) -> list[dict[str, int | None]]:
    random = Random(1)
    return [
        {name: None if random.random() < null_share else random.randrange(100) for name in _NAMES}
        for _ in range(count)
    ]


def burst() -> None:
    bodies = [_decide_body(row) for row in applicants(BURST_CALLS, 0)]

    async def send(address: str) -> Counter[str]:
        async with grpc.aio.insecure_channel(address) as channel:
            decide = channel.unary_unary(_METHOD + "Decide")
            return Counter(await asyncio.gather(*(_status(decide(body)) for body in bodies)))

    with _server() as (server, audit):
        statuses = asyncio.run(send(server.address))
        with open_store(audit) as store:
            records = sum(record.is_decision for record in store.records())
    require(statuses["OK"] == records == BURST_CALLS, f"{statuses}, with {records} records")
    row = [f"{count:,}" for count in (BURST_CALLS, statuses["OK"], records)]
    print_table("A burst", ("Calls at once", "Answered", "Records"), [row])


def fairness() -> None:
    results = {}
    for null_share in (0, 0.5, 0.75):
        with _server() as (server, _):
            results[null_share] = asyncio.run(_beside_batch(server.address, null_share))
    rows = [
        (f"{share:.0%}", f"{seconds:.2f}", calls, f"{1000 * p99:.0f}", f"{p99 / seconds:.3f}")
        for share, (seconds, calls, p99) in results.items()
    ]
    header = ("Null values", "Batch (s)", "Calls beside it", "Their p99 (ms)", "p99 / batch")
    print_table("Beside a batch", header, rows)
    seconds, _, p99 = max(results.values())
    require(p99 < seconds / 10, "the slowest batch held up the other caller")


def hoarding() -> None:
    rows = []
    for name, (method, body) in _largest_requests().items():
        with _server() as (server, _):
            statuses = asyncio.run(_hoard(server.address, method, body))
            status = Path(f"/proc/{server.process.pid}/status").read_text()
        peak_mb = int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6
        require(set(statuses) <= {"OK", "RESOURCE_EXHAUSTED"} and statuses["OK"], f"{statuses}")
        rows.append((name, statuses["OK"], statuses["RESOURCE_EXHAUSTED"], round(peak_mb)))
    header = ("The largest requests hold", "Answered", "Refused", "Peak resident MB")
    print_table("Stalled streams and large requests", header, rows)
    require(max(row[-1] for row in rows) < MOST_MB, f"the server passed {MOST_MB} MB")


async def _beside_batch(address: str, null_share: float) -> tuple[float, int, float]:
    """Return the batch's seconds, and the number and the p99 of the calls made meanwhile."""
    rows = [pb.BatchRow(features=row) for row in applicants(MAX_BATCH_ROWS, null_share)]
    body = pb.DecideBatchRequest(rows=rows, omit_traces=True).SerializeToString()
    single, waits = _decide_body(applicants(1, 0)[0]), []
    async with grpc.aio.insecure_channel(address) as channel:
        decide = channel.unary_unary(_METHOD + "Decide")
        await decide(single)
        started = perf_counter()
        batch = channel.unary_unary(_METHOD + "DecideBatch")(body)
        while not batch.done():
            sent = perf_counter()
            await decide(single)
            waits.append(perf_counter() - sent)
        await batch
    return perf_counter() - started, len(waits), float(np.quantile(waits, 0.99, method="higher"))


async def _hoard(address: str, method: str, body: bytes) -> Counter[str]:
    """Stall the streams, send the large requests, and require that a small one is answered."""
    row = applicants(1, 0)[0]
    message = pb.DecideStreamRequest(request=pb.DecideRequest(features=row)).SerializeToString()
    written = 0

    async def send_without_reading(stream: grpc.aio.StreamStreamCall) -> None:
        nonlocal written
        while True:
            await stream.write(message)
            written += 1

    # With a fixed window, this client stops taking answers after 64 KB and not after megabytes.
    async with grpc.aio.insecure_channel(address, [("grpc.http2.bdp_probe", 0)]) as channel:
        open_stream = channel.stream_stream(_METHOD + "DecideStream")
        senders = [
            asyncio.create_task(send_without_reading(open_stream())) for _ in range(STALLED_STREAMS)
        ]
        before, give_up_at = -1, perf_counter() + PATIENCE_SECONDS
        while written != before:
            require(perf_counter() < give_up_at, "the server never stopped reading the streams")
            before = written
            await asyncio.sleep(1)
        send = channel.unary_unary(_METHOD + method)
        statuses = await asyncio.gather(*(_status(send(body)) for _ in range(LARGEST_REQUESTS)))
        await channel.unary_unary(_METHOD + "Decide")(_decide_body(row))
        require(not any(sender.done() for sender in senders), "a stream ended")
        for sender in senders:
            sender.cancel()
    return Counter(statuses)


def _largest_requests() -> dict[str, tuple[str, bytes]]:
    """Requests just under the limit on a message, by what fills them."""
    room, row = MAX_MESSAGE_BYTES - 1000, applicants(1, 0)[0]
    rows = [pb.BatchRow(features=own) for own in applicants(MAX_BATCH_ROWS, 0)]
    for own in rows:
        own.features["ignored"] = [None] * ((room // len(rows) - own.ByteSize() - 30) // 4)
    batch = pb.DecideBatchRequest(rows=rows, omit_traces=True)
    names = dict.fromkeys(f"{number:06}" for number in range(room // 14))
    return {
        "An ignored list": ("Decide", _decide_body(row | {"ignored": [None] * (room // 4)})),
        "Ignored names": ("Decide", _decide_body(row | names)),
        "5,000 rows": ("DecideBatch", batch.SerializeToString()),
    }


def _decide_body(features: dict) -> bytes:
    return pb.DecideRequest(features=features).SerializeToString()


async def _status(call: Awaitable[bytes]) -> str:
    try:
        await call
    except grpc.aio.AioRpcError as error:
        return error.code().name
    return "OK"


@contextmanager
def _server() -> Iterator[tuple[ServerProcess, str]]:
    with TemporaryDirectory(prefix="loe-drill-") as name:
        model, audit = Path(name, "loans.loe"), str(Path(name, "audit.db"))
        hard_model().save(model)
        with loe_serve(model, audit, Path(name)) as server:
            yield server, audit
