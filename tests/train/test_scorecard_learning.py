import os
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from benchmarks import protocol
from loe_serve import DataError, RuleLoEClassifier, ScoreLoEClassifier
from loe_serve.lending.review.checks import check
from loe_serve.train.additive.prebins import roundest
from tests import scorecards


def book(log_odds, rows=6000, seed=0):
    """Normal features a to d, a category, and outcomes drawn from the given log-odds of bad."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcd"))
    X["region"] = rng.choice(["east", "north", "south", "west"], rows)
    return X, (rng.random(rows) < expit(log_odds(X))).to_numpy(int)


def fit(X, y, weights=None, **parameters):
    return ScoreLoEClassifier(**{"random_state": 0} | parameters).fit(X, y, weights)


def characteristics(estimator, card=0):
    return {own.feature: own for own in estimator.model_.scorecard.cards[card].characteristics}


def steps(characteristic):
    """The sign of the change in points from each range to the next."""
    points = [one.points for one in characteristic.bins if one.clause.range]
    return np.sign(np.diff(points)).tolist()


def turns(characteristic):
    return sum(first != second for first, second in pairwise(steps(characteristic)))


def interacting(X):
    return np.where(X["a"] > 0.5, 1.5 * X["b"], -X["b"]) + X["c"] - 1


@pytest.mark.parametrize("name", ["heloc", "german", "hmeq"])
def test_a_card_from_real_data_keeps_its_limits_and_reads_well(name, data_folder, monkeypatch):
    monkeypatch.setenv("LOE_DATA", str(data_folder))
    X, X_test, y, y_test = protocol.split(*protocol.read(name), 0, name)
    estimator = fit(X, y, special_values=protocol.special_values(name), max_features=9, max_bins=35)
    assert len(estimator.model_.required) <= 9
    for card in estimator.model_.scorecard.cards:
        assert sum(len(own.bins) for own in card.characteristics) <= 35
        for own in card.characteristics:
            assert turns(own) <= 1
            assert 0 not in steps(own)
            smallest = min(one.counts.total_rows for one in own.bins)
            assert smallest >= max(20, 0.01 * card.counts.total_rows)
    assert protocol.auc(estimator, X_test, y_test) > 0.75


def test_the_card_recovers_the_true_risk():
    def truth(X):
        return X["a"] - 0.7 * (X["b"] > 1) + 0.8 * (X["region"] == "west") - 2

    estimator, (X, y) = fit(*book(truth)), book(truth, seed=1)
    risk = estimator.predict_proba(X)[:, 1]
    assert len(estimator.model_.scorecard.cards) == 1
    assert np.abs(risk - expit(truth(X))).mean() < 0.02
    assert roc_auc_score(y, risk) > roc_auc_score(y, truth(X)) - 0.01


def test_a_turn_is_kept_only_where_the_risk_turns():
    found = characteristics(fit(*book(lambda X: 0.6 * X["a"] ** 2 + X["b"] - 2)))
    assert (turns(found["a"]), turns(found["b"])) == (1, 0)


def test_points_do_not_run_against_the_bad_rates_beside_them():
    X, y = book(lambda X: 2 * X["a"] - 0.7 * (X["a"] + 0.5 * X["b"]) - 1)
    X["b"] = X["a"] + 0.5 * X["b"]  # riskier on its own, but safer at the same a
    found = characteristics(fit(X, y))
    assert "b" not in found or set(steps(found["b"])) == {-1}


def test_a_declared_direction_holds_against_the_data_and_across_cards():
    X, y = book(lambda X: interacting(X) + 0.6 * X["d"] ** 2)
    estimator = fit(X, y, monotone={"a": 1, "d": 1})
    assert set(steps(characteristics(estimator)["d"])) == {-1}
    assert not [found for found in check(estimator.model_) if found.kind == "direction"]


def test_missing_and_special_codes_earn_points_of_their_own():
    X, y = book(lambda X: X["a"] + 2 * (X["b"] > 1) - 2 * (X["b"] < -1) - 1)
    X["a"] = X["a"].mask(X["b"] > 1).mask(X["b"] < -1, -9)
    estimator = fit(X.drop(columns="b"), y, special_values=[-9], max_experts=1)
    rows = X.drop(columns="b").iloc[[0] * 3].assign(a=[np.nan, 0, -9])
    missing, ordinary, special = estimator.predict_score(rows)
    assert missing + 30 < ordinary < special - 30


def test_routing_finds_where_the_risk_works_differently():
    routed, single = fit(*book(interacting)), fit(*book(interacting), max_experts=1)
    first, *_, last = routed.model_.scorecard.cards
    assert (first.clauses[0].feature, last.clauses) == ("a", ())
    assert first.clauses[0].thresholds == [pytest.approx(0.5, abs=0.1)]
    X, y = book(interacting, seed=1)
    assert routed.score(X, y) > single.score(X, y) + 0.03


def test_routing_keeps_off_barred_features_and_counts_toward_the_limit():
    barred = fit(*book(interacting), no_routing=["a"]).model_
    assert "a" not in barred.predictor.routing_features
    assert len(fit(*book(interacting), max_features=2).model_.required) == 2


def test_named_segments_become_the_cards(routed_scorecard_model):
    cards = routed_scorecard_model.scorecard.cards
    assert [card.name for card in cards] == ["stretched renters", "other renters", ""]
    assert [len(card.clauses) for card in cards] == [2, 1, 0]


def test_a_forced_feature_and_fixed_cuts_are_kept():
    X, y = book(lambda X: X["a"] + X["b"])
    found = characteristics(fit(X, y, force=["d"], cuts={"c": [-0.25, 3.5]}, max_features=3))
    assert {"c", "d"} < found.keys()
    assert [one.clause.range.at_most for one in found["c"].bins] == [-0.25, 3.5, None]


def test_sample_weights_move_the_pd_and_class_weights_only_the_label():
    X, y = book(lambda X: X["a"] - 2)
    plain, balanced = fit(X, y), fit(X, y, class_weight="balanced")
    assert np.array_equal(plain.predict_proba(X), balanced.predict_proba(X))
    assert balanced.predict(X).mean() > 3 * plain.predict(X).mean()
    weights = np.where(y, 1.0, 4.0)
    risk = fit(X, y, weights).predict_proba(X)[:, 1]
    assert np.average(risk, weights=weights) == pytest.approx(np.average(y, weights=weights), 0.02)
    assert (
        fit(X, y, np.full(len(y), 1e6)).predict_score(X).tolist() == plain.predict_score(X).tolist()
    )


def test_the_bad_label_sets_the_direction_of_the_score():
    X, y = book(lambda X: X["a"], rows=500)
    for labels, given_label in (((0, 1), None), (("repaid", "default"), None), (("b", "a"), "a")):
        scores = fit(X, np.array(labels)[y], bad_label=given_label).predict_score(X)
        assert scores[y == 1].mean() < scores[y == 0].mean()


def test_the_same_data_and_seed_give_the_same_file(tmp_path):
    X, y = book(interacting, rows=3000)
    X.assign(y=y).to_pickle(tmp_path / "book.pickle")
    script = (
        "import sys, pandas, loe_serve; X = pandas.read_pickle(sys.argv[1]); y = X.pop('y');"
        "print(loe_serve.ScoreLoEClassifier(random_state=0).fit(X, y.to_numpy()).model_.digest)"
    )
    elsewhere = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "book.pickle"],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONHASHSEED": "7"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert elsewhere.stdout.strip() == fit(X, y).model_.digest
    assert fit(X[X.columns[::-1]], y).model_.scorecard == fit(X, y).model_.scorecard


@pytest.mark.parametrize(
    "column",
    [0.0, np.nan, "only", [1e308, -1e308], [5e-324, 0.0, np.nan], [f"id{n}" for n in range(300)]],
)
def test_an_awkward_column_does_no_harm(column):
    X, y = book(lambda X: 2 * X["a"], rows=600)
    X["awkward"] = np.resize(np.array(column), len(X))
    assert fit(X, y).score(X, y) > 0.72
    assert fit(X[["awkward"]], y, force=["awkward"]).model_.to_bytes()


def test_a_feature_that_parts_the_classes_gives_finite_points():
    X, y = book(lambda X: 1e3 * np.sign(X["region"].eq("west") - 0.5), rows=2000)
    assert fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"force": ["e"]}, "force names 'e'"),
        ({"cuts": {"region": [1]}}, "takes no cuts"),
        ({"force": ["a", "b"], "max_features": 1}, "need 2 features"),
        ({"cuts": {"a": [-1, 0, 1]}, "max_bins": 3}, "need 4 bins"),
        ({"segments": [{"name": "x", "when": [{"feature": "a", "above": 99}]}]}, "good and bad"),
        (
            {"segments": [{"name": "x", "when": [{"feature": "region", "one_of": ["West"]}]}]},
            "never has",
        ),
        ({"bad_label": 2}, "the bad label is '2'"),
        (
            {"policy": {"bad_label": 1, "approve_from_score": 500, "decline_up_to_score": 600}},
            "cross",
        ),
    ],
)
def test_settings_that_cannot_be_met_are_refused(parameters, message):
    with pytest.raises(DataError, match=message):
        fit(*book(lambda X: X["a"], rows=300), **parameters)


def test_a_rule_set_refuses_a_scorecards_policy(loan_book):
    with pytest.raises(DataError, match="grades is for a scorecard"):
        RuleLoEClassifier(policy=scorecards.POLICY).fit(
            loan_book.iloc[:, :-1], loan_book["outcome"]
        )


@given(st.floats(-1e300, 1e300), st.floats(-1e300, 1e300))
def test_a_round_threshold_lies_in_its_window(one, other):
    low, high = sorted((one, other))
    assert low == high or low <= roundest(low, high) < high


def test_a_threshold_is_the_roundest_in_its_window():
    windows = [(-3, 8), (1712, 2250), (31.2, 36.9), (59, 60), (0.0312, 0.0347)]
    assert [roundest(*window) for window in windows] == [0, 2000, 35, 59, 0.033]
