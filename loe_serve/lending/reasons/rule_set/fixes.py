"""Finds an applicant's minimal fixes, and ranks the features in them.

To enter an approved box, an applicant must change exactly the features that lie outside it. The
minimal fixes are the minimal sets among those, however the approved region was cut into boxes.

Which fixes exist depends only on which boxes each value misses, and many applicants have that in
common. So that part is cached, and only the distances are added up for each applicant.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import groupby
from math import inf
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from loe_serve.lending.reasons.boxes import ApplicantSpace, CutShortError, search_checkpoint
from loe_serve.lending.reasons.moves import BoxSet, FeatureMoves, MissedBoxes
from loe_serve.lending.reasons.rankings import Steps
from loe_serve.lending.reasons.rule_set.approval import approved_boxes
from loe_serve.model.cells import Cells
from loe_serve.model.columns import Columns
from loe_serve.model.model import Model
from loe_serve.model.rule_set.predictor import RuleSetPredictor
from loe_serve.model.values import Indices, Row, Value

MAX_FIXES = 2_000
_FIXES_PER_CHECKPOINT = 32
_ROWS_PER_STEP = 8
_MAX_CACHED_SEARCHES = 8_192
# A cached search can hold one route for each box. A model with many boxes therefore caches fewer
# searches, so that they hold no more than this number of routes in all.
_MAX_CACHED_ROUTES = 200_000

_Route: TypeAlias = tuple[tuple[int, int], ...]
"""The way into one box. For each feature to change, it has its position and the box's side."""


class Fix(NamedTuple):
    """A minimal fix for one applicant, with the nearest values that would be approved."""

    size: int
    """The number of features that change."""
    distance: float
    """The training percentiles that the changes cross, summed."""
    changes: dict[str, Value]


class _UnmeasuredFix(NamedTuple):
    """A minimal fix with no distance yet. It has a route for each box that it can enter."""

    size: int
    names: tuple[str, ...]
    routes: tuple[_Route, ...]


class FixFinder:
    """Finds minimal fixes under one rule set's policy. Making one lists the approved boxes."""

    def __init__(self, model: Model, predictor: RuleSetPredictor) -> None:
        space, policy = ApplicantSpace(model, with_optional=True), model.policy_engine.policy
        self._all_boxes: BoxSet | None
        try:
            boxes = approved_boxes(space, policy, predictor)
            self._all_boxes = (1 << len(boxes)) - 1
        except CutShortError:
            boxes, self._all_boxes = [], None
        self._names, self._axes = list(space.axes), space.axes
        self._moves, self._advised_moves = (
            [
                FeatureMoves(axis, boxes, space.valid, policy, for_advice=for_advice)
                for axis in space.axes.values()
            ]
            for for_advice in (False, True)
        )
        self._moves_by_name = dict(zip(self._names, self._moves, strict=True))
        cache_size = min(_MAX_CACHED_SEARCHES, _MAX_CACHED_ROUTES // (len(boxes) + 1))
        self._cached_rank_by_size = lru_cache(cache_size)(self._rank_by_size)
        self._cached_fix_sizes = lru_cache(_MAX_CACHED_SEARCHES)(self._fix_sizes)
        self._cached_size_row = lru_cache(_MAX_CACHED_SEARCHES)(self._size_row)
        self._cached_fix = lru_cache(cache_size)(self._fix)

    @property
    def is_complete(self) -> bool:
        """Whether the approved boxes could be listed. If not, every search is cut short."""
        return self._all_boxes is not None

    def find(self, row: Row, changeable: Collection[str] | None = None) -> list[Fix]:
        """List every minimal fix with its shortest distance, the smallest fixes first.

        If `changeable` is given, the fixes are advice: only those features may change, and only in
        the ways that may be advised. May raise CutShortError.
        """
        tables = self._moves if changeable is None else self._advised_moves
        moves = [table[row.get(name)] for name, table in zip(self._names, tables, strict=True)]
        missed = [
            own.missed
            if changeable is None or name in changeable
            else MissedBoxes(own.missed.outside, unreachable=own.missed.outside)
            for name, own in zip(self._names, moves, strict=True)
        ]
        distances = [own.distances for own in moves]
        fixes = []
        for size, _, routes in self._minimal_fixes(missed):
            distance, route = _shortest(routes, distances)
            changes = {self._names[at]: moves[at].new_values[side] for at, side in route}
            fixes.append(Fix(size, distance, changes))
        return fixes

    def fix_sizes(self, row: Row) -> tuple[tuple[str, int], ...]:
        """Each feature of the minimal fixes, with the size of the smallest that holds it.

        May raise CutShortError.
        """
        tables = self._moves_by_name.items()
        return self._cached_fix_sizes(tuple([table[row.get(name)][0] for name, table in tables]))

    def table_fix_sizes(self, columns: Columns) -> Steps[tuple[list[str], Indices]]:
        """`fix_sizes` for every row: the sorted names, and sizes of shape (rows, names).

        The size is 0 for a feature that is in no fix, and for all if the search was cut short.
        """
        by_feature = [
            missed[cells.indices(columns[name])].tolist()
            for name, (cells, missed) in self._missed_by_cell.items()
        ]
        keys, found = list(zip(*by_feature, strict=True)), list[bytes]()
        for start in range(0, len(keys), _ROWS_PER_STEP):
            found += map(self._cached_size_row, keys[start : start + _ROWS_PER_STEP])
            yield
        sizes = np.frombuffer(b"".join(found), np.intp)
        return sorted(self._names), sizes.reshape(len(columns), len(self._names))

    @cached_property
    def _missed_by_cell(self) -> dict[str, tuple[Cells, NDArray[Any]]]:
        """Each feature's cells, with the boxes that a value in each of them misses."""
        return {
            name: (
                Cells(axis.feature, axis.thresholds),
                np.array([self._moves_by_name[name][cell.value].missed for cell in axis.cells]),
            )
            for name, axis in self._axes.items()
        }

    def _size_row(self, missed: Sequence[MissedBoxes]) -> bytes:
        try:
            sizes = dict(self._cached_fix_sizes(missed))
        except CutShortError:
            sizes = {}
        return np.array([sizes.get(name, 0) for name in sorted(self._names)], np.intp).tobytes()

    def ranked_features(self, row: Row) -> tuple[str, ...]:
        """Rank the features of the minimal fixes by their best fix's size, its distance, and name.

        Sorting the result of `find` gives the same order. This is quicker, because it measures only
        the fixes whose distance can affect the order, and the service calls it for every decline.
        May raise CutShortError.
        """
        missed, distances = [], []
        for name, table in self._moves_by_name.items():
            own_missed, own_distances, _ = table[row.get(name)]
            missed.append(own_missed)
            distances.append(own_distances)
        leading, to_measure = self._cached_rank_by_size(tuple(missed))
        if not to_measure:
            return leading
        ranked = []
        for size, names, routes in to_measure:
            distance = _shortest(routes, distances)[0] if routes else 0.0
            for name in names:
                ranked.append((size, distance, name))
        ranked.sort()
        return (*leading, *dict.fromkeys(map(itemgetter(2), ranked)))

    def _fix_sizes(self, missed: Sequence[MissedBoxes]) -> tuple[tuple[str, int], ...]:
        largest_first = reversed(self._minimal_fixes(missed))
        return tuple({name: fix.size for fix in largest_first for name in fix.names}.items())

    def _rank_by_size(
        self, missed: Sequence[MissedBoxes]
    ) -> tuple[tuple[str, ...], tuple[_UnmeasuredFix, ...]]:
        """Rank the features as far as is possible without knowing any distance.

        Returns the leading features in their final order, and the fixes that must be measured to
        rank the rest. Each of those fixes names only the features that no smaller fix has.
        """
        leading: list[str] = []
        to_measure: list[_UnmeasuredFix] = []
        in_smaller_fixes: set[str] = set()
        for size, fixes in groupby(self._minimal_fixes(missed), itemgetter(0)):
            rivals = [
                _UnmeasuredFix(size, names, fix.routes)
                for fix in fixes
                if (names := tuple([name for name in fix.names if name not in in_smaller_fixes]))
            ]
            for fix in rivals:
                in_smaller_fixes.update(fix.names)
            if any(fix.names != rivals[0].names for fix in rivals):
                # Fixes of one size add different features, so distance decides between them.
                to_measure += rivals
            elif rivals and to_measure:
                # These need no distance, and so no routes, but they follow features that do.
                to_measure.append(_UnmeasuredFix(size, rivals[0].names, ()))
            elif rivals:
                leading += sorted(rivals[0].names)
        return tuple(leading), tuple(to_measure)

    def _minimal_fixes(self, missed: Sequence[MissedBoxes]) -> list[_UnmeasuredFix]:
        """List the minimal fixes, smallest first, from the boxes that each feature misses.

        Take a box that needs the fewest changes. The features that miss it are a minimal fix. Drop
        every box that all of those features miss, because its fix is the same or contains this one.
        Repeat until no box remains.
        """
        if self._all_boxes is None:
            raise CutShortError
        remaining = self._all_boxes
        for own in missed:
            remaining &= ~own.unreachable
        outside_by_feature = [
            (at, own.outside & remaining)
            for at, own in enumerate(missed)
            if own.outside & remaining
        ]
        fixes: list[_UnmeasuredFix] = []
        for need_more_changes in _in_more_than([outside for _, outside in outside_by_feature]):
            while need_fewest := remaining & ~need_more_changes:
                box = need_fewest & -need_fewest  # the lowest set bit
                to_change, missed_by_all = [], remaining
                for at, outside in outside_by_feature:
                    if outside & box:
                        to_change.append(at)
                        missed_by_all &= outside
                remaining &= ~missed_by_all
                fixes.append(self._cached_fix(tuple(to_change), missed_by_all & need_fewest))
                if len(fixes) > MAX_FIXES:
                    raise CutShortError
                if len(fixes) % _FIXES_PER_CHECKPOINT == 0:
                    search_checkpoint.get()()
        return fixes

    def _fix(self, to_change: tuple[int, ...], boxes: BoxSet) -> _UnmeasuredFix:
        """The fix that changes the features at these positions, with its routes into the boxes."""
        routes = dict.fromkeys(
            tuple((at, self._moves[at].sides[number]) for at in to_change)
            for number in _box_numbers(boxes)
        )
        names = tuple(self._names[at] for at in to_change)
        return _UnmeasuredFix(len(names), names, tuple(routes))


def _in_more_than(sets: Sequence[BoxSet]) -> list[BoxSet]:
    """For each k from 0 to `len(sets)`, the boxes that are in more than k of the sets.

    It counts for all boxes at once. Each set is added to level 0, and the boxes that were already
    on a level are carried up to the next.
    """
    levels = [0] * (len(sets) + 1)
    for carry in sets:
        k = 0
        while carry:
            levels[k], carry = levels[k] | carry, levels[k] & carry
            k += 1
    return levels


def _box_numbers(boxes: BoxSet) -> Iterator[int]:
    """Yield the position of each set bit, from the highest down."""
    while boxes:
        number = boxes.bit_length() - 1
        boxes ^= 1 << number
        yield number


def _shortest(
    routes: Sequence[_Route], distances: Sequence[dict[int, float]]
) -> tuple[float, _Route]:
    """The least total distance among the routes, and the first route that has it."""
    least, best = inf, routes[0]
    for route in routes:
        total = 0.0
        for at, side in route:
            total += distances[at][side]
        if total < least:
            least, best = total, route
    # Rounding lets sums that differ only by floating-point error tie, so that the name decides.
    return round(least, 9), best
