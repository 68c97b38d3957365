import pytest

from loe_serve import ServiceError
from loe_serve.v1 import decision_pb2 as pb
from loe_serve.v1 import model_pb2
from tests.commands import loe
from tests.lending.support import GOOD, UNDER_AGE, lender
from tests.service.support import APPLICANT, running, small_model

POOR = GOOD | {"income": 1000, "debt": 70, "age": 17}


def test_an_answer_has_the_first_reasons_and_the_record_has_all(tmp_path):
    with running(lender(knock_outs=[UNDER_AGE], max_reasons=2), tmp_path / "a.db") as service:
        declined, approved = service.client.decide(POOR), service.client.decide(GOOD)
        with pytest.raises(ServiceError, match="INVALID_ARGUMENT"):
            service.client.decide(GOOD | {"income": "high"})
        records = service.records()
    assert (declined.action, declined.more_reasons) == (model_pb2.ACTION_DECLINE, True)
    assert [(r.code, r.text, r.features) for r in declined.reasons] == [
        ("K1", "Under age", ["age"]),
        ("income", "income", ["income"]),
    ]
    assert (declined.reason_basis, declined.rule.bad_rate) == (pb.REASON_BASIS_FIXES, 1)
    assert (approved.action, approved.reasons) == (model_pb2.ACTION_APPROVE, [])
    assert [reason["code"] for reason in records[0]["reasons"]] == ["K1", "income", "debt"]
    assert [record.get("action") for record in records] == [
        "ACTION_DECLINE",
        "ACTION_APPROVE",
        None,
    ]
    assert "3. debt" in loe("audit", "show", declined.decision_id, "--audit", service.audit).out
    assert "OK" in loe("audit", "replay", "--audit", service.audit).out


def test_reasons_are_the_same_across_restarts(tmp_path):
    seen = set()
    for _ in range(2):
        with running(lender(), tmp_path / "a.db") as service:
            seen |= {str(a.reasons) for a in service.client.decide_batch([POOR] * 50)}
    assert len(seen) == 1


def test_an_invalid_value_is_referred_with_a_warning(tmp_path):
    with running(lender(features={"debt": {"min": 0}}), tmp_path / "a.db") as service:
        answer = service.client.decide(GOOD | {"debt": -5})
    assert (answer.action, answer.warnings[0].feature) == (model_pb2.ACTION_REFER, "debt")


def test_recourse_is_not_a_decision(tmp_path):
    with running(lender(features={"debt": {"changeable": True}}), tmp_path / "a.db") as service:
        (option,) = service.client.find_recourse(GOOD | {"debt": 70}).options
        none = service.client.find_recourse(POOR)
        assert service.records() == []
    (change,) = option.changes
    assert (change.feature, change.observed.number_value, change.needed.number_value) == (
        "debt",
        70,
        40,
    )
    assert (none.action, none.options, none.cut_short) == (model_pb2.ACTION_DECLINE, [], False)


def test_a_model_with_no_policy_has_no_action_and_no_recourse(tmp_path):
    with running(small_model(), tmp_path / "a.db") as service:
        assert service.client.decide(APPLICANT).action == model_pb2.ACTION_UNSPECIFIED
        with pytest.raises(ServiceError, match="FAILED_PRECONDITION"):
            service.client.find_recourse(APPLICANT)
