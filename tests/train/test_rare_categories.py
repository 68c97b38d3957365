"""No kind of model learns from the luck of rare categories."""

import numpy as np
import pandas as pd
import pytest

from loe_serve import (
    LoEClassifier,
    LoERegressor,
    RuleLoEClassifier,
    RuleLoERegressor,
    ScoreLoEClassifier,
    load,
)

pytestmark = pytest.mark.filterwarnings("ignore:the rule set is unstable")

KINDS = {
    "rules": lambda **own: RuleLoEClassifier(max_rules=5, **own),
    "unrefined rules": lambda **own: RuleLoEClassifier(refine=False, **own),
    "regression rules": lambda **own: RuleLoERegressor(max_rules=4, **own),
    "scorecard": lambda **own: ScoreLoEClassifier(max_experts=1, bad_label=1, **own),
    "tree league": lambda **own: LoEClassifier(n_rounds=2, **own),
    "linear league": lambda **own: LoEClassifier(n_rounds=2, expert="linear", **own),
    "regression league": lambda **own: LoERegressor(n_rounds=2, metric="mahalanobis", **own),
}


def book(seed, *, zip_codes=120, skew=0.0, effect=0.0, city_share=0.0):
    """Loans with zip codes, of which every other one has an `effect`. The city is risky."""
    rng, rows = np.random.default_rng(seed), 600
    shares = np.arange(1.0, zip_codes + 1) ** -skew
    codes, rate = rng.choice(zip_codes, rows, p=shares / shares.sum()), rng.uniform(5, 25, rows)
    in_city = rng.random(rows) < city_share
    log_odds = (rate - 17) / 4 + effect * (codes % 2 - 0.5) + 3 * in_city
    names = np.where(in_city, "city", np.char.add("z", codes.astype(str)))
    X = pd.DataFrame({"rate": rate.round(1), "zip_code": names})
    return X, (rng.logistic(size=rows) < log_odds).astype(int)


def used(estimator):
    return {feature.name for feature in estimator.model_.used}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("seed", "skew"), [(0, 0.0), (1, 1.0)])
def test_noise_zip_codes_are_not_used(kind, seed, skew):
    assert used(KINDS[kind](random_state=seed).fit(*book(seed, skew=skew))) == {"rate"}


@pytest.mark.parametrize("kind", KINDS)
def test_rare_codes_get_one_answer_beside_a_category_that_matters(kind, tmp_path):
    X, y = book(2, city_share=0.3)
    fitted = KINDS[kind](random_state=0).fit(X, y)
    assert "zip_code" in used(fitted)
    fitted.save(tmp_path / "m.loe")
    assert (load(tmp_path / "m.loe").predict(X) == fitted.predict(X)).all()
    answer = getattr(fitted, "predict_proba", fitted.predict)
    for rate in (7, 15, 23):
        answers = answer(X[X["zip_code"] != "city"].assign(rate=rate))
        assert (answers == answers[0]).all()


@pytest.mark.parametrize("kind", ["rules", "scorecard", "tree league"])
def test_rare_categories_that_do_differ_are_used(kind):
    assert "zip_code" in used(KINDS[kind](random_state=0).fit(*book(3, zip_codes=32, effect=6)))


@pytest.mark.parametrize("kind", KINDS)
def test_a_table_of_only_noise_gives_everyone_one_answer(kind):
    X, y = book(4)
    fitted = KINDS[kind](random_state=0).fit(X[["zip_code"]], y)
    assert len(set(fitted.predict(X[["zip_code"]]))) == 1


def test_a_forced_column_of_noise_is_on_the_card_as_one_bin():
    (card,) = KINDS["scorecard"](force=["zip_code"]).fit(*book(5)).model_.scorecard.cards
    assert [len(own.bins) for own in card.characteristics if own.feature == "zip_code"] == [1]
