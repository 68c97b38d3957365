"""Editing and comparing scorecards in memory."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given, settings
from scipy.optimize import LinearConstraint, minimize

from loe_serve import DataError, Model, ModelError
from loe_serve.lending.policy.editing import PolicyEdit
from loe_serve.lending.policy.facts import policy_facts
from loe_serve.lending.review.comparison import compare_models
from loe_serve.lending.review.edits import edit_model
from loe_serve.lending.review.scorecard.changes import (
    AddCharacteristic,
    MergeBins,
    Recalibrate,
    Refit,
    RemoveCharacteristic,
    SetPoints,
    SplitBin,
)
from loe_serve.lending.review.scorecard.logistic import BinRegression
from loe_serve.lending.review.thresholds import MoveThreshold, RoundThresholds
from loe_serve.model.clauses import Clause, Range
from loe_serve.model.scorecard.cards import Card
from tests import scorecards
from tests.lending.scorecard_support import (
    AWKWARD,
    INCOME,
    POLICY,
    applicants,
    known_scorecard,
    points,
)
from tests.strategies import BOUNDS, CATEGORIES, NUMBERS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TABLE = applicants()
FALLING = PolicyEdit(POLICY | {"features": {"income": {"risk": "falls"}}})
RISING = PolicyEdit(POLICY | {"features": {"income": {"risk": "rises"}}})


@pytest.fixture(scope="module")
def parent():
    return known_scorecard(TABLE)


@pytest.fixture(scope="module")
def routed():
    """A first card for those below 30, as a policy file's `below` stores that."""
    route = (Clause("age", Range(None, math.nextafter(30, 0))),)
    return known_scorecard(TABLE, Card(route, 0, (INCOME,), "young"))


def edited(model, *changes, table=TABLE, weights=None, policy=None):
    weights = np.ones(len(table["outcome"])) if weights is None else weights
    result = edit_model(model, changes, table, weights, policy=policy)
    return Model.from_bytes(result.model.to_bytes())


def mean_pd(model, weights=None):
    return np.average(model.predict_proba(TABLE)[:, 0], weights=weights)


def differences(old, new):
    return [difference.text for difference in compare_models(old, new).scorecard]


def test_a_threshold_moves_in_both_bins_and_no_points_change(parent):
    model = edited(parent, MoveThreshold("income", 2040, 2050))
    assert points(model, "income") == {
        "income <= 2050 or is missing": 0,
        "2050 < income <= 4000": 20,
        "income > 4000": 50,
    }
    moved = model.predict_score(TABLE) != parent.predict_score(TABLE)
    assert np.array_equal(moved, TABLE["income"] == 2050)
    # These texts are part of the digest, so they must not be reworded.
    assert model.edits[0].changes == (
        "threshold: card 1: removed bin income <= 2040 or is missing (0 points)",
        "threshold: card 1: removed bin 2040 < income <= 4000 (20 points)",
        "threshold: card 1: added bin income <= 2050 or is missing (0 points)",
        "threshold: card 1: added bin 2050 < income <= 4000 (20 points)",
        "counted on 6,000 rows",
    )


def test_rounding_drops_a_bin_whose_ends_meet(parent):
    model = edited(parent, RoundThresholds("income", 3000))
    assert points(model, "income") == {"income <= 3000 or is missing": 0, "income > 3000": 50}


def test_a_route_moves_by_its_printed_threshold_and_its_card_keeps_its_id(routed):
    first = routed.scorecard.cards[0].id
    model = edited(routed, MoveThreshold("age", 30, 35), SetPoints("income", 5000, 60, first))
    assert model.scorecard.route_text(0, model.by_name) == "age < 35"
    assert model.scorecard.cards[0].counts.total_rows == (TABLE["age"] < 35).sum()
    assert [points(model, "income", card)["income > 4000"] for card in (0, 1)] == [60, 50]
    assert "~ card 1: route: age < 30 -> age < 35" in differences(routed, model)


def test_a_moved_route_widens_the_bin_next_to_the_values_that_it_brings():
    route = (Clause("income", Range(None, 3000)),)
    narrow = Card(route, 0, (replace(INCOME, bins=INCOME.bins[:2]),))
    model = edited(known_scorecard(TABLE, narrow), MoveThreshold("income", 3000, 4500))
    assert points(model, "income", 0)["2040 < income <= 4500"] == 20


def test_merged_bins_get_their_weighted_average(parent):
    weights = np.where(TABLE["income"] > 4000, 9.0, 1.0)
    model = edited(parent, MergeBins("income", (5000, 3000)), weights=weights)
    assert points(model, "income") == {"income <= 2040 or is missing": 0, "income > 2040": 47}


def test_a_split_changes_no_score(parent):
    changes = SplitBin("income", (1500, None)), SplitBin("home: kind", (AWKWARD,))
    with pytest.warns(UserWarning, match="equal points in 'income'"):
        model = edited(parent, *changes)
    assert {"income <= 1500", "1500 < income <= 2040", "income is missing"} < {
        *points(model, "income")
    }
    assert len(points(model, "home: kind")) == 3
    assert np.array_equal(model.predict_score(TABLE), parent.predict_score(TABLE))


def test_an_added_characteristic_is_fitted_and_the_others_are_held(parent):
    model = edited(parent, AddCharacteristic("age", (40,)))
    assert list(points(model, "age").values()) == pytest.approx([0, 20], abs=4)
    assert points(model, "income") == points(parent, "income")
    assert (model.predict_score(TABLE) - parent.predict_score(TABLE)).mean() == pytest.approx(
        0, abs=0.5
    )
    found = list(points(edited(parent, AddCharacteristic("age")), "age").values())
    assert len(found) > 1
    assert found == sorted(set(found))


def test_a_removed_characteristic_leaves_its_average_in_the_base(parent):
    model = edited(parent, RemoveCharacteristic("home: kind"))
    assert [feature.name for feature in model.required] == ["income"]
    assert model.scorecard.cards[0].base_points == parent.scorecard.cards[0].base_points + 15


def test_only_a_recalibration_moves_the_base_points(parent):
    change = SetPoints("home: kind", "rent", 25)
    with pytest.warns(UserWarning, match="mean PD is below the data's bad rate"):
        kept = edited(parent, change)
    assert kept.scorecard.cards[0].base_points == parent.scorecard.cards[0].base_points
    model = edited(parent, change, Recalibrate())
    assert mean_pd(model) == pytest.approx((TABLE["outcome"] == "bad").mean(), rel=0.02)
    assert points(model, "income") == points(parent, "income")


def test_a_refit_finds_the_true_points_again(parent):
    spoilt = edited(parent, SetPoints("income", 5000, 200), SetPoints("home: kind", "own", -40))
    model = edited(spoilt, AddCharacteristic("age", (40,)), Refit())
    for name, true in (("income", [0, 20, 50]), ("home: kind", [0, 30]), ("age", [0, 20])):
        assert list(points(model, name).values()) == pytest.approx(true, abs=5)


def test_a_refit_weighs_rows_whatever_the_unit_of_the_weights(parent):
    weights = np.where(TABLE["outcome"] == "bad", 3.0, 1.0)
    model, tiny = (edited(parent, Refit(), weights=weights * unit) for unit in (1, 1e-6))
    assert np.array_equal(model.predict_score(TABLE), tiny.predict_score(TABLE))
    bad_rate = np.average(TABLE["outcome"] == "bad", weights=weights)
    assert mean_pd(model, weights) == pytest.approx(bad_rate, rel=0.02)


def test_a_refit_neither_changes_nor_undoes_set_points(parent):
    changes = SetPoints("income", 5000, 90), MoveThreshold("income", 4000, 4100), Refit()
    low, middle, high = points(edited(parent, *changes), "income").values()
    assert high == 90
    assert (low + middle) / 2 == pytest.approx(10, abs=2)


def test_a_refit_makes_no_zigzag_and_follows_a_declared_direction(parent):
    slivers = SplitBin("income", tuple(range(1100, 6000, 200)))
    found = list(points(edited(parent, slivers, Refit()), "income").values())
    assert found == sorted(found)
    assert len(set(found)) > 3
    found = list(points(edited(parent, slivers, Refit(), policy=RISING), "income").values())
    assert found == sorted(found, reverse=True)


def test_set_points_against_a_declared_direction_are_pointed_out(parent):
    low, high = SetPoints("income", 1000, 60), SetPoints("income", 5000, 10)
    with pytest.warns(UserWarning, match="'income' go against its declared direction"):
        edited(parent, low, policy=FALLING)
    with pytest.raises(DataError, match="no refit can keep both"):
        edited(parent, low, high, Refit(), policy=FALLING)
    found = list(points(edited(parent, low, Refit(), policy=FALLING), "income").values())
    assert found[0] == 60
    assert found == sorted(found)


@pytest.mark.parametrize("seed", range(5))
def test_the_regression_agrees_with_a_general_solver(seed):
    rng = np.random.default_rng(seed)
    terms = [np.zeros(300, dtype=int), rng.integers(1, 7, 300), rng.integers(7, 10, 300)]
    start, is_free = rng.normal(size=10), np.arange(10) != 3
    outcome, weights = rng.random(300) < 0.3, rng.random(300)
    limits = np.diff(np.eye(10), axis=0)[1:6]
    found = BinRegression(terms, outcome, weights, start, is_free, np.eye(10)).solve(limits)

    def loss(x):
        log_odds = sum(x[term] for term in terms)
        penalty = ((x - start) ** 2).sum() / 2
        return weights @ (np.logaddexp(0, log_odds) - outcome * log_odds) + penalty

    constraints = [LinearConstraint(limits, 0), LinearConstraint(np.eye(10)[3], *[start[3]] * 2)]
    best = minimize(loss, start, method="SLSQP", constraints=constraints, tol=1e-12).x
    assert found == pytest.approx(best, abs=1e-4)


def test_new_values_get_a_bin_with_the_points_that_they_earned_before(parent):
    table = TABLE | {"home: kind": TABLE["home: kind"].copy()}
    table["home: kind"][:30], table["home: kind"][30:40] = "boat", None
    model = edited(parent, table=table)
    assert np.array_equal(model.predict_score(table), parent.predict_score(table))
    assert model.edits[0].changes[:2] == (
        "values without a bin: card 1: added bin home: kind is missing (15 points)",
        "values without a bin: card 1: added bin home: kind is boat (15 points)",
    )


def test_values_that_the_data_lacks_keep_their_points_and_are_pointed_out(parent):
    table = {name: column[TABLE["home: kind"] != "rent"] for name, column in TABLE.items()}
    with pytest.warns(UserWarning, match="now count as unseen.*home: kind is rent"):
        model = edited(parent, table=table)
    assert np.array_equal(model.predict_score(TABLE), parent.predict_score(TABLE))
    assert "~ value seen in training (home: kind is rent): yes -> no" in differences(parent, model)


def test_a_cut_off_keeps_its_form_until_it_is_replaced(parent):
    scale = parent.scorecard.scale
    model = edited(parent, policy=PolicyEdit(approve_up_to=0.05))
    assert (model.policy.approve_from_score, model.policy.approve_up_to) == (None, 0.05)
    assert model.policy.decline_up_to_score == 510
    model = edited(model, policy=PolicyEdit(approve_from_score=560))
    assert (model.policy.approve_from_score, model.policy.approve_up_to) == (560, scale.pd(560))
    assert "approve_from_score: none -> 560" in model.edits[-1].changes


def test_baselines_follow_the_cut_off(parent):
    keys = POLICY | {"reason_baseline": "cut-off", "grades": {"A": 550, "B": 0}}
    low = edited(parent, policy=PolicyEdit(keys))
    high = edited(low, policy=PolicyEdit(approve_from_score=565))
    assert [own.baseline for own in high.scorecard.cards[0].characteristics] == [50, 30]
    assert any("reason baseline of" in line for line in differences(low, high))
    facts = policy_facts(high)
    assert (facts["reason_baseline"], facts["grade B"]) == ("cut-off", "from 0")


def test_training_keys_that_the_cards_do_not_follow_are_pointed_out(parent):
    features = {"income": {"cuts": [2040, 4000]}, "age": {"force": True}}
    with pytest.warns(UserWarning, match=r"only guide training: features\.age\.force$"):
        edited(parent, policy=PolicyEdit(POLICY | {"features": features}))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (MoveThreshold("income", 2040, 4000), "an empty range"),
        (MoveThreshold("income", 1, 2), "no card has the threshold 1"),
        (RoundThresholds("home: kind", 1), "no bin or route has a threshold"),
        (MergeBins("income", (1000, 5000)), "not neighbours"),
        (MergeBins("income", (1000, None)), "in one bin already"),
        (SplitBin("income", (4000,)), "split at 4000 already"),
        (SplitBin("income", ("high",)), "is a number"),
        (SplitBin("home: kind", ("boat",)), "no bin of 'home: kind' holds 'boat'"),
        (SetPoints("income", 1, 5), "cards 1, 2 all score"),
        (SetPoints("income", 1, 5, "old"), "no card 'old'"),
        (SetPoints("home: kind", "own", 5, "young"), "card young has no characteristic"),
        (SetPoints("income", 1, 900_000, "1"), "scores must lie within"),
        (AddCharacteristic("income"), "a characteristic already"),
        (AddCharacteristic("debt"), "not among the model's features"),
        (AddCharacteristic("home: kind", (1,)), "takes no cuts"),
        (RemoveCharacteristic("age"), "no card has the characteristic"),
        (MoveThreshold("age", 30, 10), "no row of the data reaches card 1"),
    ],
)
def test_a_change_that_cannot_be_made_names_its_cause(routed, change, message):
    with pytest.raises((DataError, ModelError), match=message):
        edited(routed, change)


def test_the_bad_label_stays_and_a_fit_needs_both_outcomes(parent):
    with pytest.raises(DataError, match="train a new scorecard"):
        edited(parent, policy=PolicyEdit(bad_label="good"))
    table = {name: column[TABLE["outcome"] == "good"] for name, column in TABLE.items()}
    for change in (Refit(), Recalibrate()):
        with pytest.raises(DataError, match="both good and bad rows"):
            edited(parent, change, table=table)


def test_a_diff_lists_whatever_can_change_an_answer(parent, routed):
    def with_card(**changes):
        cards = (replace(parent.scorecard.cards[0], **changes),)
        return replace(parent, scorecard=replace(parent.scorecard, cards=cards))

    income, home = parent.scorecard.cards[0].characteristics
    scale = replace(parent.scorecard.scale, pdo=40.0)
    variants = {
        "~ scale pdo: 20 -> 40": replace(parent, scorecard=replace(parent.scorecard, scale=scale)),
        "~ class weights: 1, 1 -> 3, 1": replace(
            parent, target=replace(parent.target, class_weights=(3.0, 1.0))
        ),
        "~ card 1: points for an unseen value of home: kind: 15 -> 0": with_card(
            characteristics=(income, replace(home, unseen_points=0))
        ),
        "~ card 1: order of characteristics: income, home: kind -> home: kind, income": with_card(
            characteristics=(home, income)
        ),
    }
    for line, model in variants.items():
        assert differences(replace(parent, policy=None), replace(model, policy=None)) == [line]
    assert differences(parent, edited(parent)) == []
    added = {"+ added feature age (number)", "+ card 1: added card (age < 30)"}
    assert added <= set(differences(parent, routed))
    assert "- card 1: removed card (age < 30)" in differences(routed, parent)


def grid_table(rng, rows=400):
    """Rows for the random scorecards, with a category and a missing z that they never saw."""
    table = {name: rng.choice([*NUMBERS, np.nan], rows) for name in "xyz"}
    table["c"] = rng.choice(np.array([*CATEGORIES[1:], "new", None], dtype=object), rows)
    return table | {"outcome": rng.choice(np.array(["bad", "good"], dtype=object), rows)}


@settings(max_examples=25)
@given(scorecards.seeds)
def test_a_new_policy_on_new_rows_changes_no_score(seed):
    model, rng = scorecards.random_scorecard(seed), np.random.default_rng(seed)
    table, others = grid_table(rng), grid_table(rng)
    others["c"][:50] = rng.choice([CATEGORIES[0], "newer"], 50)
    codes = {name: {"special_values": [float(rng.choice(NUMBERS))]} for name in "xyz"}
    assume(len(set(model.decide_table(model.read(table)).source)) == len(model.scorecard.cards))
    child = edited(model, table=table, policy=PolicyEdit(POLICY | {"features": codes}))
    assert np.array_equal(child.predict_score(others), model.predict_score(others))


@settings(max_examples=10)
@given(scorecards.seeds)
def test_any_edit_gives_a_valid_model_whose_changes_a_diff_finds(seed):
    model, rng = scorecards.random_scorecard(seed), np.random.default_rng(seed)
    table, name = grid_table(rng), str(rng.choice(list("xyz")))
    first, second = rng.choice(BOUNDS, 2, replace=False).tolist()
    changes = [
        MoveThreshold(name, first, second),
        RoundThresholds(name, 2),
        SplitBin(name, (first, None)),
        MergeBins(name, (first, second)),
        SetPoints(name, second, 33, "1"),
        RemoveCharacteristic(name, "1"),
        AddCharacteristic(name),
        AddCharacteristic("c"),
        Refit(),
    ]
    for change in changes:
        try:
            child = edited(model, change, table=table)
        except (DataError, ModelError) as error:
            refusal = str(error)
        else:
            refusal, rescored = "", child.predict_score(table) != model.predict_score(table)
            assert differences(model, child) or not rescored.any()
            model = child
        assert "invalid model" not in refusal or "same route" in refusal
