from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loe_serve import Advisor, Model, RuleLoEClassifier
from loe_serve.lending.reasons.rule_set.fixes import FixFinder
from loe_serve.model.clauses import Clause, Range
from loe_serve.model.policy import Action, Evidence, Policy, Referral
from loe_serve.model.predictor import ModelKind
from loe_serve.model.rule_set.counting import RuleDraft, count_rules
from loe_serve.model.rule_set.rules import rule_id
from tests import strategies
from tests.lending.support import GOOD, UNDER_AGE, lender, models_with_policy
from tests.samples import sample_of


@st.composite
def models_with_controls(draw):
    """Adds otherwise rules, fixed actions, referrals, optional ranges, favourable codes, trends."""
    model = draw(models_with_policy())
    rules = [replace(r, action=draw(st.sampled_from([None, None, *Action]))) for r in model.rules]
    if rules[-1].clauses and draw(st.booleans()):
        own_id, pd = rule_id((), rules[0].label, model.target), draw(st.sampled_from([0.1, 0.9]))
        rules.append(replace(rules[0], id=own_id, clauses=(), pd=pd, action=None))
    forms = draw(st.lists(st.sampled_from(strategies.FEATURES), max_size=2))
    clauses = [
        Clause.from_json(draw(strategies.clauses(f)), model.by_name[f["name"]]) for f in forms
    ]
    favourable = draw(st.sampled_from([(), (), (-7.0,)]))
    policy = replace(
        model.policy,
        referrals=(Referral(tuple(clauses), "R", "refer"),) if clauses else (),
        checks_all_ranges=True,
        weighs_reasons=True,
        evidence=tuple(Evidence(name, draw(st.integers(-1, 1))) for name in "xyz"),
        features=tuple(
            replace(own, favourable=favourable if own.name == "y" else ())
            for own in model.policy.features
        ),
    )
    return replace(model, rules=tuple(rules), policy=policy)


def destinations(model, feature, value, marks=None, *, advised=False):
    """The values that a feature is allowed to move to from `value`."""
    if value in model.policy.of(feature.name).favourable:
        return []
    if not feature.is_number:
        return [c for c in feature.categories if c != value and feature.was_seen(c)]
    minimum = model.policy.of(feature.name).minimum
    is_free = (
        value is None
        or value in feature.special_values
        or (minimum is not None and value < minimum)
    )
    marks = feature.profile.marks if marks is None else marks
    trends = {own.feature: own.trend for own in model.policy.evidence if advised}
    direction = feature.direction or trends.get(feature.name, 0)
    return [m for m in marks if m != value and (is_free or (m - value) * direction <= 0)]


def brute_force_fixes(model, row, movable=None):
    """The minimal fixes, found by deciding every combination of allowed values."""
    features, advised = (*model.required, *model.inputs.optional), movable is not None
    names = [feature.name for feature in features]
    options = [
        [
            row[f.name],
            *(
                destinations(model, f, row[f.name], advised=advised)
                if not advised or f.name in movable
                else ()
            ),
        ]
        for f in features
    ]
    rows = [dict(zip(names, values, strict=True)) for values in product(*options)]
    approved = [
        r for r, a in zip(rows, model.actions(model.read(rows)), strict=True) if a == "APPROVE"
    ]
    fixes = {frozenset(name for name in names if other[name] != row[name]) for other in approved}
    return {fix for fix in fixes if not any(smaller < fix for smaller in fixes)}


def in_order(fixes):
    """The features of some fixes, in the order that reasons should have."""
    ranked = sorted((fix.size, fix.distance, name) for fix in fixes for name in fix.changes)
    return tuple(dict.fromkeys(name for _, _, name in ranked))


@settings(max_examples=300)
@given(
    models_with_policy() | models_with_controls(), st.lists(strategies.rows, min_size=3, max_size=3)
)
def test_the_search_agrees_with_brute_force(model, rows):
    finder, advisor = FixFinder(model, model.predictor), Advisor(model)
    changeable = {own.name for own in model.policy.features if own.changeable}
    for row, action in zip(rows, model.actions(model.read(rows)), strict=True):
        decision = model.decide(row)
        assert decision.action == action
        if action == "APPROVE":
            assert advisor.reasons(decision).reasons == ()
            continue
        expected = brute_force_fixes(model, row)
        assert sorted(sorted(fix.changes) for fix in finder.find(row)) == sorted(
            map(sorted, expected)
        )
        assert finder.ranked_features(decision.row) == in_order(finder.find(decision.row))
        reasons, basis = advisor.reasons(decision)
        assert reasons
        assert basis == ("fixes" if expected else "no_fix")
        assert set().union(*expected) <= {name for reason in reasons for name in reason.features}
        if row["y"] in model.policy.of("y").favourable:
            assert "y" not in [reason.code for reason in reasons]
        options = advisor.recourse(decision, 99).options
        assert {frozenset(o.changes) for o in options} == brute_force_fixes(model, row, changeable)


def test_cached_searches_do_not_change_later_reasons():
    frame = pd.DataFrame(product(range(6), repeat=4), columns=list("abcd"), dtype=float)
    sample = sample_of(frame, np.where(frame.sum(axis=1) > 8, "good", "bad"))
    drafts = [
        RuleDraft((Clause(one, Range(above=3.0)), Clause(other, Range(above=2.0))), 1)
        for one, other in ("ab", "bc", "cd", "da")
    ]
    rules = count_rules([*drafts, RuleDraft((), 0)], sample)
    model = Model(sample.features, replace(sample.target, bad_class=0), ModelKind.RULE_SET, rules)
    model = replace(model, policy=Policy(0.2, 0.3))
    used, rows = (
        FixFinder(model, model.predictor),
        [model.decide(r).row for r in frame.to_dict("records")],
    )
    orders = [used.ranked_features(row) for row in rows]
    assert len(set(orders)) > 10
    assert orders == [in_order(used.find(row)) for row in rows]
    assert orders[-20:] == [
        FixFinder(model, model.predictor).ranked_features(row) for row in rows[-20:]
    ]


@given(models_with_policy())
def test_a_policy_survives_the_file(model):
    assert Model.from_bytes(model.to_bytes()) == model


def told(model, **changes):
    """The texts of the reasons for a good applicant with some values changed."""
    reasons = Advisor(model).reasons(model.decide(GOOD | changes)).reasons
    return [reason.text for reason in reasons]


def test_the_fired_rule_is_not_the_only_reason():
    model = lender()
    assert sorted(told(model, income=3000, debt=70)) == ["debt", "income"]
    assert [c.feature for c in model.decide(GOOD | {"income": 3000, "debt": 70}).rule.clauses] == [
        "income"
    ]
    assert told(model, loan_purpose="d") == ["loan purpose"]


def test_without_weighing_the_order_is_by_size_of_fix_then_by_distance():
    frame = pd.DataFrame(product(range(10), repeat=4), columns=list("abcd"))
    good = (frame["a"] > 8) | (frame["b"] > 5) | ((frame["c"] > 4) & (frame["d"] > 4))
    policy = {"bad_label": False, "approve_up_to": 0.1, "decline_from": 0.3}
    model = RuleLoEClassifier(policy=policy, random_state=0).fit(frame, good).model_
    model = replace(model, policy=replace(model.policy, weighs_reasons=False))

    def order(**row):
        return "".join(r.code for r in Advisor(model).reasons(model.decide(row)).reasons)

    assert order(a=0, b=5, c=4, d=4) == "bacd"
    assert order(a=8, b=0, c=4, d=4) == "abcd"
    assert order(a=0, b=0, c=9, d=4) == "dba"


def test_wording_is_the_lenders_where_it_is_true():
    income = {
        "reason": "Income too low",
        "reason_code": "I1",
        "special_values": {-9: "No file"},
        "min": 0,
    }
    model = lender(features={"income": income})
    assert [told(model, income=value) for value in (1000, -9, None, -1)] == [
        ["Income too low"],
        ["No file"],
        ["income is missing"],
        ["income is outside its valid range"],
    ]


def test_features_with_one_wording_are_one_reason():
    shared = {"reason": "Affordability", "reason_code": "A"}
    model = lender(features={"income": shared, "debt": shared})
    reasons = Advisor(model).reasons(model.decide(GOOD | {"income": 1000, "debt": 70})).reasons
    assert [(*r[:2], set(r.features)) for r in reasons] == [
        ("A", "Affordability", {"debt", "income"})
    ]


def test_knock_outs_come_first():
    assert told(lender(knock_outs=[UNDER_AGE]), age=17, debt=70) == ["Under age", "debt"]


def test_with_no_fix_or_a_cut_search_the_fired_rule_gives_the_reasons(monkeypatch):
    backwards = lender(features={"debt": {"risk": "falls"}})
    decision = backwards.decide(GOOD | {"debt": 45})
    assert Advisor(backwards).reasons(decision) == ((("debt", "debt", ("debt",)),), "no_fix")
    monkeypatch.setattr("loe_serve.lending.reasons.boxes.MAX_STEPS", 0)
    advisor = Advisor(lender())
    assert advisor.reasons(decision) == ((("debt", "debt", ("debt",)),), "cut_short")
    assert advisor.recourse(decision).cut_short


def test_an_approving_rule_is_never_blamed_for_a_knock_out_that_has_no_fix():
    too_old = {"when": [{"feature": "age", "above": 45}], "reason": "Too old at maturity"}
    model = lender(knock_outs=[too_old], features={"age": {"risk": "falls"}})
    assert Advisor(model).reasons(model.decide(GOOD)).basis == "no_fix"
    assert told(model) == ["Too old at maturity"]
    assert told(model, debt=70) == ["Too old at maturity", "debt"]


def test_recourse_asks_for_the_nearest_seen_value_of_changeable_features():
    model = lender(features={"income": {"changeable": True}, "debt": {"changeable": True}})
    advisor = Advisor(model)
    (option,) = advisor.recourse(model.decide(GOOD | {"income": 1000, "debt": 70})).options
    assert option.changes == {"income": 3500, "debt": 40}
    assert advisor.recourse(model.decide(GOOD | {"loan_purpose": "c"})).options == ()


@pytest.mark.parametrize(
    ("name", "target", "bad", "risks"),
    [
        ("hmeq", "BAD", 1, {"DEBTINC": "rises", "DELINQ": "rises", "CLAGE": "falls"}),
        ("german", "credit_risk", "bad", {"duration_months": "rises"}),
    ],
)
def test_every_feature_that_alone_would_approve_is_a_reason(data_folder, name, target, bad, risks):
    frame = pd.read_csv(data_folder / f"{name}.csv.gz")
    y = frame.pop(target)
    features = {feature: {"risk": risk} for feature, risk in risks.items()}
    policy = {"bad_label": bad, "approve_up_to": 0.2, "decline_from": 0.35, "features": features}
    model = RuleLoEClassifier(policy=policy, random_state=0).fit(frame, y).model_
    advisor, flips, beyond_the_rule = Advisor(model), 0, 0
    seen = {f.name: frame[f.name].dropna().unique().tolist() for f in model.required}
    for row in frame[model.predict_action(frame) == "DECLINE"].head(120).to_dict("records"):
        decision = model.decide(row)
        named = {n for reason in advisor.reasons(decision).reasons for n in reason.features}
        for feature in model.required:
            values = destinations(model, feature, decision.row[feature.name], seen[feature.name])
            trial = pd.DataFrame({**decision.row, feature.name: values}) if values else frame[:0]
            if (model.actions(model.read(trial)) == "APPROVE").any():
                assert feature.name in named
                flips += 1
                beyond_the_rule += all(c.feature != feature.name for c in decision.rule.clauses)
    assert flips > 50
    assert beyond_the_rule > 0
