"""No caller can starve another."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import grpc
import pytest

from loe_serve import Client
from loe_serve.audit.group_commit import GroupCommit
from loe_serve.audit.locations import open_store
from loe_serve.audit.records import Entry
from loe_serve.audit.records import Event as AuditEvent
from loe_serve.audit.writer import Writer
from loe_serve.lending.reasons.boxes import StepBudget
from loe_serve.service.grpc.servicer import _stream_method
from loe_serve.service.runtime.answers import ServedModel
from loe_serve.v1.audit_pb2 import RecordHeader, Refusal
from loe_serve.v1.decision_pb2 import DecideRequest
from tests.service.support import (
    APPLICANT,
    _event_loop,
    eventually,
    is_serving,
    refusal,
    running,
    small_model,
)

METHOD = "/loe_serve.v1.DecisionService/"
LARGE = APPLICANT | {"ignored": "x" * 6000}


def errors(service, method, status):
    return service.server.runtime.metrics.counts.get(("loe_errors", method, status), 0)


def capacity(service):
    return service.server.runtime.handler._capacity


def test_a_slow_batch_lets_others_in_and_stops_at_its_deadline(service, monkeypatch):
    answer, decided = ServedModel.answer, []

    def slowly(*args, **options):
        decided.append(time.sleep(0.005))
        return answer(*args, **options)

    monkeypatch.setattr(ServedModel, "answer", slowly)
    with ThreadPoolExecutor(1) as pool, Client(service.address, timeout=2) as hasty:
        batch = pool.submit(refusal, hasty.decide_batch, [APPLICANT] * 2000)
        eventually(lambda: decided)
        single = service.client.decide(APPLICANT)
        assert is_serving(service.address, "liveness")
        assert batch.result().status == "DEADLINE_EXCEEDED"
    eventually(lambda: errors(service, "DecideBatch", "CANCELLED") == 1)
    assert len(decided) < 2000
    assert [record["decision_id"] for record in service.records()] == [single.decision_id]
    assert capacity(service).rows.used == capacity(service).bytes.used == 0


def test_a_search_leaves_the_event_loop_and_stops_when_its_caller_does(service, monkeypatch):
    started, ended = Event(), Event()

    def search_for_ever(*_):
        started.set()
        try:
            while True:
                StepBudget().spend(1000)
        finally:
            ended.set()

    monkeypatch.setattr(ServedModel, "recourse", search_for_ever)
    with grpc.insecure_channel(service.address) as channel:
        search = channel.unary_unary(METHOD + "FindRecourse").future(b"")
        assert started.wait(30)
        assert service.client.decide(APPLICANT).prediction == "good"
        search.cancel()
        assert ended.wait(30)


def test_lanes_take_turns_and_a_cancelled_entry_is_never_built(tmp_path):
    event, built = AuditEvent.of(RecordHeader(refusal=Refusal(code="X"))), []

    def queue(log, lane):
        def make():
            built.append(lane)
            time.sleep(0.01)
            return Entry(event, "", "", b"")

        return log.append_later(make, lane)

    async def run(log):
        calls = [queue(log, lane) for lane in ["busy"] * 6 + ["other"]]
        queue(log, "gone").cancel()
        await asyncio.gather(*calls)
        await log.close()

    with open_store(tmp_path / "audit.db", write=True) as store:
        asyncio.run(run(log := GroupCommit(Writer(store))))
    assert built == ["busy", "other"] + ["busy"] * 5
    assert (log.pending, log.commits > 2) == (0, True)


def test_a_burst_is_queued_or_refused_and_never_cancelled(tmp_path):
    body = DecideRequest(features=APPLICANT).SerializeToString()

    async def burst(address):
        async with grpc.aio.insecure_channel(address) as channel:
            decide = channel.unary_unary(METHOD + "Decide")
            calls = [decide(body) for _ in range(1800)]
            return [(await call.code()).name for call in calls]

    with running(small_model(), tmp_path / "audit.db", max_pending=500) as service:
        with service.server.runtime.audit.store.transaction():  # no commit can start
            sending = asyncio.run_coroutine_threadsafe(burst(service.address), _event_loop())
            eventually(lambda: errors(service, "Decide", "RESOURCE_EXHAUSTED") == 1300)
        statuses = sending.result()
    assert (statuses.count("OK"), statuses.count("RESOURCE_EXHAUSTED")) == (500, 1300)


def test_bytes_in_flight_are_capped_but_keep_out_no_small_request_or_other_caller(tmp_path):
    (tokens := tmp_path / "tokens").write_text("bulk t-bulk\nweb t-web")
    settings = {"max_bytes_in_flight": 5000, "tokens_file": tokens}
    with (
        running(small_model(), tmp_path / "audit.db", **settings) as service,
        Client(service.address, token="t-bulk") as bulk,
        Client(service.address, token="t-web") as web,
        ThreadPoolExecutor(3) as pool,
    ):
        log = service.server.runtime.audit
        with log.store.transaction():
            calls = [pool.submit(bulk.decide, LARGE)]
            eventually(lambda: log.pending == 1)
            refused = [refusal(bulk.decide, LARGE), *bulk.decide_stream([LARGE])]
            calls += [pool.submit(bulk.decide, APPLICANT), pool.submit(web.decide, LARGE)]
            eventually(lambda: log.pending == 3)
        assert all("5,000 bytes in flight" in error.message for error in refused)
        assert [call.result().prediction for call in calls] == ["good"] * 3
        assert errors(service, "DecideStream", "RESOURCE_EXHAUSTED") == 1
        assert len(list(bulk.decide_stream([LARGE]))) == 1
        assert capacity(service).bytes.used == capacity(service).read_ahead == 0


def test_streams_are_capped_and_one_that_leaves_frees_its_place(tmp_path):
    leave = Event()

    def idle():
        yield LARGE
        leave.wait()

    with running(small_model(), tmp_path / "audit.db", max_streams=1) as service:
        stream = service.client.decide_stream(idle())
        next(stream)
        try:
            error = refusal(list, service.client.decide_stream([APPLICANT]))
        finally:
            leave.set()
        assert (error.status, "1 open streams" in error.message) == ("RESOURCE_EXHAUSTED", True)
        assert errors(service, "DecideStream", "RESOURCE_EXHAUSTED") == 1
        stream.close()
        eventually(lambda: capacity(service).streams.used == 0)
        assert len(list(service.client.decide_stream([APPLICANT]))) == 1


@pytest.mark.parametrize(
    ("method", "status"), [("Decide", "RESOURCE_EXHAUSTED"), ("DecideStream", "CANCELLED")]
)
def test_a_message_that_is_too_large_shows_in_a_metric(tmp_path, method, status):
    with (
        running(small_model(), tmp_path / "audit.db", max_message_bytes=2000) as service,
        grpc.insecure_channel(service.address) as channel,
    ):
        with pytest.raises(grpc.RpcError, match="RESOURCE_EXHAUSTED"):
            list(channel.stream_stream(METHOD + method)(iter([b"x" * 3000])))
        eventually(lambda: errors(service, method, status) == 1)


def test_a_stream_that_is_cut_off_is_counted_when_its_end_comes_before_its_cancellation(service):
    # A real channel gives this order about once in a hundred calls, so here it is scripted.
    class CutOffContext:
        has_ended = False

        def invocation_metadata(self):
            return ()

        async def read(self):
            if self.has_ended:
                answering.cancel()
                await asyncio.Event().wait()
            self.has_ended = True
            return grpc.aio.EOF

    async def answer():
        nonlocal answering
        handle = _stream_method(service.server.runtime.handler).stream_stream
        answering = asyncio.create_task(handle(None, CutOffContext()))
        await asyncio.wait([answering])

    answering = None
    asyncio.run_coroutine_threadsafe(answer(), _event_loop()).result(30)
    assert errors(service, "DecideStream", "CANCELLED") == 1
    assert capacity(service).streams.used == 0
