"""The minimal sets of features whose change would have an applicant approved.

For each approved box, an applicant must change just the features in which it lies outside the box.
So the minimal fixes are the minimal such sets, however the boxes were cut. Sets of boxes are the
bits of an integer, which handles all of them in a few operations for each feature.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from math import inf
from operator import getitem, itemgetter
from typing import NamedTuple

from loe_serve.lending.reasons.approval import approved_boxes
from loe_serve.lending.reasons.boxes import CutShortError, Space
from loe_serve.lending.reasons.moves import Moves, Reach
from loe_serve.model.model import Model
from loe_serve.model.values import Row, Value

MAX_FIXES = 2_000
_MOST_KEPT_SEARCHES = 8_192
# One search names each box once at most, so this bounds what the kept ones hold.
_MOST_KEPT_BOXES = 200_000

_Route = tuple[tuple[int, int], ...]
"""The way into one box: the position of each feature to change, and the box's cells of it."""


class Fix(NamedTuple):
    size: int
    distance: float
    """The training percentiles that the changes cross, summed."""
    changes: dict[str, Value]


class _Found(NamedTuple):
    """A minimal fix, before it is measured."""

    size: int
    names: tuple[str, ...]
    routes: tuple[_Route, ...]


class FixFinder:
    def __init__(self, model: Model) -> None:
        space = Space(model)
        self._boxes: int | None
        try:
            boxes = approved_boxes(space)
            self._boxes = (1 << len(boxes)) - 1
        except CutShortError:
            boxes, self._boxes = [], None
        self._names = list(space.axes)
        self._moves = [Moves(axis, boxes, space.valid) for axis in space.axes.values()]
        kept = min(_MOST_KEPT_SEARCHES, _MOST_KEPT_BOXES // (len(boxes) + 1))
        # Applicants who lie outside the same boxes have the same fixes, at other distances.
        self._kept_order = lru_cache(kept)(self._order)
        self._kept_fix = lru_cache(kept)(self._fix)

    @property
    def is_complete(self) -> bool:
        """False if the approved region is too intricate to search, for any applicant."""
        return self._boxes is not None

    def find(self, row: Row, movable: Collection[str] | None = None) -> list[Fix]:
        """Every minimal fix at its shortest distance, smallest first. May raise CutShortError."""
        starts = [moves[row[moves.name]] for moves in self._moves]
        reaches = [
            reach if movable is None or name in movable else Reach(reach.outside, reach.outside)
            for name, (reach, _, _) in zip(self._names, starts, strict=True)
        ]
        lengths, fixes = [start.lengths for start in starts], []
        for size, _, routes in self._search(reaches):
            distance, route = _shortest(routes, lengths)
            changes = {self._names[at]: starts[at].targets[cells] for at, cells in route}
            fixes.append(Fix(size, distance, changes))
        return fixes

    def features(self, row: Row) -> tuple[str, ...]:
        """Those of `find`, by the size and distance of their best fix, and then by name.

        Every served decline pays for this, so it measures only the fixes that the order hangs on.
        """
        starts = map(getitem, self._moves, map(row.__getitem__, self._names))
        reaches, lengths, _ = zip(*starts, strict=True)
        ordered, unsettled = self._kept_order(reaches)
        if not unsettled:
            return ordered
        ranked = []
        for size, names, routes in unsettled:
            distance = _shortest(routes, lengths)[0] if routes else 0.0
            for name in names:
                ranked.append((size, distance, name))
        ranked.sort()
        return (*ordered, *dict.fromkeys(map(itemgetter(2), ranked)))

    def _order(self, reaches: Sequence[Reach]) -> tuple[tuple[str, ...], tuple[_Found, ...]]:
        """The features that lead at any distance, then the fixes that bring in the others."""
        ordered: list[str] = []
        unsettled: list[_Found] = []
        named: set[str] = set()
        for size, fixes in groupby(self._search(reaches), itemgetter(0)):
            rivals = [
                _Found(size, names, fix.routes)
                for fix in fixes
                if (names := tuple([name for name in fix.names if name not in named]))
            ]
            for fix in rivals:
                named.update(fix.names)
            if any(fix.names != rivals[0].names for fix in rivals):
                unsettled += rivals
            elif rivals and unsettled:
                unsettled.append(_Found(size, rivals[0].names, ()))
            elif rivals:
                ordered += sorted(rivals[0].names)
        return tuple(ordered), tuple(unsettled)

    def _search(self, reaches: Sequence[Reach]) -> list[_Found]:
        if self._boxes is None:
            raise CutShortError
        left = self._boxes
        for reach in reaches:
            left &= ~reach.out_of_reach
        features = [(at, own.outside) for at, own in enumerate(reaches) if own.outside & left]
        # After the loop, `beyond[k]` holds the boxes that need more than k of the features changed.
        beyond = [0] * (len(features) + 1)
        for _, outside in features:
            carry, k = outside & left, 0
            while carry:
                beyond[k], carry = beyond[k] | carry, beyond[k] & carry
                k += 1
        fixes: list[_Found] = []
        for larger in beyond:
            while smallest := left & ~larger:
                box = smallest & -smallest
                needed, covered = [], left
                for at, outside in features:
                    if outside & box:
                        needed.append(at)
                        covered &= outside
                left &= ~covered
                fixes.append(self._kept_fix(tuple(needed), covered & smallest))
                if len(fixes) > MAX_FIXES:
                    raise CutShortError
        return fixes

    def _fix(self, needed: tuple[int, ...], boxes: int) -> _Found:
        routes = dict.fromkeys(
            tuple((at, self._moves[at].cells_of[number]) for at in needed)
            for number in _members(boxes)
        )
        return _Found(len(needed), tuple(self._names[at] for at in needed), tuple(routes))


def _members(boxes: int) -> Iterator[int]:
    while boxes:
        number = boxes.bit_length() - 1
        boxes ^= 1 << number
        yield number


def _shortest(
    routes: Sequence[_Route], lengths: Sequence[dict[int, float]]
) -> tuple[float, _Route]:
    least, best = inf, routes[0]
    for route in routes:
        total = 0.0
        for at, cells in route:
            total += lengths[at][cells]
        if total < least:
            least, best = total, route
    return round(least, 9), best
