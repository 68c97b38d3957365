"""A rule set's PD, otherwise rule, fixed actions, referrals and ranges, from request to replay."""

import csv
import io
import json
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loe_serve.audit.records import Event, value_json
from loe_serve.model.clauses import Clause, Range
from loe_serve.model.policy import Action, FeaturePolicy, Policy, Referral
from loe_serve.model.rule_set.rules import rule_id
from loe_serve.service.runtime.wire import ACTIONS
from loe_serve.v1.audit_pb2 import RecordHeader
from loe_serve.v1.decision_pb2 import MATCH_FULL, MATCH_PARTIAL
from loe_serve.v1.model_pb2 import ACTION_APPROVE, ACTION_DECLINE, ACTION_REFER
from tests import strategies
from tests.audit.support import audit, decision, edit, faults, records, replayed, write
from tests.lending.support import GOOD, lender, models_with_policy
from tests.service.support import APPLICANT, refusal, running, small_model

REMAINING = {"income": 2000, "debt": 30, "housing": "own"}


def with_otherwise(model):
    last = model.rules[-1]
    if last.is_otherwise:
        return model
    own_id = rule_id((), last.label, model.target)
    otherwise = replace(last, id=own_id, clauses=(), pinned=False, action=None)
    return replace(model, rules=(*model.rules, otherwise))


def committee_model(pds=(0.9, 0.8, 0.04, 0.15, 0.3)):
    """`small_model` with estimates, an otherwise rule, a fixed action, a referral and a range."""
    model = with_otherwise(small_model())
    rules = [replace(rule, pd=pd) for rule, pd in zip(model.rules, pds, strict=True)]
    rules[3] = replace(rules[3], action=Action.APPROVE, pinned=True)
    policy = Policy(
        0.1,
        0.25,
        features=(FeaturePolicy("age", minimum=18),),
        referrals=(Referral((Clause("income", Range(50_000, None)),), "R1", "Check the income"),),
        checks_all_ranges=True,
    )
    target = replace(model.target, bad_class=0)
    return replace(model, rules=tuple(rules), target=target, policy=policy)


@pytest.fixture
def service(tmp_path):
    with running(committee_model(), tmp_path / "audit.db") as started:
        yield started


def shown(service, answer):
    return audit(service.audit, "show", answer.decision_id)


def test_the_otherwise_rule_is_a_full_match_and_its_lines_lead_with_the_pd(service):
    answer = service.client.decide(REMAINING)
    assert (answer.prediction, answer.action, answer.pd) == ("good", ACTION_DECLINE, 0.3)
    assert (answer.match, answer.rule.text, answer.rule.otherwise) == (MATCH_FULL, "otherwise", 1)
    trace = answer.trace
    assert (trace.headline, trace.summary) == ("DECLINE: PD 30.00%", "no other rule held")
    assert (len(trace.clauses), trace.clauses_held, trace.clauses_total) == (0, 0, 0)
    assert [rule.pd for rule in trace.passed_over] == [0.9, 0.8, 0.04, 0.15]
    listing, text = audit(service.audit, "list"), shown(service, answer)
    assert listing.endswith(f"  DECLINE: PD 30.00% by rule {answer.rule.id}\n")
    assert f"estimated PD 30.00%, training bad rate {answer.rule.bad_rate:.2%}" in text
    assert "APPROVE: PD 4.00%) was passed over" in text
    assert "good" not in listing + text


def test_a_partial_match_says_which_value_kept_the_otherwise_rule_from_holding(service):
    answer = service.client.decide(REMAINING | {"housing": "boat"})
    assert (answer.match, answer.rule.otherwise) == (MATCH_PARTIAL, False)
    (failed,) = answer.trace.otherwise_failed.failed
    assert (failed.feature, value_json(failed.observed), failed.held) == ("housing", "boat", False)
    assert "the otherwise rule, did not hold\n  failed  housing" in shown(service, answer)


def test_a_fixed_action_is_told_apart_from_that_of_the_cut_offs(service):
    fixed, usual = service.client.decide_batch([REMAINING | {"debt": 10}, APPLICANT])
    assert (fixed.action, fixed.pd, fixed.rule.action_is_fixed) == (ACTION_APPROVE, 0.15, True)
    assert (fixed.rule.pinned, usual.rule.pinned, usual.rule.action_is_fixed) == (1, 0, 0)
    assert "action is APPROVE, fixed by a person" in shown(service, fixed)
    assert "action is APPROVE, by the cut-offs" in shown(service, usual)
    assert [rule.rank for rule in usual.trace.also_matched] == [4]


def test_a_referral_that_held_is_traced(service):
    rich = APPLICANT | {"income": 90_000}
    answer = service.client.decide(rich)
    assert (answer.action, answer.rule.action) == (ACTION_REFER, ACTION_APPROVE)
    (referral,) = answer.trace.referrals
    assert [(c.text, value_json(c.observed)) for c in referral.clauses] == [
        ("income > 50000", 90_000)
    ]
    assert "A referral held: Check the income [R1]" in shown(service, answer)
    assert "R1" in [reason.code for reason in answer.reasons]
    (untraced,) = service.client.decide_batch([rich], omit_traces=True)
    assert (untraced.HasField("trace"), untraced.pd) == (False, 0.04)


def test_an_optional_feature_is_checked_recorded_and_replayed_when_sent(service):
    assert "age" not in service.client.get_model().required_features
    for age in ({}, {"age": None}, {"age": 18}):
        assert service.client.decide(APPLICANT | age).action == ACTION_APPROVE
    child = APPLICANT | {"age": 7}
    answer = service.client.decide(child, request_id="r-1")
    assert (answer.action, [w.feature for w in answer.warnings]) == (ACTION_REFER, ["age"])
    assert service.records()[-1]["inputs"] == child
    assert service.client.decide(child, request_id="r-1") == answer
    assert refusal(service.client.decide, APPLICANT, request_id="r-1").status == "ALREADY_EXISTS"
    recourse = service.client.find_recourse(child)
    assert (recourse.action, recourse.pd) == (ACTION_REFER, 0.04)
    assert audit(service.audit, "replay").startswith("OK: 4 decisions replayed")


def test_a_format_1_model_gives_a_pd_that_its_records_do_not_store(tmp_path):
    model = lender()
    exact = tuple(replace(feature, forgiving=False) for feature in model.features)
    model = replace(model, features=exact, policy=Policy(0.1, 0.3))
    row, log = GOOD | {"debt": 70}, tmp_path / "audit.db"
    assert (model.format_version, model.decide(row).pd) == (1, 1.0)
    with running(model, log) as service:
        answer = service.client.decide(row, request_id="r-1")
        assert service.client.decide(row, request_id="r-1") == answer
        assert "pd" not in service.records()[0]
    assert (answer.pd, answer.rule.HasField("estimated_pd")) == (1.0, False)
    assert (replayed(log)[0], faults(log), records(log)[0]["pd"]) == ([], [], 1.0)
    assert "DECLINE: PD 100.00% by rule" in audit(log, "list")
    assert json.loads(audit(log, "show", answer.decision_id, "--json"))["pd"] == 1.0
    (exported,) = csv.DictReader(io.StringIO(audit(log, "export", "--format", "csv")))
    assert float(exported["pd"]) == 1.0
    edit(log, "UPDATE models SET file = x'00'")
    assert "DECLINE: no PD by rule" in audit(log, "list")


def test_recourse_gives_the_pd_before_and_after_the_change(tmp_path):
    model = lender(features={"debt": {"changeable": True}})
    with running(model, tmp_path / "audit.db") as service:
        found = service.client.find_recourse(GOOD | {"debt": 70})
    assert (found.pd, found.options[0].HasField("pd"), found.options[0].pd) == (1.0, True, 0.0)


def test_a_model_without_a_bad_label_gives_no_pd(tmp_path):
    with running(small_model(), tmp_path / "audit.db") as service:
        answer = service.client.decide(APPLICANT)
    assert (answer.HasField("pd"), answer.trace.headline) == (False, "")


def test_replay_finds_a_wrong_pd(tmp_path):
    entry = decision(committee_model(), APPLICANT)
    header = RecordHeader.FromString(entry.event.header_part)
    header.outcome.pd = 0.01
    write(log := tmp_path / "audit.db", committee_model(), [entry._replace(event=Event.of(header))])
    recorded, again = audit(log, "replay", status=1).split("; replayed ")
    assert "APPROVE: PD 1.00%" in recorded
    assert again.startswith("APPROVE: PD 4.00%")


def test_a_comparison_counts_changed_actions_and_changed_pds(service, tmp_path):
    service.client.decide_batch([APPLICANT, REMAINING])
    committee_model((0.9, 0.8, 0.05, 0.15, 0.2)).save(other := tmp_path / "other.loe")
    changed, *totals = audit(service.audit, "replay", "--against", other).splitlines()
    assert "recorded DECLINE: PD 30.00%" in changed
    assert "would be REFER: PD 20.00%" in changed
    assert (totals[1], totals[-1]) == ("  1  DECLINE -> REFER", "  1  another PD")


@st.composite
def committee_models(draw):
    model = draw(models_with_policy())
    model = with_otherwise(model) if draw(st.booleans()) else model
    pds, actions = st.sampled_from([None, 0.0, 0.4, 0.9]), st.sampled_from([None, None, *Action])
    rules = tuple(replace(rule, pd=draw(pds), action=draw(actions)) for rule in model.rules)
    tested = draw(st.lists(st.sampled_from(strategies.FEATURES), max_size=2))
    referrals = tuple(
        Referral(
            (Clause.from_json(draw(strategies.clauses(f)), model.by_name[f["name"]]),), f"R{n}", "?"
        )
        for n, f in enumerate(tested)
    )
    policy = replace(model.policy, referrals=referrals, checks_all_ranges=draw(st.booleans()))
    return replace(model, rules=rules, policy=policy)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(committee_models(), st.lists(strategies.rows, min_size=8, max_size=8))
def test_the_service_agrees_with_the_model_and_its_log_replays(model, rows):
    required = {feature.name for feature in model.required}
    rows = rows + [{name: row[name] for name in required} for row in rows[:3]]
    with TemporaryDirectory() as folder, running(model, Path(folder, "audit.db")) as service:
        answers = service.client.decide_batch(rows)
        assert (replayed(service.audit)[0], faults(service.audit)) == ([], [])
        logged = records(service.audit)
    for row, answer, record in zip(rows, answers, logged, strict=True):
        own, trace = model.decide(row), answer.trace
        assert (answer.rule.id, answer.action) == (own.rule.id, ACTIONS[own.action])
        assert (answer.pd if answer.HasField("pd") else None) == record.get("pd") == own.pd
        assert (answer.match == MATCH_PARTIAL) == own.partial
        assert trace.headline.startswith(f"{own.action}: ")
        assert [warning.feature for warning in answer.warnings] == [*own.unseen, *own.invalid]
        held = model.policy_engine.referred(own.row)
        assert [referral.code for referral in trace.referrals] == [r.reason_code for r in held]
        assert bool(trace.otherwise_failed.failed) == (own.partial and model.rules[-1].is_otherwise)
