import math
from dataclasses import replace
from itertools import product

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from loe_serve.lending.review.checks import check
from loe_serve.lending.review.findings import FindingKind, SearchCutShort
from loe_serve.lending.review.rule_set.findings import ActionBreach, DirectionBreach, InexactReasons
from loe_serve.model.clauses import all_hold
from loe_serve.model.policy import Action
from tests import strategies
from tests.lending.support import lender, models_with_policy

ORDINARY = sorted({*strategies.BOUNDS, -1.0, math.nextafter(-1, -2), 2e7})


@st.composite
def steered_models(draw):
    """Models whose rules may have an estimated PD or a fixed action, and may end in "otherwise"."""
    model = draw(models_with_policy())
    rules = list(model.rules)
    if len(rules) > 1 and draw(st.booleans()):
        rules[-1] = replace(rules[-1], clauses=())
    pds, actions = st.sampled_from([None, 0.1, 0.6, 0.9]), st.sampled_from([None, None, *Action])
    rules = [replace(rule, pd=draw(pds), action=draw(actions)) for rule in rules]
    return replace(model, rules=tuple(rules))


@settings(max_examples=120)
@given(steered_models())
def test_findings_agree_with_a_look_at_every_cell(model):
    names = [feature.name for feature in model.required]
    axes = [[*(ORDINARY if f.is_number else ["new"]), None, *f.listed] for f in model.required]
    columns = model.read([dict(zip(names, values, strict=True)) for values in product(*axes)])
    decisions = model.decide_table(columns)
    usual = all_hold(list(model.policy_engine.validity.values()), columns)
    usual &= ~np.any([columns.unseen(name) for name in names], axis=0)
    findings = check(model)
    found = {kind: [f for f in findings if f.kind is kind] for kind in FindingKind}

    assert bool(found["gap"]) == (decisions.partial & usual).any()
    assert all(model.decide(row).partial for finding in found["gap"] for row in finding.examples)

    fired = set(decisions.source[~decisions.partial])
    hidden = [rule.id for rank, rule in enumerate(model.rules) if rank not in fired]
    assert [finding.rule_id for finding in found["unreachable"]] == hidden
    for finding in found["unreachable"]:
        assert model.decide(finding.examples[0]).rule.id == finding.hidden_by

    rates = np.array([rule.risk(model.target) for rule in model.rules], dtype=float)
    actions = model.predictor.actions(model.policy)
    strictness = np.array([[*Action].index(action) for action in actions])
    sources = np.where(usual & ~decisions.partial, decisions.source, -1)
    breached, overruled = [], []
    for axis, feature in enumerate(model.required):
        if not feature.direction:
            continue
        along = np.moveaxis(sources.reshape([len(values) for values in axes]), axis, 0)
        below, above = (along[at].ravel() for at in np.triu_indices(len(ORDINARY), 1))
        both = (below >= 0) & (above >= 0)
        against = both & ((rates[above] - rates[below]) * feature.direction < 0)
        if against.any():
            breached.append(feature.name)
        fixed = np.array([rule.action is not None for rule in model.rules])
        milder = (strictness[above] - strictness[below]) * feature.direction < 0
        if (both & milder & ~against & (fixed[below] | fixed[above])).any():
            overruled.append(feature.name)

    by_action = [f for f in findings if isinstance(f, ActionBreach)]
    assert [finding.feature for finding in by_action] == overruled
    for finding in by_action:
        assert finding.actions == tuple(actions[model.decide(r).source] for r in finding.examples)

    by_risk = [f for f in findings if isinstance(f, DirectionBreach)]
    assert [finding.feature for finding in by_risk] == breached
    for name, finding in zip(breached, by_risk, strict=True):
        low, high = (model.decide(row) for row in finding.examples)
        assert [n for n in names if low.row[n] != high.row[n]] == [name]
        assert (rates[high.source] - rates[low.source]) * model.by_name[name].direction < 0
        assert finding.values == (low.row[name], high.row[name])
        assert finding.risks == (low.risk, high.risk)
        assert finding.rule_ids == (low.rule.id, high.rule.id)


def test_a_sound_model_has_no_findings_once_it_has_wording():
    assert [finding.feature for finding in check(lender())] == ["income", "debt", "loan_purpose"]
    features = {name: {"reason": "Why"} for name in ("income", "debt", "loan_purpose")}
    assert check(lender(features=features)) == []


def test_a_referral_and_a_range_on_an_unused_feature_are_no_faults():
    features = {name: {"reason": "Why"} for name in ("income", "debt", "loan_purpose")}
    young = {"when": [{"feature": "age", "below": 21}], "reason": "Young"}
    assert check(lender(features=features, referrals=[young])) == []
    assert check(lender(features=features | {"age": {"min": 18}})) == []


def test_a_fixed_action_can_go_against_a_direction():
    model = lender(features={"debt": {"risk": "rises"}})
    swapped = {0: Action.APPROVE, 1: Action.REFER}
    rules = tuple(replace(rule, action=swapped[rule.label]) for rule in model.rules)
    (breach,) = (f for f in check(replace(model, rules=rules)) if f.kind is FindingKind.DIRECTION)
    assert (breach.feature, breach.actions) == ("debt", (Action.REFER, Action.APPROVE))
    assert "a fixed action turns REFER" in breach.text


def test_a_search_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr("loe_serve.lending.reasons.boxes.MAX_STEPS", 0)
    findings = check(lender())
    assert SearchCutShort(FindingKind.GAP) in findings
    assert InexactReasons() in findings


def test_a_gap_counts_the_training_rows_that_fall_in_it():
    model = lender()
    approving = next(rule for rule in model.rules if rule.label == 1)
    declining = tuple(rule for rule in model.rules if rule is not approving)
    (gap,) = (f for f in check(replace(model, rules=declining)) if f.kind is FindingKind.GAP)
    # Of the lender's grid, 2 incomes, 2 debts, 3 ages and 2 purposes are approved.
    assert (gap.unmatched_rows, gap.training_rows) == (24, 420)
    assert "24 of 420" in gap.text
