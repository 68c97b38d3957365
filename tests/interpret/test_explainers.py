"""Compares each explainer with an answer known in closed form, or with a reference library."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin

from loe_serve.interpret import interpret


class Formula(RegressorMixin, BaseEstimator):
    def __init__(self, function):
        self.function = function

    def fit(self, X, y=None):
        self.feature_names_in_ = X.columns.to_numpy(object)
        return self

    def predict(self, X):
        return np.asarray(self.function(X))


def scores(function, X, explainer, **settings):
    found = interpret(Formula(function).fit(X), X, function(X), explainers=[explainer], **settings)
    return np.array(list(found.scores[explainer].values()))


def linear(X):
    return 3 * X.a - 2 * X.b + X.c


@pytest.fixture(scope="module")
def uniform():
    return pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (2000, 4)), columns=list("abcd"))


SPREADS = np.array([3, 2, 1, 0]) / np.sqrt(14)


@pytest.mark.parametrize(
    ("explainer", "expected"),
    [
        ("pdp", SPREADS),
        ("ale", SPREADS),
        ("gam", SPREADS),
        ("surrogate", SPREADS**2),
        ("permutation", 2 * SPREADS**2),
        ("interaction", 0 * SPREADS),
    ],
)
def test_a_linear_function(uniform, explainer, expected):
    assert scores(linear, uniform, explainer, n_runs=3) == pytest.approx(expected, abs=0.05)


def test_friedmans_h_of_a_product(uniform):
    # The product has variance 1 and c has variance 1/3, so H squared is 1 / (4/3) = 3/4.
    found = scores(lambda X: 3 * X.a * X.b + X.c, uniform, "interaction", n_runs=5)
    assert found == pytest.approx([0.75**0.5, 0.75**0.5, 0, 0], abs=0.06)


def test_ale_stays_where_the_data_is_and_partial_dependence_does_not(uniform):
    twins = uniform.assign(b=uniform.a + uniform.b / 100)

    def function(X):
        return X.c + 10 * ((X.a - X.b) > 0.5)

    assert scores(function, twins, "ale") == pytest.approx([0, 0, 1, 0], abs=0.01)
    assert scores(function, twins, "pdp")[0] > 1


@pytest.mark.parametrize("explainer", ["pdp", "ale", "gam"])
def test_codes_blanks_and_categories_are_levels_of_their_own(uniform, explainer):
    X = pd.DataFrame(
        {
            # The code lies among the quantities, and is too rare to fill a bin.
            "coded": uniform.a.mask(uniform.index % 50 == 0, 0.25).mask(uniform.index % 50 == 1),
            "kind": pd.cut(uniform.b, 3, labels=["x", "y", "z"]),
        }
    )

    def terms(X):
        return 5.0 * (X.coded == 0.25) - 3.0 * X.coded.isna(), 1.0 * (X.kind == "y")

    found = scores(lambda X: sum(terms(X)), X, explainer, special_values={"coded": [0.25]})
    assert found == pytest.approx(np.std(terms(X), axis=1) / np.std(sum(terms(X))), rel=0.03)


def test_shapley_values_of_a_linear_function(uniform):
    pytest.importorskip("shap")
    X = uniform[:40]
    exact = np.abs([3, 2, 1, 0] * (X.iloc[7] - X.mean())) / np.std(linear(X))
    assert scores(linear, X, "shap", row=7) == pytest.approx(exact.to_numpy(), abs=1e-8)


def test_lime_matches_the_lime_package(uniform):
    reference = pytest.importorskip("lime.lime_tabular")

    def function(X):
        return linear(X) + 2 * X.a * X.d

    explanation = reference.LimeTabularExplainer(
        uniform.to_numpy(), mode="regression", random_state=0
    ).explain_instance(
        uniform.iloc[3].to_numpy(),
        lambda rows: function(pd.DataFrame(rows, columns=uniform.columns)).to_numpy(),
        num_samples=20_000,
    )
    slopes = np.abs([slope for _, slope in sorted(explanation.local_exp[1])])
    expected = slopes / np.std(function(uniform))
    assert scores(function, uniform, "lime", row=3, n_runs=4) == pytest.approx(expected, abs=0.05)


def test_weights_decide_which_rows_count(uniform):
    def function(X):
        return X.b.where(X.a > 0, X.c)

    found = scores(function, uniform, "pdp", sample_weight=uniform.a > 0)
    assert found == pytest.approx([0, 1, 0, 0], abs=0.05)
