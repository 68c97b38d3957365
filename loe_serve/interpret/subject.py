"""A model and its table, as every explainer sees them.

Explainers make up rows by mixing real ones. They write such a row as *donors*: for each variable,
the number of the table's row that gives the value. So a model only meets values that the table
holds, in their own type, and nothing is ever averaged with a category or a special code.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from loe_serve.model.columns import Column
from loe_serve.model.values import Flags, Floats, Indices

QUANTITY = -1
# Rarer levels share one number, which bounds the work on a column such as a postcode.
_MAX_LEVELS = 30


@dataclass(frozen=True)
class Variable:
    """A column. Each row holds a quantity, or a level: a category, a special code or a blank."""

    name: str
    quantities: Floats
    levels: Indices

    @classmethod
    def of_numbers(cls, name: str, values: Floats, codes: Sequence[float]) -> "Variable":
        listed = ~np.isfinite(values) | np.isin(values, codes)
        levels = np.full(len(values), QUANTITY)
        levels[listed] = _by_frequency(values[listed])
        return cls(name, np.where(listed, np.nan, values), levels)

    @classmethod
    def of_categories(cls, name: str, values: Column) -> "Variable":
        return cls(name, np.full(len(values), np.nan), _by_frequency(values))

    @property
    def varies(self) -> bool:
        if (self.levels == QUANTITY).all():
            return bool(np.ptp(self.quantities))
        return bool(np.ptp(self.levels))

    def is_quantity(self, rows: Indices) -> Flags:
        return np.asarray(self.levels[rows] == QUANTITY)

    def in_order(self, rows: Indices) -> Indices:
        """Those of the rows that hold a quantity, from the least up."""
        rows = rows[self.is_quantity(rows)]
        return rows[np.argsort(self.quantities[rows], kind="stable")]

    def bins(self, rows: Indices, count: int, reference: Indices) -> Indices:
        """Each row's bin: one of `count` quantile bins of the reference rows, or its level's."""
        known = self.quantities[self.in_order(reference)]
        edges = np.quantile(known, np.arange(1, count) / count) if len(known) else known
        ordinary = np.searchsorted(edges, self.quantities[rows])
        return np.where(self.is_quantity(rows), ordinary, count + self.levels[rows])


@dataclass(frozen=True)
class Subject:
    """`names` are all the features, and `variables` those that can move an answer in this table.

    `predict` takes donors (rows, variables), and gives class probabilities or a regression's
    outputs in standard deviations. `outcomes` holds the true answers in the same form.
    """

    names: Sequence[str]
    variables: Sequence[Variable]
    predict: Callable[[Indices], Floats]
    classifies: bool
    weights: Floats
    outcomes: Floats | None
    league_importance: Mapping[str, float]

    def draw(self, count: int, rng: np.random.Generator) -> Indices:
        """Up to `count` rows that stand for the table, so that no explainer needs the weights."""
        rows = len(self.weights)
        if np.ptp(self.weights):
            return rng.choice(rows, count, p=self.weights / self.weights.sum())
        return rng.choice(rows, min(count, rows), replace=False)

    def donors(self, rows: Indices) -> Indices:
        """The rows as they stand in the table."""
        return np.repeat(rows[:, None], len(self.variables), axis=1)

    def answers(self, rows: Indices) -> Floats:
        return self.predict(self.donors(rows))

    def answers_with(self, rows: Indices, position: int, givers: Indices) -> Floats:
        """The answers when each row takes one variable's value from its giver."""
        donors = self.donors(rows)
        donors[:, position] = givers
        return self.predict(donors)


def spread(effects: Floats) -> float:
    """The standard deviation of effects (rows, outputs), with the outputs' variances averaged."""
    return float(np.sqrt(effects.var(axis=0).mean()))


def _by_frequency(values: Column) -> Indices:
    codes = pd.factorize(values, use_na_sentinel=False)[0]
    places = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
    return np.asarray(np.minimum(places[codes], _MAX_LEVELS))
