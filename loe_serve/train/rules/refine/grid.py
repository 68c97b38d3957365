"""Each feature cut into a few cells, and clauses translated to and from sets of cells."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from loe_serve.model.clauses import Clause, Range, all_seen
from loe_serve.model.columns import Column
from loe_serve.model.features import Feature
from loe_serve.model.values import Floats, Value
from loe_serve.train.thresholds import shortest_threshold

_QUANTILES = np.r_[0.001, 0.003, np.linspace(0, 1, 65)[1:-1], 0.997, 0.999]
_MOST_WISHES = 100
# The listed cells of a clause are the bits of one integer. Rarer values share the last cell.
_MOST_LISTED = 62

CellClause = tuple[int, int, int]
"""The ordinary bins [low, high), and a bit for each listed cell."""


class Cells:
    """Ordinary numbers fall in `bins` ascending bins. Other values follow, in `groups`."""

    def __init__(self, feature: Feature, column: Column, wishes: Collection[float]) -> None:
        """`wishes` are thresholds that the bins should be cut at, beside the quantiles."""
        self.feature = feature
        counts = dict(zip(feature.listed, feature.profile.listed_rows, strict=True))
        commonest = sorted(feature.seen_listed, key=lambda value: (-counts[value], value))
        seen: list[Value] = [*commonest]
        if feature.profile.missing_rows:
            seen.insert(0, None)
        self.groups = [[value] for value in seen[: _MOST_LISTED - 1]]
        if rare := seen[_MOST_LISTED - 1 :]:
            self.groups.append(rare)
        self.bins, self._below, self._above = 0, np.empty(0), np.empty(0)
        if feature.profile.marks:
            ordered = np.sort(column[feature.ordinary(column)])
            wanted = np.r_[_round_quantiles(ordered), sorted(wishes)[:_MOST_WISHES]]
            cuts = np.unique(np.searchsorted(ordered, wanted, side="right"))
            cuts = cuts[(cuts > 0) & (cuts < len(ordered))]
            self.bins, self._below, self._above = len(cuts) + 1, ordered[cuts - 1], ordered[cuts]

    def __len__(self) -> int:
        return self.bins + len(self.groups)

    def of(self, column: Column) -> NDArray[np.uint8]:
        """The cell of each training value."""
        cell_of = {v: self.bins + cell for cell, group in enumerate(self.groups) for v in group}
        if not self.feature.is_number:
            in_code_order = (*self.feature.categories, None)  # missing has the code -1
            by_code = [cell_of.get(value, 0) for value in in_code_order]
            return np.array(by_code, dtype=np.uint8).take(column)
        cells = np.searchsorted(self._below, column).astype(np.uint8)
        for value, cell in cell_of.items():
            cells[np.isnan(column) if value is None else column == value] = cell
        return cells

    def to_cells(self, clause: Clause) -> CellClause:
        """The nearest that the cells come to a clause."""
        low = high = 0
        if clause.range:
            low = int(np.searchsorted(self._below, clause.range.low, side="right"))
            high = int(np.searchsorted(self._below, clause.range.high, side="right"))
            high += clause.range.at_most is None
        holds = (clause.holds(self.feature, group[0]) for group in self.groups)
        listed = sum(held << cell for cell, held in enumerate(holds))
        return (low, high, listed) if low < high else (0, 0, listed)

    def to_clause(self, low: int, high: int, listed: int) -> Clause:
        values = {v for cell, group in enumerate(self.groups) if listed >> cell & 1 for v in group}
        span = Range(self._threshold(low), self._threshold(high)) if low < high else None
        seen = all_seen(self.feature)
        return Clause(
            self.feature.name,
            span,
            tuple(code for code in seen.codes if code in values),
            tuple(name for name in seen.categories if name in values),
            None in values,
        )

    def _threshold(self, edge: int) -> float | None:
        if edge in (0, self.bins):
            return None
        return shortest_threshold(self._below[edge - 1], self._above[edge - 1])


def _round_quantiles(ordered: Floats) -> Floats:
    """A round number near each quantile, or every value if there are few."""
    distinct = ordered[np.r_[True, ordered[1:] > ordered[:-1]]]
    if len(distinct) <= len(_QUANTILES):
        return distinct
    marks = np.unique(ordered[(_QUANTILES * len(ordered)).astype(int)])
    # A value that many rows share, such as a balance of 0, needs a cut on each side.
    rank = np.searchsorted(ordered, marks)
    is_common = np.searchsorted(ordered, marks, side="right") - rank > len(ordered) / 50
    if len(marks) < 2:
        return np.append(marks, ordered[rank - 1])
    with np.errstate(all="ignore"):
        # With AVX-512, `**` misses 1e-5 by a bit, and so would move a cut on some processors.
        unit = np.float_power(10, np.floor(np.log10(np.gradient(marks))))
        rounded = np.nan_to_num(np.round(marks / unit) * unit)
    return np.append(np.where(is_common, marks, rounded), ordered[rank[is_common][:20] - 1])
