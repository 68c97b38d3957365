"""The minimal sets of features whose change would have an applicant approved.

For each approved box, an applicant must change just the features in which it lies outside the box.
So the minimal fixes are the minimal such sets, however the boxes were cut. Sets of boxes are the
bits of an integer, which handles all of them in a few operations for each feature.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from loe_serve.lending.approval import approved_boxes
from loe_serve.lending.boxes import Axis, Cell, CutShortError, Space
from loe_serve.model.model import Model
from loe_serve.model.values import Row, Value

MAX_FIXES = 2_000
# Where the start is not an ordinary number, a move has no length, and counts as the longest.
_WHOLE_RANGE = 100.0


class Fix(NamedTuple):
    size: int
    distance: float
    """The training percentiles that the changes cross, summed."""
    changes: dict[str, Value]


class _Start(NamedTuple):
    """How the boxes look from one cell of one feature."""

    outside: int
    out_of_reach: int
    targets: dict[int, tuple[tuple[float, Value], ...]]
    """By a box's cells of the feature: the nearest value on each side, with its percentile."""
    has_length: bool


class _Moves:
    """Where one feature may go: to ordinary values that were seen, in any declared direction."""

    def __init__(self, axis: Axis, boxes: list[int], valid: int) -> None:
        self.name, self.axis, self._valid = axis.feature.name, axis, valid
        self._boxes_by_cells: dict[int, int] = defaultdict(int)
        self.cells_of = [box & axis.bits for box in boxes]
        for number, cells in enumerate(self.cells_of):
            self._boxes_by_cells[cells] |= 1 << number
        seen = axis.feature.profile
        self._marks = seen.marks
        self._percentiles = [
            0.0,
            *(100 * rows / seen.rows_at_most[-1] for rows in seen.rows_at_most),
        ]
        self._rows = dict(zip(axis.feature.listed, seen.listed_rows, strict=True))
        self.start = lru_cache(None)(self._start)

    def percentile(self, value: float) -> float:
        return self._percentiles[bisect_right(self._marks, value)]

    def _start(self, position: int) -> _Start:
        own = self.axis.cells[position]
        has_length = own.is_range and bool(own.bit & self._valid)
        outside, out_of_reach, targets = 0, 0, {}
        for cells, boxes in self._boxes_by_cells.items():
            if not own.bit & cells:
                outside |= boxes
                inside = [cell for cell in self.axis.cells if cell.bit & cells]
                values = self._nearest(own, inside) if has_length else self._usual(inside)
                targets[cells] = tuple(
                    (self.percentile(v) if isinstance(v, float) else 0.0, v) for v in values
                )
                out_of_reach |= 0 if values else boxes
        return _Start(outside, out_of_reach, targets, has_length)

    def _nearest(self, own: Cell, inside: list[Cell]) -> list[Value]:
        direction = self.axis.feature.direction
        lower = [cell.seen[-1] for cell in inside if cell.seen and cell.bit < own.bit]
        higher = [cell.seen[0] for cell in inside if cell.seen and cell.bit > own.bit]
        return [*(lower[-1:] if direction >= 0 else ()), *(higher[:1] if direction <= 0 else ())]

    def _usual(self, inside: list[Cell]) -> list[Value]:
        if self.axis.feature.is_number:
            marks = [mark for cell in inside for mark in cell.seen]
            return [min(marks, key=lambda mark: abs(self.percentile(mark) - 50))] if marks else []
        seen = [cell.value for cell in inside if cell.value and self._rows[cell.value]]
        return [max(seen, key=self._rows.__getitem__)] if seen else []


class FixFinder:
    def __init__(self, model: Model) -> None:
        space = Space(model)
        self._boxes: int | None
        try:
            boxes = approved_boxes(space)
            self._boxes = (1 << len(boxes)) - 1
        except CutShortError:
            boxes, self._boxes = [], None
        self._moves = [_Moves(axis, boxes, space.valid) for axis in space.axes.values()]

    @property
    def is_complete(self) -> bool:
        """False if the approved region is too intricate to search, for any applicant."""
        return self._boxes is not None

    def find(self, row: Row, movable: Collection[str] | None = None) -> list[Fix]:
        """Every minimal fix at its shortest distance, smallest first. May raise CutShortError."""
        if self._boxes is None:
            raise CutShortError
        left, features = self._boxes, []
        for moves in self._moves:
            value = row[moves.name]
            start = moves.start(moves.axis.position(value))
            if not start.outside & left:
                continue
            if movable is None or moves.name in movable:
                left &= ~start.out_of_reach
                place = moves.percentile(value) if start.has_length else None  # type: ignore[arg-type]
                features.append((start.outside, moves, start.targets, place))
            else:
                left &= ~start.outside
        # After the loop, `beyond[k]` holds the boxes that need more than k of the features changed.
        beyond = [0] * (len(features) + 1)
        for feature in features:
            carry, k = feature[0] & left, 0
            while carry:
                beyond[k], carry = beyond[k] | carry, beyond[k] & carry
                k += 1
        fixes: list[Fix] = []
        for size, larger in enumerate(beyond):
            while smallest := left & ~larger:
                box = smallest & -smallest
                needed, covered = [], left
                for feature in features:
                    if feature[0] & box:
                        needed.append(feature)
                        covered &= feature[0]
                left &= ~covered
                fixes.append(_shortest(size, needed, covered & smallest))
                if len(fixes) > MAX_FIXES:
                    raise CutShortError
        return fixes


_Needed = tuple[int, _Moves, dict[int, tuple[tuple[float, Value], ...]], float | None]


def _shortest(size: int, needed: list[_Needed], boxes: int) -> Fix:
    """The nearest of the boxes that all need the same features changed."""
    best: tuple[float, dict[str, Value]] = (float("inf"), {})
    while boxes:
        number = boxes.bit_length() - 1
        boxes ^= 1 << number
        total, changes = 0.0, {}
        for _, moves, targets, place in needed:
            options = targets[moves.cells_of[number]]
            percentile, value = options[0]
            if place is None:
                total += _WHOLE_RANGE
            else:
                if len(options) > 1 and options[1][0] - place < place - percentile:
                    percentile, value = options[1]
                total += abs(percentile - place)
            changes[moves.name] = value
        if total < best[0]:
            best = total, changes
    return Fix(size, round(best[0], 9), best[1])
