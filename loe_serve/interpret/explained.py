"""The model that is being explained and its table, in the form that every explainer works with.

Explainers make up new rows by mixing the values of real ones. A made-up row is written as
*donors*: for each variable, the position of the table's row that supplies the value. So the model
only meets values that the table holds, in their own type, and no explainer can average a category
or a special code.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from loe_serve.model.columns import Column
from loe_serve.model.values import Flags, Floats, Indices

QUANTITY = -1
"""The level of a row that holds an ordinary number."""

# All rarer values are merged into one level, to limit the work on a column such as a postcode.
_MAX_LEVELS = 30


@dataclass(frozen=True)
class Variable:
    """One column of the table.

    Each row holds either a *quantity*, which is an ordinary number, or a *level*, which is a
    category, a special code or a missing value.
    """

    name: str
    quantities: Floats
    """Each row's ordinary number, or NaN if it holds a level."""
    levels: Indices
    """Each row's level, where 0 is the most common, or QUANTITY if it holds a quantity."""

    @classmethod
    def of_numbers(cls, name: str, values: Floats, codes: Sequence[float]) -> "Variable":
        """A numeric column. Missing values, infinities and the special `codes` become levels."""
        listed = ~np.isfinite(values) | np.isin(values, codes)
        levels = np.full(len(values), QUANTITY)
        levels[listed] = _by_frequency(values[listed])
        return cls(name, np.where(listed, np.nan, values), levels)

    @classmethod
    def of_categories(cls, name: str, values: Column) -> "Variable":
        """A categorical column, in which every value is a level."""
        return cls(name, np.full(len(values), np.nan), _by_frequency(values))

    @property
    def varies(self) -> bool:
        """Whether the column holds more than one distinct value."""
        if (self.levels == QUANTITY).all():
            return bool(np.ptp(self.quantities))
        return bool(np.ptp(self.levels))

    def is_quantity(self, rows: Indices) -> Flags:
        """Whether each of the rows holds an ordinary number."""
        return np.asarray(self.levels[rows] == QUANTITY)

    def sorted_by_quantity(self, rows: Indices) -> Indices:
        """The rows that hold a quantity, from the smallest quantity to the largest."""
        rows = rows[self.is_quantity(rows)]
        return rows[np.argsort(self.quantities[rows], kind="stable")]

    def bins(self, rows: Indices, count: int, reference: Indices) -> Indices:
        """The bin of each row.

        Quantities fall in `count` bins, cut at the quantiles of the `reference` rows. Each level
        has a bin of its own after those.
        """
        known = self.quantities[self.sorted_by_quantity(reference)]
        edges = np.quantile(known, np.arange(1, count) / count) if len(known) else known
        ordinary = np.searchsorted(edges, self.quantities[rows])
        return np.where(self.is_quantity(rows), ordinary, count + self.levels[rows])


@dataclass(frozen=True)
class ExplainedModel:
    """A model, together with the table on which it is explained."""

    names: Sequence[str]
    """Every feature of the model."""
    variables: Sequence[Variable]
    """The features that the model reads and that vary in this table."""
    predict: Callable[[Indices], Floats]
    """Maps donors to class probabilities, or to a regression's outputs in standard deviations."""
    classifies: bool
    weights: Floats
    outcomes: Floats | None
    """The true outcomes, if they were given, in the same form as the answers of `predict`."""
    league_importance: Mapping[str, float]
    """The importances stored with the model's league. It is empty if there is no league."""
    contributions: Callable[[Indices], Mapping[str, Floats]] | None = None
    """For a scorecard: maps rows of the table to each feature's points above or below average."""

    def draw(self, count: int, rng: np.random.Generator) -> Indices:
        """Draw up to `count` rows at random.

        If the weights differ, exactly `count` rows are drawn, with replacement and in proportion
        to their weights. The explainers can therefore ignore weights.
        """
        rows = len(self.weights)
        if np.ptp(self.weights):
            return rng.choice(rows, count, p=self.weights / self.weights.sum())
        return rng.choice(rows, min(count, rows), replace=False)

    def donors(self, rows: Indices) -> Indices:
        """The donors that reproduce these rows unchanged, of shape (rows, variables)."""
        return np.repeat(rows[:, None], len(self.variables), axis=1)

    def answers(self, rows: Indices) -> Floats:
        """The model's answers for these rows of the table."""
        return self.predict(self.donors(rows))

    def answers_with(self, rows: Indices, position: int, donors: Indices) -> Floats:
        """The answers when each row takes the variable at `position` from its row in `donors`."""
        mixed = self.donors(rows)
        mixed[:, position] = donors
        return self.predict(mixed)


def spread(effects: Floats) -> float:
    """The standard deviation of effects (rows, outputs): the root of the outputs' mean variance."""
    return float(np.sqrt(effects.var(axis=0).mean()))


def _by_frequency(values: Column) -> Indices:
    """Number the distinct values from 0, the most common first."""
    codes = pd.factorize(values, use_na_sentinel=False)[0]
    places = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
    return np.asarray(np.minimum(places[codes], _MAX_LEVELS))
