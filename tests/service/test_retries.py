from concurrent.futures import ThreadPoolExecutor

import pytest

from loe_serve import Application, ServiceError
from tests.service.support import APPLICANT, clause, rule, rule_set, running, small_model


def test_a_retry_gets_the_first_answer_and_adds_no_record(service):
    first = service.client.decide(APPLICANT, request_id="r\0-1", subject_ref="c\0-1")
    reordered = dict(reversed(APPLICANT.items())) | {"ignored": 1}
    assert service.client.decide(reordered, request_id="r\0-1", subject_ref="c\0-1") == first
    assert len(service.records()) == 1


@pytest.mark.parametrize(
    ("features", "subject_ref"),
    [({"income": 5001}, "c-1"), ({"age": 30}, "c-1"), ({"income": "text"}, "c-1"), ({}, "c-2")],
)
def test_an_id_reused_for_another_request_is_refused(service, features, subject_ref):
    service.client.decide(APPLICANT, request_id="r-1", subject_ref="c-1")
    with pytest.raises(ServiceError, match="ALREADY_EXISTS") as caught:
        service.client.decide(APPLICANT | features, request_id="r-1", subject_ref=subject_ref)
    _, refusal = service.records()
    assert (refusal["decision_id"], refusal["code"]) == (caught.value.record_id, "ALREADY_EXISTS")


def test_a_refusal_claims_no_id(service):
    with pytest.raises(ServiceError, match="INVALID_ARGUMENT"):
        service.client.decide({}, request_id="r-1")
    assert service.client.decide(APPLICANT, request_id="r-1").prediction == "good"


def test_simultaneous_retries_share_one_record(service):
    with ThreadPoolExecutor(16) as pool:
        ids = [f"r-{index // 8}" for index in range(64)]
        answers = list(pool.map(lambda id_: service.client.decide(APPLICANT, request_id=id_), ids))
    recorded = {record["request_id"]: record["decision_id"] for record in service.records()}
    assert [answer.decision_id for answer in answers] == [recorded[id_] for id_ in ids]
    assert len(service.records()) == 8


def test_retries_inside_a_batch(service):
    earlier = service.client.decide(APPLICANT, request_id="old")
    other = APPLICANT | {"debt": 11}
    rows = [(APPLICANT, "old"), (other, "old"), (other, "new"), (other, "new"), (APPLICANT, "new")]
    results = service.client.decide_batch([Application(*row) for row in rows])
    assert results[0] == earlier
    assert results[2] == results[3]
    assert (results[1].status, results[4].status) == ("ALREADY_EXISTS", "ALREADY_EXISTS")
    events = [record["event"] for record in service.records()]
    assert sorted(events) == ["decision", "decision", "refusal", "refusal"]


def test_a_retry_outlives_a_restart_with_a_model_that_would_refuse_it(tmp_path):
    with running(small_model(), tmp_path / "audit.db") as service:
        first = service.client.decide(APPLICANT, request_id="r-1")
    features = [{"name": "score", "kind": "number"}]
    successor = rule_set(features, rule("low", "bad", 90, clause("score", at_most=500)))
    with running(successor, tmp_path / "audit.db", name="scores") as service:
        assert service.client.decide(APPLICANT, request_id="r-1") == first
        assert service.client.decide_batch([Application(APPLICANT, "r-1")]) == [first]
        assert len(service.records()) == 1
