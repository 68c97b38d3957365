"""The distribution of one number feature, and the outcomes on each side of any threshold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from loe_serve.evaluation.scored import bad_class_of
from loe_serve.model.sample import Sample
from loe_serve.model.values import Flags

_TAIL = 0.01
"""The share of the rows at each end that a grid may leave out, so that outliers do not widen it."""
_FARTHEST = 1e300
"""A grid reaches no farther from 0 than this, so that computing with its ends cannot overflow."""


@dataclass(frozen=True)
class Slice:
    """The rows whose value lies in some range."""

    rows: int
    observed: float | None
    """Their weighted bad rate, or the mean of a regression's first target.

    It is None without rows, and for a model with many classes and no bad label.
    """


class Histogram:
    """Counts the ordinary values of a number feature in any range.

    `among` chooses the rows to count. Missing values and special codes are in no range.
    """

    def __init__(self, sample: Sample, feature: str, among: Flags | None = None) -> None:
        column = sample.columns[feature]
        chosen = np.ones(len(sample), dtype=bool) if among is None else among
        rows = np.flatnonzero(chosen & sample.columns.features[feature].ordinary(column))
        rows = rows[np.argsort(column[rows])]
        self.rows_without_number = int(chosen.sum()) - len(rows)
        self._values, weights = column[rows], sample.weights[rows]
        self.is_whole = bool(len(rows) and (self._values == np.floor(self._values)).all())
        bad_class = bad_class_of(sample.target)
        self._has_outcome = bad_class is not None or not sample.target.classes
        outcomes = sample.y[rows] == bad_class if sample.target.classes else sample.y[rows, 0]
        self._weight_before = np.r_[0.0, np.cumsum(weights)]
        self._outcome_before = np.r_[0.0, np.cumsum(weights * outcomes)]

    def between(self, low: float = -math.inf, high: float = math.inf) -> Slice:
        """The rows with `low < value <= high`."""
        start, end = self._values.searchsorted((low, high), side="right").tolist()
        weight = self._weight_before[end] - self._weight_before[start]
        total = self._outcome_before[end] - self._outcome_before[start]
        observed = float(total / weight) if self._has_outcome and weight > 0 else None
        return Slice(end - start, observed)

    def span(self, including: Sequence[float]) -> tuple[float, float]:
        """A range that holds nearly all of the values, and each of one or more given numbers."""
        tail = int(_TAIL * len(self._values))
        ends = [*including, *(self._values[[tail, -tail - 1]] if len(self._values) else ())]
        low, high = np.clip([min(ends), max(ends)], -_FARTHEST, _FARTHEST).tolist()
        margin = max(1.0, abs(low) / 10) if math.isclose(low, high, abs_tol=1 / _FARTHEST) else 0.0
        return low - margin, high + margin


def round_step(at_least: float) -> Decimal:
    """The smallest of 1, 2 or 5 times a power of ten that reaches a positive number."""
    power = Decimal(10) ** math.floor(math.log10(at_least))
    return next(power * factor for factor in (1, 2, 5, 10) if float(power * factor) >= at_least)


def multiples(step: Decimal, low: float, high: float) -> list[float]:
    """The multiples of a step, from the last below `low` to the first that reaches `high`."""
    first, last = (math.ceil(Decimal(repr(end)) / step) for end in (low, high))
    return [float(number * step) for number in range(first - 1, last + 1)]
