"""Cuts the values of one feature into cells."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable
from functools import cached_property
from itertools import pairwise

import numpy as np

from loe_serve.model.clauses import Clause, Range
from loe_serve.model.columns import Column
from loe_serve.model.features import Feature
from loe_serve.model.values import Indices, Value

NEW_CATEGORY = ""
"""Stands for every category that the model does not list. No real category is empty text."""

# Within these limits, comparing a whole column with each threshold is quicker than a binary search.
_MOST_COMPARED_THRESHOLDS, _FEWEST_COMPARED_ROWS = 64, 2_000


class Cells:
    """Every possible value of one feature, in numbered cells that do not overlap.

    For a number the cells are the ranges between the thresholds, from lowest to highest, then
    missing, then each special code. For a category they are missing, then each listed category,
    then one cell for all other categories.
    """

    def __init__(self, feature: Feature, thresholds: Iterable[float] = ()) -> None:
        self.feature = feature
        self.thresholds = sorted(set(thresholds))
        edges = (-math.inf, *self.thresholds, math.inf) if feature.is_number else ()
        self.ranges: list[tuple[float, float]] = list(pairwise(edges))
        """The bounds of each range cell, as `low < value <= high`."""
        others = () if feature.is_number else (NEW_CATEGORY,)
        self.listed: dict[Value, int] = {
            value: cell
            for cell, value in enumerate((None, *feature.listed, *others), len(self.ranges))
        }
        """The cell of missing (None), and of each special code or category."""

    @classmethod
    def cut_by(cls, feature: Feature, clauses: Iterable[Clause]) -> "Cells":
        """The fewest ranges in which each clause on the feature holds wholly or not at all."""
        own = [clause for clause in clauses if clause.feature == feature.name]
        return cls(feature, [bound for clause in own for bound in clause.thresholds])

    def __len__(self) -> int:
        return len(self.ranges) + len(self.listed)

    def index(self, value: Value) -> int:
        """The cell that holds one value."""
        if value in self.listed:
            return self.listed[value]
        if isinstance(value, float):
            return bisect_left(self.thresholds, value)
        return self.listed[NEW_CATEGORY]

    def indices(self, column: Column) -> Indices:
        """The cell of each value in a column of `Columns`."""
        if not self.feature.is_number:
            # Negative codes count from the end: -2 is a new category, and -1 is missing.
            in_code_order = (*self.feature.categories, NEW_CATEGORY, None)
            return np.array([self.listed[value] for value in in_code_order]).take(column)
        cells = _thresholds_below(self.thresholds, column)
        for value, cell in self.listed.items():
            cells[np.isnan(column) if value is None else column == value] = cell
        return cells

    def holding(self, clause: Clause) -> list[int]:
        """The cells in which a clause holds. Its thresholds must be among those of the cells."""
        inside: list[int] = []
        if (span := clause.range) and self.ranges:
            tops = (*self.thresholds, math.inf)
            inside += range(bisect_right(tops, span.low), bisect_right(tops, span.high))
        return inside + [c for value, c in self.listed.items() if clause.holds(self.feature, value)]

    def clause(self, cells: Collection[int]) -> Clause:
        """The clause that holds in these cells. The range cells among them must be neighbours."""
        inside = [self.ranges[cell] for cell in sorted(cells) if cell < len(self.ranges)]
        values = [value for value, cell in self.listed.items() if cell in cells]
        return Clause(
            self.feature.name,
            Range.between(inside[0][0], inside[-1][1]) if inside else None,
            tuple(value for value in values if isinstance(value, float)),
            tuple(value for value in values if isinstance(value, str) and value != NEW_CATEGORY),
            None in values,
        )

    @cached_property
    def training_rows(self) -> list[int]:
        """The training rows in each cell, from the feature's profile.

        A range's count is exact if the profile has a mark at, or just below, each of its bounds.
        """
        seen = self.feature.profile
        running = (0, *seen.rows_at_most)
        in_ranges = [
            running[bisect_right(seen.marks, high)] - running[bisect_right(seen.marks, low)]
            for low, high in self.ranges
        ]
        others = [] if self.feature.is_number else [0]
        return [*in_ranges, seen.missing_rows, *seen.listed_rows, *others]


def _thresholds_below(thresholds: list[float], column: Column) -> Indices:
    """For each number, how many of the sorted thresholds are below it."""
    if len(thresholds) > _MOST_COMPARED_THRESHOLDS or len(column) < _FEWEST_COMPARED_ROWS:
        return np.searchsorted(thresholds, column)
    counts = np.zeros(len(column), np.uint8)
    for threshold in thresholds:
        counts += (column > np.float64(threshold)).view(np.uint8)
    return counts.astype(np.intp)
