"""Cuts each feature into the few cells that the search builds its clauses from."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from loe_serve.model.cells import Cells
from loe_serve.model.clauses import Clause, Range
from loe_serve.model.columns import Column
from loe_serve.model.features import Feature
from loe_serve.model.values import Floats, Value
from loe_serve.train.thresholds import runs_of, shortest_threshold

_QUANTILES = np.r_[0.001, 0.003, np.linspace(0, 1, 65)[1:-1], 0.997, 0.999]
# The next three limits keep a feature under 256 cells, so that a cell's number fits in one byte.
_MAX_EXTRA_THRESHOLDS = 100
_MAX_COMMON_VALUES = 20
_MAX_RUNS = 200
# A clause stores its listed cells as the bits of one signed 64-bit integer.
_MAX_LISTED_CELLS = 62

PackedClause = tuple[int, int, int]
"""(low, high, listed): the bins from `low` up to but not including `high`, and a bit for each
listed cell in which the clause holds."""


class FeatureGrid:
    """The `Cells` of one feature, reduced to those that hold training rows and numbered again.

    The first `bin_count` cells are the bins, from lowest to highest. The listed cells follow:
    missing, and then special codes or categories from commonest to rarest. If there are too many,
    the rarest values share the last cell.

    Numbers are cut near their quantiles, and also at `extra_thresholds`. Categories with a declared
    order are bins, so that clauses take runs of them.
    """

    def __init__(
        self, feature: Feature, column: Column, extra_thresholds: Collection[float]
    ) -> None:
        self.feature = feature
        self.listed_cells = _listed_cells(feature)
        """The values in each listed cell."""
        # For each edge between two bins, the nearest training value below it and above it.
        self._below, self._above = np.empty(0), np.empty(0)
        self._runs = runs_of([c for c in feature.order if c in feature.seen_listed], _MAX_RUNS)
        """The categories in each bin, if they have an order."""
        self.bin_count = len(self._runs)
        if feature.profile.marks:
            ordered = np.sort(column[feature.ordinary(column)])
            extra = sorted(extra_thresholds)[:_MAX_EXTRA_THRESHOLDS]
            wanted = np.r_[_round_quantiles(ordered), extra]
            cuts = np.unique(np.searchsorted(ordered, wanted, side="right"))
            cuts = cuts[(cuts > 0) & (cuts < len(ordered))]
            self._below, self._above = ordered[cuts - 1], ordered[cuts]
            self.bin_count = len(cuts) + 1
        self._cells = Cells(feature, self._below.tolist())

    def __len__(self) -> int:
        return self.bin_count + len(self.listed_cells)

    @property
    def extra_values(self) -> int:
        """How many values beyond one share the last listed cell."""
        return len(self.listed_cells[-1]) - 1 if self.listed_cells else 0

    def indices(self, column: Column) -> NDArray[np.uint8]:
        """The cell of each value in a training column."""
        renumbered = np.zeros(len(self._cells), dtype=np.uint8)
        renumbered[: self.bin_count] = range(self.bin_count)
        listed: Iterable[tuple[int, Sequence[Value]]] = enumerate(self.listed_cells, self.bin_count)
        for cell, values in chain(enumerate(self._runs), listed):
            renumbered[[self._cells.index(value) for value in values]] = cell
        return renumbered.take(self._cells.indices(column))

    def pack(self, clause: Clause) -> PackedClause:
        """Express a clause in cells. A bound that lies inside a bin moves to the bin's start."""
        low = high = 0
        if clause.range:
            low = int(np.searchsorted(self._below, clause.range.low, side="right"))
            high = int(np.searchsorted(self._below, clause.range.high, side="right"))
            high += clause.range.at_most is None
        elif held := [at for at, run in enumerate(self._runs) if run[0] in clause.categories]:
            low, high = held[0], held[-1] + 1
        holds = (clause.holds(self.feature, values[0]) for values in self.listed_cells)
        listed = sum(held << cell for cell, held in enumerate(holds))
        return (low, high, listed) if low < high else (0, 0, listed)

    def unpack(self, low: int, high: int, listed: int) -> Clause:
        """Turn a packed clause into a `Clause` whose thresholds are short decimals."""
        named = {
            self._cells.index(value)
            for cell, values in enumerate(self.listed_cells)
            if listed >> cell & 1
            for value in values
        }
        if self._runs:
            named.update(self._cells.index(name) for run in self._runs[low:high] for name in run)
            return self._cells.clause(named)
        span = Range(self._threshold(low), self._threshold(high)) if low < high else None
        return replace(self._cells.clause(named), range=span)

    def _threshold(self, edge: int) -> float | None:
        """The threshold to print for an edge. The two outer edges are open bounds."""
        if edge in (0, self.bin_count):
            return None
        return shortest_threshold(self._below[edge - 1], self._above[edge - 1])


def _listed_cells(feature: Feature) -> list[list[Value]]:
    """The values in each listed cell: one each, except that the last may hold all rare values."""
    rows = dict(zip(feature.listed, feature.profile.listed_rows, strict=True))
    commonest_first = sorted(feature.seen_listed, key=lambda value: (-rows[value], value))
    seen: list[Value] = [] if feature.order else [*commonest_first]
    if feature.profile.missing_rows:
        seen.insert(0, None)
    cells = [[value] for value in seen[: _MAX_LISTED_CELLS - 1]]
    if rare := seen[_MAX_LISTED_CELLS - 1 :]:
        cells.append(rare)
    return cells


def _round_quantiles(ordered: Floats) -> Floats:
    """Where to cut sorted numbers: at a round number near each quantile, or at all if few."""
    distinct = ordered[np.r_[True, ordered[1:] > ordered[:-1]]]
    if len(distinct) <= len(_QUANTILES):
        return distinct
    quantiles = np.unique(ordered[(_QUANTILES * len(ordered)).astype(int)])
    # A value that many rows share, such as a balance of 0, needs a cut on each side.
    first_row = np.searchsorted(ordered, quantiles)
    is_common = np.searchsorted(ordered, quantiles, side="right") - first_row > len(ordered) / 50
    if len(quantiles) < 2:
        return np.append(quantiles, ordered[first_row - 1])
    with np.errstate(all="ignore"):
        # Round each quantile to the power of ten that suits the distance to its neighbours.
        # Not `10 ** x`: with AVX-512 it is off in the last bit, which would move some cuts.
        unit = np.float_power(10, np.floor(np.log10(np.gradient(quantiles))))
        rounded = np.nan_to_num(np.round(quantiles / unit) * unit)
    below_common = ordered[first_row[is_common][:_MAX_COMMON_VALUES] - 1]
    return np.append(np.where(is_common, quantiles, rounded), below_common)
