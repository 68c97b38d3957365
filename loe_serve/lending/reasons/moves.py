"""Where one feature may go: to ordinary values that were seen, in any declared direction."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from loe_serve.lending.reasons.boxes import Axis, Cell
from loe_serve.model.values import Value

# Where the start is not an ordinary number, a move has no length, and counts as the longest.
_WHOLE_RANGE = 100.0


@dataclass(frozen=True, eq=False, slots=True)
class Reach:
    """Sets of boxes, as bits. Equal ones are one object, so that they hash quickly."""

    outside: int
    out_of_reach: int


class Start(NamedTuple):
    """How the boxes look from one value. The tables go by a box's cells of the feature."""

    reach: Reach
    lengths: dict[int, float]
    targets: dict[int, Value]


class Moves(dict[Value, Start]):
    """The Start of any value. Only values that the model names are kept, which bounds the size."""

    def __init__(self, axis: Axis, boxes: list[int], valid: int) -> None:
        self.name, self._axis, self._valid = axis.feature.name, axis, valid
        self.cells_of = [box & axis.bits for box in boxes]
        self._boxes_by_cells: dict[int, int] = defaultdict(int)
        for number, cells in enumerate(self.cells_of):
            self._boxes_by_cells[cells] |= 1 << number
        feature, seen = axis.feature, axis.feature.profile
        self._marks = seen.marks
        self._percentiles = [0.0, *(100 * n / seen.rows_at_most[-1] for n in seen.rows_at_most)]
        self._rows = dict(zip(feature.listed, seen.listed_rows, strict=True))
        self._named = {None, *feature.listed, *seen.marks}
        # Between two edges, all numbers have one cell and one percentile.
        self._edges = sorted(
            {*axis.thresholds, *(math.nextafter(m, -math.inf) for m in seen.marks)}
        )
        self._between: dict[int, Start] = {}
        self._reaches: dict[tuple[int, int], Reach] = {}

    def __missing__(self, value: Value) -> Start:
        if value in self._named:
            start = self[value] = self._start(value)
            return start
        step = bisect_left(self._edges, value) if isinstance(value, float) else -1
        if step not in self._between:
            self._between[step] = self._start(value)
        return self._between[step]

    def _start(self, value: Value) -> Start:
        own = self._axis.cell(value)
        has_length = own.is_range and bool(own.bit & self._valid)
        outside, out_of_reach, lengths, targets = 0, 0, {}, {}
        for cells, boxes in self._boxes_by_cells.items():
            if own.bit & cells:
                continue
            outside |= boxes
            inside = [cell for cell in self._axis.cells if cell.bit & cells]
            if has_length and isinstance(value, float):
                move = self._nearest(value, own, inside)
            else:
                move = self._usual(inside)
            if move:
                lengths[cells], targets[cells] = move
            else:
                out_of_reach |= boxes
        reach = self._reaches.setdefault((outside, out_of_reach), Reach(outside, out_of_reach))
        return Start(reach, lengths, targets)

    def _percentile(self, value: float) -> float:
        return self._percentiles[bisect_right(self._marks, value)]

    def _nearest(self, value: float, own: Cell, inside: list[Cell]) -> tuple[float, Value] | None:
        direction, place = self._axis.feature.direction, self._percentile(value)
        lower = [cell.seen[-1] for cell in inside if cell.seen and cell.bit < own.bit]
        higher = [cell.seen[0] for cell in inside if cell.seen and cell.bit > own.bit]
        marks = [*(lower[-1:] if direction >= 0 else ()), *(higher[:1] if direction <= 0 else ())]
        return min(((abs(self._percentile(mark) - place), mark) for mark in marks), default=None)

    def _usual(self, inside: list[Cell]) -> tuple[float, Value] | None:
        if marks := [mark for cell in inside for mark in cell.seen]:
            return _WHOLE_RANGE, min(marks, key=lambda mark: abs(self._percentile(mark) - 50))
        seen = [c.value for c in inside if isinstance(c.value, str) and self._rows.get(c.value)]
        return (_WHOLE_RANGE, max(seen, key=self._rows.__getitem__)) if seen else None
