"""Works out how one feature's value could move into each approved box.

A number may move to an ordinary value that training saw. If the feature has a declared direction,
it may move only toward lower risk. A missing, special or invalid value may move to any ordinary
one, and a category to any that training saw. A favourable special value never moves. Advice is
stricter than reasons: where no direction is declared, it keeps to the trend that the data shows.

A move's *distance* is the number of training percentiles that it crosses. A box's *side* is the set
of cells that it allows of this one feature. Many boxes have the same side, and so the same move.
"""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from loe_serve.lending.reasons.boxes import Axis, AxisCell, Box
from loe_serve.model.policy import Policy
from loe_serve.model.values import Value

BoxSet: TypeAlias = int
"""Some of the approved boxes. Bit n is set if the n-th box is among them."""

# A move from a category, or from a missing, special or invalid value, crosses no percentiles that
# could be counted. It is given the longest distance that there is.
LONGEST_DISTANCE = 100.0


@dataclass(frozen=True, eq=False, slots=True)
class MissedBoxes:
    """The approved boxes that one value of one feature lies outside.

    These are cache keys, and hashing their long integers for each applicant would be slow. So they
    compare by identity, and `FeatureMoves` makes only one object for each distinct content.
    """

    outside: BoxSet
    unreachable: BoxSet
    """Those among them that no allowed move can enter."""


class Moves(NamedTuple):
    """The moves from one value. Both tables have an entry for each side that it can move into."""

    missed: MissedBoxes
    distances: dict[int, float]
    new_values: dict[int, Value]


class FeatureMoves(dict[Value, Moves]):
    """Maps any value of one feature to its `Moves`, which are worked out on first use.

    It is a dict so that looking up a known value runs no Python code. Only values that the model
    lists become keys, so callers cannot make it grow without limit.
    """

    def __init__(
        self, axis: Axis, boxes: Sequence[Box], valid: Box, policy: Policy, *, for_advice: bool
    ) -> None:
        self._axis, self._valid = axis, valid
        name = axis.feature.name
        trend = next((own.trend for own in policy.evidence if own.feature == name), 0)
        self._direction = axis.feature.direction or (trend if for_advice else 0)
        self._favourable = policy.favourable.get(name, ())
        self.sides = [box & axis.bits for box in boxes]
        """The side of each approved box."""
        self._boxes_by_side: dict[int, BoxSet] = defaultdict(int)
        for number, side in enumerate(self.sides):
            self._boxes_by_side[side] |= 1 << number
        feature, profile = axis.feature, axis.feature.profile
        self._marks = profile.marks
        running_rows = profile.rows_at_most
        self._percentiles = [0.0, *(100 * rows / running_rows[-1] for rows in running_rows)]
        self._training_rows = dict(zip(feature.listed, profile.listed_rows, strict=True))
        self._known_values = {None, *feature.listed, *profile.marks}
        # All numbers between two of these edges have the same cell and the same percentile. So they
        # have the same moves, which are cached once for the whole interval.
        self._edges = sorted(
            {*axis.thresholds, *(math.nextafter(mark, -math.inf) for mark in profile.marks)}
        )
        self._by_interval: dict[int, Moves] = {}
        self._distinct_missed: dict[tuple[BoxSet, BoxSet], MissedBoxes] = {}

    def __missing__(self, value: Value) -> Moves:
        if value in self._known_values:
            moves = self[value] = self._moves_from(value)
            return moves
        # All categories that the model does not know share the interval -1.
        interval = bisect_left(self._edges, value) if isinstance(value, float) else -1
        if interval not in self._by_interval:
            self._by_interval[interval] = self._moves_from(value)
        return self._by_interval[interval]

    def _moves_from(self, value: Value) -> Moves:
        """Find the best move from a value into each side that does not already hold it."""
        start = self._axis.cell(value)
        is_valid_number = start.is_range and bool(start.bit & self._valid)
        outside, unreachable, distances, new_values = 0, 0, {}, {}
        for side, boxes in self._boxes_by_side.items():
            if start.bit & side:
                continue
            outside |= boxes
            allowed = [cell for cell in self._axis.cells if cell.bit & side]
            if value in self._favourable:
                move = None
            elif is_valid_number and isinstance(value, float):
                move = self._to_nearest(value, start, allowed)
            else:
                move = self._to_most_typical(self._no_worse_in_order(value, allowed))
            if move:
                distances[side], new_values[side] = move
            else:
                unreachable |= boxes
        missed = self._distinct_missed.setdefault(
            (outside, unreachable), MissedBoxes(outside, unreachable)
        )
        return Moves(missed, distances, new_values)

    def _to_nearest(
        self, value: float, start: AxisCell, allowed: list[AxisCell]
    ) -> tuple[float, Value] | None:
        """The distance to the nearest training value in the allowed cells, and that value."""
        lower = [cell.marks[-1] for cell in allowed if cell.marks and cell.bit < start.bit]
        higher = [cell.marks[0] for cell in allowed if cell.marks and cell.bit > start.bit]
        # Where risk rises with the value (direction 1), the value may only go down, and vice versa.
        direction, origin = self._direction, self._percentile(value)
        marks = [*(lower[-1:] if direction >= 0 else ()), *(higher[:1] if direction <= 0 else ())]
        return min(((abs(self._percentile(mark) - origin), mark) for mark in marks), default=None)

    def _no_worse_in_order(self, value: Value, allowed: list[AxisCell]) -> list[AxisCell]:
        """Leave out the ordered categories that lie on the riskier side of a value."""
        order = self._axis.feature.order
        if not (self._direction and isinstance(value, str) and value in order):
            return allowed
        at = order.index(value)
        safer = order[:at] if self._direction > 0 else order[at + 1 :]
        return [cell for cell in allowed if cell.value in safer]

    def _to_most_typical(self, allowed: list[AxisCell]) -> tuple[float, Value] | None:
        """The move to the allowed number nearest the median, or to the commonest category."""
        if marks := [mark for cell in allowed for mark in cell.marks]:
            return LONGEST_DISTANCE, min(marks, key=lambda mark: abs(self._percentile(mark) - 50))
        rows = self._training_rows
        seen = [c.value for c in allowed if isinstance(c.value, str) and rows.get(c.value)]
        return (LONGEST_DISTANCE, max(seen, key=rows.__getitem__)) if seen else None

    def _percentile(self, value: float) -> float:
        return self._percentiles[bisect_right(self._marks, value)]
