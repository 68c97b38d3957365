import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loe_serve import DataError, ScoreLoEClassifier
from loe_serve.interpret import EnsembleSelector, interpret
from loe_serve.interpret.scorecard import contributions
from tests import scorecards, strategies
from tests.commands import loe


@pytest.fixture(scope="module")
def applicants(loan_book):
    return loan_book.drop(columns="outcome")


@settings(max_examples=30)
@given(scorecards.seeds, st.lists(strategies.rows, min_size=1, max_size=10))
def test_contributions_add_up_to_the_distance_from_the_mean_score(seed, rows):
    model = scorecards.random_scorecard(seed, with_actions=False)
    training = scorecards.grid_sample(np.random.default_rng(seed)).columns
    mean = model.decide_table(training).scores.mean()
    found = contributions(model.predictor, model.read(rows))
    expected = [model.decide(row).score - mean for row in rows]
    assert sum(found.values()) == pytest.approx(expected, abs=1e-4)


def test_on_one_card_a_contribution_is_the_effect_of_swapping_in_training_values(
    scorecard_model, applicants
):
    found = interpret(scorecard_model, applicants, explainers=["scorecard"], row=7)
    copies = applicants.loc[[7] * len(applicants)].reset_index(drop=True)
    score = scorecard_model.predict_score(copies[:1])[0]
    expected = {
        name: score - scorecard_model.predict_score(copies.assign(**{name: values})).mean()
        for name, values in applicants.items()
    }
    assert found.contributions == pytest.approx(expected, abs=1e-4)
    assert found.ranking == sorted(expected, key=lambda name: (-abs(expected[name]), name))


def test_a_route_is_credited_to_the_clause_that_failed(routed_scorecard_model, applicants):
    model = routed_scorecard_model
    row = applicants.query("housing != 'rent' and debt_ratio > 35").index[0]
    found = interpret(model, applicants, explainers=["scorecard"], row=row).contributions
    card, decision = model.scorecard.cards[-1], model.decide(applicants.loc[row].to_dict())
    on_card = {
        own.feature: own.bins[at].points - own.mean_points
        for own, at in zip(card.characteristics, decision.bins, strict=True)
    }
    scores = model.predict_score(applicants)
    step = scores[applicants["housing"] != "rent"].mean() - scores.mean()
    assert found["housing"] == pytest.approx(on_card.get("housing", 0) + step, abs=1e-4)
    assert found["debt_ratio"] == pytest.approx(on_card.get("debt_ratio", 0))


def test_a_table_is_scored_by_the_weighted_mean_of_its_rows(routed_scorecard_model, applicants):
    def scores(**more):
        found = interpret(routed_scorecard_model, applicants[:2], explainers=["scorecard"], **more)
        return pd.Series(found.scores["scorecard"])

    expected = (3 * scores(row=0) + scores(row=1)) / 4
    assert scores(sample_weight=[3, 1]).to_dict() == pytest.approx(expected.to_dict())


def test_the_estimator_is_explained_exactly_by_default(loan_book):
    X = loan_book[:400][["credit_score"]].assign(chance=np.resize([0, 1], 400))
    estimator = ScoreLoEClassifier(
        max_features=1, max_experts=1, bad_label="default", random_state=0
    )
    selector = EnsembleSelector(estimator, n_features=1).fit(X, loan_book["outcome"][:400])
    found = selector.interpretation_
    assert found.lists["scorecard"][0] == found.ranking[0] == "credit_score"
    assert "league" not in found.skipped
    assert not found.contributions


def test_other_models_refuse_the_exact_explainer(loan_model, applicants):
    with pytest.raises(DataError, match="scorecard needs a model that is a scorecard"):
        interpret(loan_model, applicants, explainers=["scorecard"])


def test_the_command_shows_one_rows_signed_points(routed_scorecard_model, applicants, tmp_path):
    routed_scorecard_model.save(tmp_path / "m.loe")
    scores = routed_scorecard_model.predict_score(applicants)
    applicants.loc[[scores.argmin()]].to_csv(tmp_path / "d.csv", index=False)
    command = ("interpret", tmp_path / "m.loe", tmp_path / "d.csv", "--row", 1)
    found = json.loads(loe(*command, "--json").out)
    gap = scores.mean() - scores.min()
    assert sum(found["contributions"].values()) == pytest.approx(-gap, abs=1e-4)
    assert f"scores {gap:.1f} points below" in loe(*command).out
