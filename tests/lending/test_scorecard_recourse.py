import json
from bisect import bisect_right
from dataclasses import replace
from itertools import product

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loe_serve import Advisor, ScoreLoEClassifier
from loe_serve.model.cells import Cells
from tests import strategies
from tests.commands import loe
from tests.lending.sample_cards import (
    BEST,
    allowed_values,
    directed_scorecards,
    is_valid_number,
    small_scorecard,
)

CHANGEABLE = {name: {"changeable": True} for name in ("income", "debt", "home")}


def distance(model, name, old, new):
    if not is_valid_number(model, name, old):
        return 100
    profile = model.by_name[name].profile
    rows = [0, *profile.rows_at_most]
    low, high = sorted(rows[bisect_right(profile.marks, value)] for value in (old, new))
    return 100 * (high - low) / rows[-1]


def moves(model, name, value):
    """Staying, and the nearest allowed value between each two thresholds, with their distances."""
    overlays = (*model.policy.knock_outs, *model.policy.referrals)
    groups = [*model.predictor.conditions, *(rule.clauses for rule in overlays)]
    clauses = [c for group in (*groups, model.policy_engine.validity.values()) for c in group]
    cells = Cells.cut_by(model.by_name[name], clauses)
    allowed = (
        allowed_values(model, name, value, advised=True) if model.policy.of(name).changeable else []
    )
    furthest_first = sorted(((distance(model, name, value, v), v) for v in allowed), reverse=True)
    return [(0, value), *{cells.index(move[1]): move for move in furthest_first}.values()]


def brute_force(model, row):
    """The size, distance and names of each minimal fix, from every combination of moves."""
    names = [feature.name for feature in (*model.required, *model.inputs.optional)]
    plans = list(product(*(moves(model, name, row[name]) for name in names)))
    table = {name: [plan[at][1] for plan in plans] for at, name in enumerate(names)}
    shortest = {}
    for plan, action in zip(plans, model.actions(model.read(table)), strict=True):
        if action == "APPROVE":
            fix = frozenset(n for n, (_, v) in zip(names, plan, strict=True) if v != row[n])
            total = round(sum(length for length, _ in plan), 9)
            shortest[fix] = min(total, shortest.get(fix, total))
    minimal = [fix for fix in shortest if not any(other < fix for other in shortest)]
    return sorted((len(fix), shortest[fix], sorted(fix)) for fix in minimal)


def assert_recourse_is_exact(model, rows):
    """Compare with brute force, and return the number of options."""
    advisor, count = Advisor(model), 0
    for decision in map(model.decide, rows):
        row, recourse, found = decision.row, advisor.recourse(decision, 99), []
        for option in recourse.options:
            changes, after = option.changes, model.decide(row | option.changes)
            assert all(new in allowed_values(model, n, row[n]) for n, new in changes.items())
            assert (option.score, option.pd, after.action) == (after.score, after.pd, "APPROVE")
            assert option.rule_id == model.scorecard.cards[after.source].id
            total = sum(distance(model, name, row[name], new) for name, new in changes.items())
            found.append((len(changes), round(total, 9), sorted(changes)))
        assert found == ([] if decision.action == "APPROVE" else brute_force(model, row))
        assert not recourse.cut_short
        assert advisor.recourse(decision, 2).options == recourse.options[:2]
        count += len(found)
    return count


@settings(max_examples=150)
@given(directed_scorecards, st.lists(strategies.rows, min_size=4, max_size=4))
def test_recourse_agrees_with_brute_force_on_random_cards(model, rows):
    assert_recourse_is_exact(model, rows)


def test_recourse_agrees_with_brute_force_across_learned_cards(routed_scorecard_model, loan_book):
    model = routed_scorecard_model
    housing = replace(model.policy.of("housing"), changeable=True)
    policy = replace(model.policy, features=(*model.policy.features, housing))
    rows = loan_book[:40].to_dict("records")
    assert assert_recourse_is_exact(replace(model, policy=policy), rows) > 5


def test_recourse_agrees_with_brute_force_on_real_loans(data_folder):
    frame = pd.read_csv(data_folder / "hmeq.csv.gz")[::3]
    y = frame.pop("BAD")
    risks = {"DEBTINC": "rises", "DELINQ": "rises", "CLAGE": "falls", "NINQ": None, "JOB": None}
    features = {name: {"risk": risk, "changeable": True} for name, risk in risks.items()}
    policy = {"bad_label": 1, "approve_up_to": 0.06, "decline_from": 0.3, "features": features}
    model = ScoreLoEClassifier(policy=policy, max_experts=1, random_state=0).fit(frame, y).model_
    assert assert_recourse_is_exact(model, frame[:25].to_dict("records")) > 15


def test_options_ask_for_the_nearest_seen_values_on_any_card():
    model = small_scorecard(features=CHANGEABLE)
    decision = model.decide(BEST | {"income": 1000, "debt": 70})
    (option,) = Advisor(model).recourse(decision).options
    assert (option.changes, option.score) == ({"income": 5000}, 550)
    (option,) = Advisor(model).recourse(model.decide(BEST | {"home": "rent"})).options
    assert (option.changes, option.rule_id) == ({"home": "own"}, model.scorecard.cards[1].id)


@pytest.mark.parametrize("limit", ["boxes.MAX_STEPS", "scorecard.fixes.MAX_BOXES"])
def test_a_limit_cuts_recourse_short_but_never_the_reasons(monkeypatch, limit):
    model = small_scorecard(features=CHANGEABLE)
    decision = model.decide(BEST | {"home": "rent"})
    reasons = Advisor(model).reasons(decision)
    monkeypatch.setattr(f"loe_serve.lending.reasons.{limit}", 1)
    recourse = Advisor(model).recourse(decision)
    assert (recourse.options, recourse.cut_short) == ((), True)
    assert Advisor(model).reasons(decision) == reasons


def test_a_search_that_is_cut_short_keeps_the_best_options(monkeypatch):
    model = small_scorecard(features=CHANGEABLE)
    advisor, decision = Advisor(model), model.decide(BEST | {"income": 3000, "debt": 70})
    options, lengths = advisor.recourse(decision).options, set()
    for steps in range(80):
        monkeypatch.setattr("loe_serve.lending.reasons.boxes.MAX_STEPS", steps)
        found = advisor.recourse(decision)
        assert found.options == (options[: len(found.options)] if found.cut_short else options)
        lengths.add(len(found.options))
    assert lengths == {0, 1, 2}


def test_the_command_gives_the_scores_before_and_after(tmp_path):
    small_scorecard(features=CHANGEABLE, grades={"A": 550, "B": 0}).save(path := tmp_path / "m.loe")
    applicant = json.dumps(BEST | {"home": "rent"})
    assert loe("recourse", path, applicant).out.splitlines() == [
        "REFER",
        "Score 540, PD 0.138, grade B. Approval needs a score of 550.",
        "Reason 1: home [home]",
        "Approved with home from rent to own (score 570)",
    ]
    form = json.loads(loe("recourse", path, applicant, "--json").out)
    assert (form["score"], form["grade"], form["reason_basis"]) == (540, "B", "points")
    assert form["pd"] == pytest.approx(1 / (1 + 50 / 8))
    assert form["options"][0]["score"] == 570
