import json
import math
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from loe_serve import Client
from loe_serve.service.runtime.answers import ServedModel
from loe_serve.service.runtime.limits import MAX_BATCH_ROWS, MAX_MESSAGE_BYTES
from loe_serve.service.runtime.pending import size_bound
from loe_serve.v1.decision_pb2 import DecideRequest
from loe_serve.v1.decision_pb2_grpc import DecisionServiceStub
from tests.service.support import (
    APPLICANT,
    break_writes,
    clause,
    eventually,
    is_serving,
    mend_writes,
    refusal,
    rule,
    rule_set,
    run_sql,
    running,
    small_model,
)


def send(service, features):
    """Call Decide directly, with values that `Client` would refuse to send."""
    request = DecideRequest()
    request.features.update(features)
    with grpc.insecure_channel(service.address) as channel:
        return DecisionServiceStub(channel).Decide(request)


@pytest.mark.parametrize(
    ("name", "value", "said", "listed"),
    [
        ("income", "lots", "takes a number, got text", "lots"),
        ("income", True, "takes a number, got a boolean", True),
        ("income", -math.inf, "takes a finite number, got infinity", "-Infinity"),
        ("income", [1, math.nan], "takes a number, got a list", [1, "NaN"]),
        ("housing", {"a": math.inf}, "takes a category, got an object", {"a": "Infinity"}),
        ("age", "old", "takes a number, got text", "old"),
    ],
)
def test_a_wrong_value_is_refused_by_name_and_recorded(service, name, value, said, listed):
    with pytest.raises(grpc.RpcError) as caught:
        send(service, APPLICANT | {name: value, "passport": "X1"})
    assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert caught.value.details() == f"feature {name!r} {said}"
    (record,) = json.loads(json.dumps(service.records(), allow_nan=False))
    assert (record["event"], record["code"]) == ("refusal", "INVALID_ARGUMENT")
    assert record["inputs"] == APPLICANT | {name: listed}
    assert "prediction" not in record


def test_nan_is_missing(service):
    assert send(service, APPLICANT | {"income": math.nan}).rule.text == "income is missing"
    assert service.records()[0]["inputs"]["income"] == "NaN"


@pytest.mark.parametrize(
    ("features", "ids", "said"),
    [
        ({"housing": "x" * 1025}, {}, "feature 'housing' has 1,025 characters; the limit is 1,024"),
        ({"housing": "x" * 100_000}, {}, "feature 'housing' has 100,000 characters"),
        ({}, {"request_id": "x" * 257}, "request_id has 257 characters; the limit is 256"),
        ({}, {"subject_ref": "x" * 100_000}, "subject_ref has 100,000 characters"),
    ],
)
def test_long_text_is_refused_with_a_small_record(service, features, ids, said):
    error = refusal(service.client.decide, APPLICANT | features, **ids)
    assert error.status == "RESOURCE_EXHAUSTED"
    assert error.message.startswith(said)
    (record,) = service.records()
    assert record["decision_id"] == error.record_id
    assert len(json.dumps(record)) < 2000


def test_text_at_the_limits_is_accepted(service):
    features = APPLICANT | {"housing": "😀" * 1024}
    service.client.decide(features, request_id="é" * 256, subject_ref="é" * 256)
    assert service.records()[0]["inputs"] == features


def test_a_long_list_of_absent_features_keeps_its_status(tmp_path):
    names = [f"{'é' * 200}{index}" for index in range(60)]
    features = [{"name": name, "kind": "number"} for name in names]
    model = rule_set(features, rule("all", "bad", 90, *(clause(name, above=0) for name in names)))
    with running(model, tmp_path / "audit.db") as service:
        assert refusal(service.client.decide, {}).status == "INVALID_ARGUMENT"


def test_an_unknown_model_is_not_found_and_its_inputs_are_not_kept(service):
    with Client(service.address, model="cards") as client:
        assert refusal(client.decide, APPLICANT).status == "NOT_FOUND"
        assert refusal(client.decide_batch, [APPLICANT] * 3).status == "NOT_FOUND"
        assert refusal(client.get_model).message.startswith("no model 'cards' is served")
    assert [(r["code"], r["inputs"]) for r in service.records()] == [("NOT_FOUND", {})] * 2


def test_a_batch_refuses_row_by_row(service):
    rows = [APPLICANT, {"income": 1}, APPLICANT | {"income": None}]
    first, error, last = service.client.decide_batch(rows, omit_traces=True)
    assert (first.prediction, error.status, last.prediction) == ("good", "INVALID_ARGUMENT", "bad")
    assert not first.HasField("trace")
    ids = [first.decision_id, error.record_id, last.decision_id]
    assert [record["decision_id"] for record in service.records()] == ids


def test_an_empty_batch_has_an_empty_answer(service):
    assert service.client.decide_batch([]) == []
    assert service.records() == []


def test_too_many_rows_are_refused_as_one(service):
    error = refusal(service.client.decide_batch, [{}] * (MAX_BATCH_ROWS + 1))
    assert error.message == "the batch has 5,001 rows; the limit is 5,000"
    assert [record["code"] for record in service.records()] == ["RESOURCE_EXHAUSTED"]


def test_a_batch_whose_answer_cannot_arrive_decides_nothing(service):
    rows = [APPLICANT | {"housing": "x" * 1000}] * 2000
    error = refusal(service.client.decide_batch, rows)
    assert (error.status, "4,194,304 bytes" in error.message) == ("RESOURCE_EXHAUSTED", True)
    assert [record["decision_id"] for record in service.records()] == [error.record_id]

    one = service.client.decide(rows[0])
    one.ClearField("decision_id")  # a row is measured before the log gives it an ID
    fitting = MAX_MESSAGE_BYTES // size_bound(one)
    assert f"after {fitting:,} of 2,000 rows" in error.message
    answers = service.client.decide_batch(rows[:fitting])
    assert sum(answer.ByteSize() for answer in answers) > 4_000_000
    assert len(service.records()) == 2 + fitting


def test_no_answer_without_a_record(service):
    break_writes(service.audit)
    for error in (
        refusal(service.client.decide, APPLICANT, request_id="r-1"),
        refusal(service.client.decide, {}),
        refusal(service.client.decide_batch, [APPLICANT]),
    ):
        assert (error.status, error.record_id) == ("UNAVAILABLE", "")
        assert "secret" not in error.message
    mend_writes(service.audit)
    answer = service.client.decide(APPLICANT, request_id="r-1")
    assert [record["decision_id"] for record in service.records()] == [answer.decision_id]


def test_a_fault_of_ours_reaches_the_log_and_not_the_caller(service, monkeypatch, caplog):
    def fail(*_, **__):
        raise RuntimeError("secret cause")

    monkeypatch.setattr(ServedModel, "answer", fail)
    error = refusal(service.client.decide, APPLICANT)
    assert (error.status, error.message) == ("INTERNAL", "internal error")
    (logged,) = (record.facts for record in caplog.records)
    assert logged["errors"][0]["type"] == "RuntimeError"
    assert logged["errors"][0]["frames"][-1].endswith("in fail")
    assert "secret" not in json.dumps(logged) + caplog.text


@pytest.mark.parametrize("method", ["Decide", "DecideBatch", "FindRecourse", "GetModel"])
def test_a_malformed_request_gets_no_exception_text(service, method):
    with grpc.insecure_channel(service.address) as channel, pytest.raises(grpc.RpcError) as caught:
        channel.unary_unary(f"/loe_serve.v1.DecisionService/{method}")(b"\xff\xff")
    assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert caught.value.details() == f"the request is not a valid {method}Request"


def test_the_limits_are_settings(tmp_path):
    limits = {"max_batch_rows": 2, "max_text_characters": 3, "max_message_bytes": 2000}
    with running(small_model(), tmp_path / "audit.db", **limits) as service:
        client = service.client
        assert len(client.decide_batch([APPLICANT | {"ignored": "long"}] * 2)) == 2
        errors = [
            refusal(client.decide_batch, [APPLICANT] * 3),
            refusal(client.decide, APPLICANT | {"housing": "rent"}),
            refusal(client.decide, APPLICANT | {"ignored": "x" * 2000}),
        ]
    assert [error.status for error in errors] == ["RESOURCE_EXHAUSTED"] * 3
    assert errors[1].message == "feature 'housing' has 4 characters; the limit is 3"


def test_a_full_queue_refuses_without_waiting_for_the_log(tmp_path):
    with (
        running(small_model(), tmp_path / "audit.db", max_pending=3) as service,
        ThreadPoolExecutor(3) as pool,
    ):
        client, log = service.client, service.server.runtime.audit
        with log.store.transaction():
            waiting = [pool.submit(client.decide, APPLICANT) for _ in range(3)]
            eventually(lambda: log.pending == 3)
            errors = [
                refusal(client.decide, APPLICANT),
                refusal(client.decide_batch, [APPLICANT]),
                *client.decide_stream([APPLICANT]),
            ]
        assert [error.status for error in errors] == ["RESOURCE_EXHAUSTED"] * 3
        answers = [call.result() for call in waiting] + [client.decide(APPLICANT)]
        assert {r["decision_id"] for r in service.records()} == {a.decision_id for a in answers}


def test_readiness_follows_the_store_with_no_calls(service, caplog):
    run_sql(
        service.audit,
        "CREATE TRIGGER broken BEFORE INSERT ON meta BEGIN SELECT RAISE(ABORT, 'disk full'); END",
    )
    eventually(lambda: not is_serving(service.address, "loe_serve.v1.DecisionService"))
    assert (is_serving(service.address), is_serving(service.address, "liveness")) == (False, True)
    assert "disk full" in caplog.records[0].facts["cause"]
    mend_writes(service.audit)
    eventually(lambda: is_serving(service.address))
    assert service.records() == []
