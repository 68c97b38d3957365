from concurrent.futures import ThreadPoolExecutor
from itertools import repeat

import grpc
import pytest

from loe_serve import Application, Client, DataError, ServiceError
from loe_serve.service.runtime.stream import READ_AHEAD_MESSAGES
from loe_serve.v1.decision_pb2 import DecideStreamResponse
from tests.service.support import (
    APPLICANT,
    break_writes,
    eventually,
    mend_writes,
    running,
    small_model,
)


def test_each_message_gets_its_own_result_in_order(service):
    other = APPLICANT | {"income": None}
    rows = [Application(APPLICANT, "r"), {}, Application(APPLICANT, "r"), Application(other, "r")]
    first, error, retry, reused, last = service.client.decide_stream([*rows, other])
    assert (first.prediction, last.prediction) == ("good", "bad")
    assert (error.status, reused.status) == ("INVALID_ARGUMENT", "ALREADY_EXISTS")
    assert retry == first == service.client.decide(APPLICANT, request_id="r")
    ids = {first.decision_id, error.record_id, reused.record_id, last.decision_id}
    assert {record["decision_id"] for record in service.records()} == ids


def test_traces_can_be_left_out_and_a_stream_may_be_empty(service):
    (answer,) = service.client.decide_stream([APPLICANT], omit_traces=True)
    assert (answer.prediction, answer.HasField("trace")) == ("good", False)
    assert list(service.client.decide_stream([])) == []


def test_messages_share_commits_and_reading_ahead_is_bounded(service):
    log, count = service.server.runtime.audit, READ_AHEAD_MESSAGES + 50
    rows = [APPLICANT | {"age": age} for age in range(count)]
    with ThreadPoolExecutor(1) as pool, log.store.transaction():  # no commit can start
        answers = pool.submit(list, service.client.decide_stream(rows))
        eventually(lambda: log.pending >= READ_AHEAD_MESSAGES)
        for _ in range(20):
            service.client.get_model()
        assert log.pending <= READ_AHEAD_MESSAGES + 1
    ages = {record["decision_id"]: record["inputs"]["age"] for record in service.records()}
    assert [ages[answer.decision_id] for answer in answers.result()] == list(range(count))
    assert log.commits <= 52


def test_a_malformed_message_does_not_end_the_stream(service):
    with grpc.insecure_channel(service.address) as channel:
        call = channel.stream_stream("/loe_serve.v1.DecisionService/DecideStream")
        replies = [DecideStreamResponse.FromString(data) for data in call(iter([b"\xff", b""]))]
    malformed, empty = (reply.result.error for reply in replies)
    assert malformed.message == "the request is not a valid DecideStreamRequest"
    assert "absent" in empty.message


def test_no_streamed_answer_without_a_record(service):
    break_writes(service.audit)
    errors = list(service.client.decide_stream([APPLICANT] * 3))
    assert [(e.status, "secret" in e.message) for e in errors] == [("UNAVAILABLE", False)] * 3
    mend_writes(service.audit)
    assert service.records() == []


def test_a_row_that_cannot_be_sent_is_raised_after_the_earlier_answers(service):
    stream = service.client.decide_stream([APPLICANT, {"income": [1]}])
    assert next(stream).prediction == "good"
    with pytest.raises(DataError, match="got a list"):
        next(stream)


def test_a_caller_may_walk_away(service, caplog):
    stream = service.client.decide_stream(repeat(APPLICANT, 5000))
    next(stream)
    stream.close()
    assert service.client.decide(APPLICANT).prediction == "good"
    eventually(lambda: service.server.runtime.audit.pending == 0)
    assert caplog.records == []


def test_a_drained_stream_answers_everything_it_decided(tmp_path):
    answered = []

    def call(address):
        with Client(address) as client, pytest.raises(ServiceError, match="UNAVAILABLE"):
            answered.extend(a.decision_id for a in client.decide_stream(repeat(APPLICANT, 10**5)))

    with ThreadPoolExecutor(1) as pool:
        with running(small_model(), tmp_path / "audit.db") as service:
            calling = pool.submit(call, service.address)
            eventually(lambda: len(answered) > 50)
        calling.result()
    assert [record["decision_id"] for record in service.records()] == answered
