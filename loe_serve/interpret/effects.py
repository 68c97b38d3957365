"""Explainers that change one variable at a time, and measure how the answers change.

In the formulas, f is the model, x_j is the variable that is scored, and x_-j is all the others.
Means and standard deviations (sd) are taken over rows drawn from the table.
"""

from typing import Any

import numpy as np
import pandas as pd
from sklearn import inspection
from sklearn.base import BaseEstimator, RegressorMixin

from loe_serve.interpret.explained import ExplainedModel, Variable, spread
from loe_serve.model.values import Floats, Indices

_ROWS = 2000
_DEPENDENCE_ROWS = 300
# Friedman's H predicts every pair of rows for each variable, so it draws few rows.
_INTERACTION_ROWS = 100
_GRID_POINTS = 16
_SHUFFLES = 3


class _DonorRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Wraps the model as the regressor that `sklearn.inspection` needs. Its X holds donors."""

    def __init__(self, explained: ExplainedModel) -> None:
        self.explained = explained

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: Any, y: Any) -> "_DonorRegressor":
        """Do nothing. scikit-learn accepts only an estimator that has this method."""
        return self

    def predict(self, X: Floats) -> Floats:
        return self.explained.predict(X.astype(np.intp))


def permutation(explained: ExplainedModel, rng: np.random.Generator) -> Floats:
    """Score each variable by how much the squared error rises when its values are shuffled.

    For a classifier the error is the Brier score, averaged over the classes::

        score_j = mean((f(shuffled x_j, x_-j) - y)^2) - mean((f(x) - y)^2)
    """
    assert explained.outcomes is not None
    rows = explained.draw(_ROWS, rng)
    result = inspection.permutation_importance(
        _DonorRegressor(explained),
        explained.donors(rows),
        explained.outcomes[rows],
        scoring=lambda model, donors, truth: -np.mean((model.predict(donors) - truth) ** 2),
        n_repeats=_SHUFFLES,
        random_state=int(rng.integers(2**32)),
    )
    return np.asarray(result.importances_mean)


def partial_dependence(explained: ExplainedModel, rng: np.random.Generator) -> Floats:
    """Score each variable by the standard deviation of its partial dependence.

    Each value of x_j is first replaced by the middle value of its bin::

        PD_j(v) = mean(f(v, x_-j))
        score_j = sd(PD_j(x_j))
    """
    rows, scores = explained.draw(_ROWS, rng), []
    for position, variable in enumerate(explained.variables):
        grid, points = np.unique(_bin_middles(variable, rows), return_inverse=True)
        donors = explained.donors(rows[:_DEPENDENCE_ROWS]).astype(np.float64)
        # scikit-learn takes a categorical column's distinct values as its grid. So fill the column
        # with the wanted grid, and declare it categorical.
        donors[:, position] = np.resize(grid, len(donors))
        curve = inspection.partial_dependence(
            _DonorRegressor(explained), donors, [position], categorical_features=[position]
        )
        scores.append(spread(curve["average"].T[points]))
    return np.array(scores)


def accumulated_local_effects(explained: ExplainedModel, rng: np.random.Generator) -> Floats:
    """Score each variable by the standard deviation of its accumulated local effect (ALE).

    The variable is cut at its quantiles z_0 < z_1 < ..., and ALE_j is linear between them::

        step_k     = mean of f(z_k, x_-j) - f(z_(k-1), x_-j) over the rows in (z_(k-1), z_k]
        ALE_j(z_k) = step_1 + ... + step_k, shifted so that its mean over the rows is 0
        score_j    = sd(ALE_j(x_j))
    """
    rows, scores = explained.draw(_ROWS, rng), []
    answers = explained.answers(rows)
    for position, variable in enumerate(explained.variables):
        effects, ordinary = np.zeros_like(answers), variable.is_quantity(rows)
        if ordinary.any():
            effects[ordinary] = _centred_ale(explained, position, rows[ordinary])
        if not ordinary.all():
            # Levels have no order to accumulate along. Compare each with the quantities, whose mean
            # effect is zero, or with the most common level if there are no quantities.
            levels, listed = variable.levels[rows], rows[~ordinary]
            donors = rng.choice(rows[levels == levels.min()], len(listed))
            steps = answers[~ordinary] - explained.answers_with(listed, position, donors)
            effects[~ordinary] = pd.DataFrame(steps).groupby(levels[~ordinary]).transform("mean")
        scores.append(spread(effects))
    return np.array(scores)


def interaction(explained: ExplainedModel, rng: np.random.Generator) -> Floats:
    """Score each variable by Friedman's H statistic for its interaction with all the others.

    With PD_j the partial dependence on x_j, and PD_-j that on all the other variables::

        H_j = sd(f(x) - PD_j(x_j) - PD_-j(x_-j)) / sd(f(x))
    """
    rows, scores = explained.draw(_INTERACTION_ROWS, rng), []
    count, answers = len(rows), explained.answers(rows)
    if not np.ptp(answers, axis=0).any():
        return np.zeros(len(explained.variables))
    for position in range(len(explained.variables)):
        crossed = explained.answers_with(np.tile(rows, count), position, np.repeat(rows, count))
        table = crossed.reshape(count, count, -1)
        scores.append(spread(answers - table.mean(axis=1) - table.mean(axis=0)))
    return np.asarray(np.divide(scores, spread(answers)))


def _bin_middles(variable: Variable, rows: Indices) -> Indices:
    """For each row, the row that holds the middle value of its bin."""
    bins, donors = variable.bins(rows, _GRID_POINTS, rows), np.empty_like(rows)
    for number in np.unique(bins):
        members = rows[bins == number]
        donors[bins == number] = members[variable.quantities[members].argsort()[len(members) // 2]]
    return donors


def _centred_ale(explained: ExplainedModel, position: int, rows: Indices) -> Floats | float:
    """The centred ALE at each of the rows, all of which must hold a quantity."""
    variable = explained.variables[position]
    ordered, values = variable.sorted_by_quantity(rows), variable.quantities[rows]
    donors = ordered[np.linspace(0, len(rows) - 1, _GRID_POINTS + 1).astype(np.intp)]
    edges, first = np.unique(variable.quantities[donors], return_index=True)
    if len(edges) == 1:
        return 0.0
    donors, upper = donors[first], np.maximum(np.searchsorted(edges, values), 1)
    steps = explained.answers_with(rows, position, donors[upper])
    steps -= explained.answers_with(rows, position, donors[upper - 1])
    curves = pd.DataFrame(steps).groupby(upper).mean().cumsum().to_numpy()
    effects = np.column_stack([np.interp(values, edges, np.r_[0, curve]) for curve in curves.T])
    return np.asarray(effects - effects.mean(axis=0))
