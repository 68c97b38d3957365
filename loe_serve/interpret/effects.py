"""Explainers that change one variable at a time, and watch the answers."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn import inspection
from sklearn.base import BaseEstimator, RegressorMixin

from loe_serve.interpret.subject import Subject, Variable, spread
from loe_serve.model.values import Floats, Indices

_ROWS = 2000
_DEPENDENCE_ROWS = 300
# Friedman's H needs this many answers, squared, for each variable.
_INTERACTION_ROWS = 100
_GRID_POINTS = 16
_SHUFFLES = 3


class _DonorRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A subject in the form that `sklearn.inspection` takes. Its X holds donors."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: Any, y: Any) -> "_DonorRegressor":
        """scikit-learn knows an estimator by this method. There is nothing to learn."""
        return self

    def predict(self, X: Floats) -> Floats:
        return self.subject.predict(X.astype(np.intp))


def permutation(subject: Subject, rng: np.random.Generator) -> Floats:
    """The rise in squared error (for classes, the Brier score) when a variable is shuffled."""
    assert subject.outcomes is not None
    rows = subject.draw(_ROWS, rng)
    result = inspection.permutation_importance(
        _DonorRegressor(subject),
        subject.donors(rows),
        subject.outcomes[rows],
        scoring=lambda model, donors, truth: -np.mean((model.predict(donors) - truth) ** 2),
        n_repeats=_SHUFFLES,
        random_state=int(rng.integers(2**32)),
    )
    return np.asarray(result.importances_mean)


def partial_dependence(subject: Subject, rng: np.random.Generator) -> Floats:
    """The standard deviation, over the rows, of each variable's partial dependence."""
    rows, scores = subject.draw(_ROWS, rng), []
    for position, variable in enumerate(subject.variables):
        grid, points = np.unique(_grid_givers(variable, rows), return_inverse=True)
        donors = subject.donors(rows[:_DEPENDENCE_ROWS]).astype(np.float64)
        # The grid of a categorical column is its distinct values, so this sets the grid.
        donors[:, position] = np.resize(grid, len(donors))
        curve = inspection.partial_dependence(
            _DonorRegressor(subject), donors, [position], categorical_features=[position]
        )
        scores.append(spread(curve["average"].T[points]))
    return np.array(scores)


def accumulated_local_effects(subject: Subject, rng: np.random.Generator) -> Floats:
    """The standard deviation, over the rows, of each variable's accumulated local effect."""
    rows, scores = subject.draw(_ROWS, rng), []
    answers = subject.answers(rows)
    for position, variable in enumerate(subject.variables):
        effects, ordinary = np.zeros_like(answers), variable.is_quantity(rows)
        if ordinary.any():
            effects[ordinary] = _accumulated(subject, position, rows[ordinary])
        if not ordinary.all():
            # Levels have no neighbours. Each is set against the quantities, whose mean effect is
            # zero, or against the commonest level where there are none.
            levels, listed = variable.levels[rows], rows[~ordinary]
            givers = rng.choice(rows[levels == levels.min()], len(listed))
            steps = answers[~ordinary] - subject.answers_with(listed, position, givers)
            effects[~ordinary] = pd.DataFrame(steps).groupby(levels[~ordinary]).transform("mean")
        scores.append(spread(effects))
    return np.array(scores)


def interaction(subject: Subject, rng: np.random.Generator) -> Floats:
    """Friedman's H of each variable against all the others."""
    rows, scores = subject.draw(_INTERACTION_ROWS, rng), []
    count, answers = len(rows), subject.answers(rows)
    if not np.ptp(answers, axis=0).any():
        return np.zeros(len(subject.variables))
    for position in range(len(subject.variables)):
        crossed = subject.answers_with(np.tile(rows, count), position, np.repeat(rows, count))
        table = crossed.reshape(count, count, -1)
        scores.append(spread(answers - table.mean(axis=1) - table.mean(axis=0)))
    return np.asarray(np.divide(scores, spread(answers)))


def _grid_givers(variable: Variable, rows: Indices) -> Indices:
    """For each row, the row that stands for its bin: the middle one."""
    bins, givers = variable.bins(rows, _GRID_POINTS, rows), np.empty_like(rows)
    for number in np.unique(bins):
        members = rows[bins == number]
        givers[bins == number] = members[variable.quantities[members].argsort()[len(members) // 2]]
    return givers


def _accumulated(subject: Subject, position: int, rows: Indices) -> Floats | float:
    """The centred effect at each of the rows, which all hold a quantity."""
    variable = subject.variables[position]
    ordered, values = variable.in_order(rows), variable.quantities[rows]
    givers = ordered[np.linspace(0, len(rows) - 1, _GRID_POINTS + 1).astype(np.intp)]
    edges, first = np.unique(variable.quantities[givers], return_index=True)
    if len(edges) == 1:
        return 0.0
    givers, upper = givers[first], np.maximum(np.searchsorted(edges, values), 1)
    steps = subject.answers_with(rows, position, givers[upper])
    steps -= subject.answers_with(rows, position, givers[upper - 1])
    curves = pd.DataFrame(steps).groupby(upper).mean().cumsum().to_numpy()
    effects = np.column_stack([np.interp(values, edges, np.r_[0, curve]) for curve in curves.T])
    return np.asarray(effects - effects.mean(axis=0))
