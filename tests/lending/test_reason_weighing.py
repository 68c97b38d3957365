"""The order of reasons, merged and favourable reasons, referrals, and the direction of advice."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from loe_serve import Advisor, DataError, Model, ModelError, ScoreLoEClassifier
from loe_serve.lending.policy.applying import declared_feature, declared_target, with_policy
from loe_serve.lending.policy.config import read_config
from loe_serve.lending.policy.facts import policy_changes
from loe_serve.model.clauses import Clause, Range
from loe_serve.model.policy import Evidence
from loe_serve.model.predictor import ModelKind
from loe_serve.model.rule_set.counting import RuleDraft, count_rules
from tests.lending.sample_cards import BEST, small_scorecard
from tests.lending.support import GOOD, UNDER_AGE, lender
from tests.samples import sample_of

CUT_OFFS = {"bad_label": "bad", "approve_up_to": 0.3, "decline_from": 0.35}
HIGH_INCOME = {"when": [{"feature": "income", "above": 5000}], "reason": "Verify the income"}
YOUNG = {"when": [{"feature": "age", "below": 21}], "reason": "Young"}


def book():
    """Risk rises steeply with debt, falls with income, rises by grade, and is U-shaped in age."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({n: rng.integers(0, 100, 6000) * 1.0 for n in ("debt", "income", "age")})
    frame["grade"] = rng.choice(list("ABC"), len(frame))
    log_odds = (frame["debt"] - 60) / 12 - (frame["income"] - 50) / 40 - 1.5
    log_odds += abs(frame["age"] - 45) / 25 + frame["grade"].map({"A": -0.5, "B": 0, "C": 0.5})
    return frame, np.where(rng.random(len(frame)) < 1 / (1 + np.exp(-log_odds)), "bad", "good")


def approving(*rules, **features):
    """A model of `book` that approves by these rules alone, and otherwise declines."""
    config = read_config(CUT_OFFS | {"features": features})
    sample = sample_of(*book())
    sample = replace(sample, target=declared_target(sample.target, config))
    counted = count_rules([*(RuleDraft(rule, 1) for rule in rules), RuleDraft((), 0)], sample)
    counted = tuple(replace(rule, pd=0.1 if rule.clauses else 0.6) for rule in counted)
    declared = tuple(declared_feature(feature, config) for feature in sample.features)
    return with_policy(Model(declared, sample.target, ModelKind.RULE_SET, counted), config, sample)


def without_weighing(model):
    return replace(model, policy=replace(model.policy, weighs_reasons=False, evidence=()))


def reasons(model, row):
    return Advisor(model).reasons(model.decide(row)).reasons


def told(model, row):
    return [reason.text for reason in reasons(model, row)]


def advice(model, row):
    return [option.changes for option in Advisor(model).recourse(model.decide(row)).options]


LOW_DEBT = (Clause("debt", Range(at_most=40.0)),)


def test_a_small_rule_close_by_does_not_supply_the_first_reason():
    model = approving(LOW_DEBT, (Clause("income", Range(above=95.0)),))
    assert told(model, {"debt": 90, "income": 90}) == ["debt", "income"]
    assert told(without_weighing(model), {"debt": 90, "income": 90}) == ["income", "debt"]
    assert Model.from_bytes(model.to_bytes()) == model
    exact = lender()
    exact = replace(exact, features=tuple(replace(f, forgiving=False) for f in exact.features))
    assert (exact.format_version, without_weighing(exact).format_version) == (2, 1)
    assert policy_changes(without_weighing(model), model)


def test_the_same_fix_is_ordered_for_each_applicant():
    model = approving((Clause("debt", Range(at_most=20.0)), Clause("income", Range(above=60.0))))
    assert told(model, {"debt": 95, "income": 55}) == ["debt", "income"]
    assert told(model, {"debt": 21, "income": 1}) == ["income", "debt"]


def test_only_a_plain_direction_is_stored():
    rules = (Clause("income", Range(above=95.0)), Clause("age", Range(at_most=50.0)))
    model = approving(LOW_DEBT, rules)
    trends = {own.feature: own.trend for own in model.policy.evidence}
    assert trends == {"debt": 1, "income": -1, "age": 0}


@pytest.mark.parametrize(
    ("odd_rule", "settings", "odd_advice"),
    [
        (Clause("income", Range(at_most=5.0)), {}, {"income": 5}),
        (Clause("grade", categories=("C",)), {"order": list("ABC")}, {"grade": "C"}),
    ],
)
def test_advice_keeps_to_the_plain_direction_and_reasons_stay_complete(
    odd_rule, settings, odd_advice
):
    features = {"debt": {"changeable": True}, odd_rule.feature: {"changeable": True} | settings}
    model, row = approving(LOW_DEBT, (odd_rule,), **features), {"debt": 90, "income": 20}
    row["grade"] = "B"
    assert advice(model, row) == [{"debt": 40}]
    assert odd_advice in advice(without_weighing(model), row)
    assert told(model, row) == ["debt", odd_rule.feature]


def test_a_scorecards_advice_keeps_to_the_plain_direction():
    # Its second card gives 30 points more, and takes the lowest incomes, which are plainly worse.
    route = Clause("income", Range(above=1000.0))
    model = small_scorecard(
        route,
        approve_from_score=520,
        decline_up_to_score=500,
        features={"income": {"changeable": True}},
    )
    row = BEST | {"income": 2000}
    assert advice(model, row) == [{"income": 3000}]
    model = replace(model, policy=replace(model.policy, evidence=(Evidence("income", 1),)))
    assert advice(model, row) == [{"income": 1000}]


@pytest.mark.parametrize(("make", "row"), [(lender, GOOD), (small_scorecard, BEST)])
def test_one_wording_is_one_reason_whatever_the_codes(make, row):
    model = make(features={name: {"reason": "Affordability"} for name in ("income", "debt")})
    row = row | {"income": 1000, "debt": 70}
    (merged,) = reasons(model, row)
    assert (merged.code, set(merged.features)) == (merged.features[0], {"income", "debt"})
    assert told(without_weighing(model), row) == ["Affordability"] * 2


def test_a_special_value_has_its_own_code():
    special = {-9: {"reason": "No file", "reason_code": "B9"}}
    model = lender(features={"income": {"reason_code": "I1", "special_values": special}})
    assert reasons(model, GOOD | {"income": -9}) == (("B9", "No file", ("income",)),)
    assert reasons(model, GOOD | {"income": 1000})[0].code == "I1"
    with pytest.raises(DataError, match="needs a reason"):
        lender(features={"income": {"special_values": {-9: {"reason_code": "B9"}}}})


def test_a_favourable_value_is_no_reason_and_is_never_changed():
    income = {"special_values": {-9: {"favourable": True}}, "changeable": True}
    model = lender(features={"income": income})
    assert reasons(model, GOOD | {"income": -9})[0][::2] == ("policy", ())
    assert told(model, GOOD | {"income": -9, "debt": 70}) == ["debt"]
    assert advice(model, GOOD | {"income": -9}) == []


def test_a_favourable_value_is_no_reason_on_a_scorecard():
    frame, y = book()
    frame.loc[frame["debt"] > 80, "debt"] = -7
    row = {"debt": -7, "income": 1, "age": 99, "grade": "C"}

    def named(**special):
        policy = CUT_OFFS | {"features": {"debt": {"special_values": {-7: special}}}}
        model = ScoreLoEClassifier(policy=policy, max_experts=1).fit(frame, y).model_
        return [name for reason in reasons(model, row) for name in reason.features]

    first, *others = named()
    assert (first, others) == ("debt", named(favourable=True))


@pytest.mark.parametrize(("make", "row"), [(lender, GOOD), (small_scorecard, BEST)])
def test_a_referral_gives_its_own_reason_but_never_leads_a_decline(make, row):
    model = make(referrals=[HIGH_INCOME, YOUNG], knock_outs=[UNDER_AGE])
    assert told(model, row) == ["Verify the income"]
    assert told(model, row | {"age": 17}) == ["Under age", "Verify the income", "Young"]
    assert "income" not in told(model, row | {"debt": 70})
    assert told(model, row | {"age": 18, "income": 1000, "debt": 70})[2:] == ["Young"]


@pytest.mark.parametrize(("make", "row"), [(lender, GOOD), (small_scorecard, BEST)])
def test_an_unused_feature_out_of_range_is_the_reason_and_can_be_mended(make, row):
    model = make(features={"age": {"min": 20, "changeable": True}})
    assert told(model, row | {"age": 5}) == ["age is outside its valid range"]
    assert advice(model, row | {"age": 5}) == [{"age": 50}]
    absent = {name: value for name, value in row.items() if name != "age"} | {"income": 1000}
    assert (told(model, absent), advice(model, absent)) == (["income"], [])


def test_malformed_evidence_is_refused():
    model = lender()
    policy = replace(model.policy, evidence=(Evidence("debt", 1, (40.0,), (0.0,)),))
    with pytest.raises(ModelError, match="evidence on 'debt'"):
        replace(model, policy=policy).to_bytes()
