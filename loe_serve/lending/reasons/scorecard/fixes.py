"""Lists an applicant's minimal fixes under a scorecard, the best first.

Everyone who could be approved lies in some box of some card. To be approved there, an applicant
must change the features that lie outside the box, and may change others to earn enough points.
`knapsack.best_plan` finds the best way to do so.

The next best fixes are found by Lawler's method. Any other minimal fix leaves out some feature of
the one just found. So the search is split into one part for each of its features: the part bans
that feature, and requires those before it. A queue holds the best plan of every part.
"""

from collections.abc import Collection, Iterator
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

from loe_serve.lending.reasons.boxes import Box, CutShortError, StepBudget
from loe_serve.lending.reasons.moves import FeatureMoves
from loe_serve.lending.reasons.scorecard.knapsack import Plan, Step, best_plan
from loe_serve.lending.reasons.scorecard.space import CardSpace, approval_score
from loe_serve.model.model import Model
from loe_serve.model.policy import Policy
from loe_serve.model.scorecard.predictor import ScorecardPredictor
from loe_serve.model.values import Row, Value

MAX_BOXES = 2_000


class _Region(NamedTuple):
    """A box of one card, in which nothing but the score decides the action."""

    card: int
    box: Box
    levels: dict[str, list[tuple[int, Box]]]
    """For each feature, pairs of some points and the box's cells that earn at least as many, from
    the fewest points to the most."""


class _Part(NamedTuple):
    """A part of the search: the arguments of `best_plan`."""

    steps: dict[str, list[Step]]
    required: frozenset[str]
    needed: int

    def without(self, fix: Collection[str]) -> Iterator["_Part"]:
        """Split into parts that do not overlap, and in which no plan contains all of `fix`."""
        required = self.required
        for name in sorted(set(fix) - required):
            others = {other: steps for other, steps in self.steps.items() if other != name}
            yield _Part(others, required, self.needed)
            required |= {name}


class ScoreFixFinder:
    """Finds minimal fixes under one scorecard's policy. Making one lists the cards' boxes."""

    def __init__(self, model: Model, predictor: ScorecardPredictor) -> None:
        policy = model.policy_engine.policy
        self._space = space = CardSpace(model, predictor, with_optional=True)
        cut_off = approval_score(predictor.scale, policy)
        self._needed = [cut_off - card.base_points for card in predictor.cards]
        self._regions: list[_Region] | None
        try:
            self._regions = _regions(space, policy)
        except CutShortError:
            self._regions = None
        self._moves = {}
        for name, axis in space.axes.items():
            sides = {side for region in self._regions or () for _, side in region.levels[name]}
            self._moves[name] = FeatureMoves(
                axis, sorted(sides), space.valid, policy, for_advice=True
            )

    @property
    def is_complete(self) -> bool:
        """Whether the boxes could be listed. If not, every search is cut short."""
        return self._regions is not None

    def find(self, row: Row, changeable: Collection[str]) -> Iterator[dict[str, Value]]:
        """Yield the new values of each minimal fix, in order of size, distance and then names.

        It works only as far as the caller reads, and may raise CutShortError at any point.
        """
        if self._regions is None:
            raise CutShortError
        budget, arrival = StepBudget(), count()
        queue: list[tuple[Plan, int, _Part]] = []

        def add(part: _Part | None) -> None:
            if part and (plan := best_plan(*part, budget)):
                heappush(queue, (plan, next(arrival), part))

        for region in self._regions:
            budget.spend(len(region.levels))
            add(self._way_into(region, row, changeable))
        found: list[frozenset[str]] = []
        while queue:
            plan, _, part = heappop(queue)
            # Smaller fixes come out first, so a plan is minimal unless it contains one of them.
            names = frozenset(plan.names)
            fix = next(filter(names.issuperset, found), None)
            if fix is None:
                found.append(fix := names)
                chosen = dict(zip(plan.names, plan.steps, strict=True))
                yield {n: part.steps[n][chosen[n]].value for n in self._moves if n in chosen}
            for smaller in part.without(fix):
                add(smaller)

    def _way_into(self, region: _Region, row: Row, changeable: Collection[str]) -> _Part | None:
        """The steps that an applicant could take in a region, or None if they cannot enter it."""
        steps, required, needed = {}, set(), self._needed[region.card]
        for name, levels in region.levels.items():
            start = self._space.axes[name].cell(row.get(name)).bit
            is_inside = start & region.box
            # A value outside the box must change, and then earns at least the lowest level.
            points = self._space.points[region.card][name][start] if is_inside else levels[0][0]
            needed -= points
            if name in changeable:
                _, distances, new_values = self._moves[name][row.get(name)]
                if own := [
                    Step(level - points, distances[side], new_values[side])
                    for level, side in levels
                    if side in distances
                ]:
                    steps[name] = own
            if not is_inside:
                if name not in steps:
                    return None
                required.add(name)
        return _Part(steps, frozenset(required), needed)


def _regions(space: CardSpace, policy: Policy) -> list[_Region]:
    """List the boxes of the applicants whom a high enough score would approve."""
    eligible = space.valid & (space.seen if policy.on_unseen_value else space.everything)
    overlays, missing = space.barred(policy)
    budget = StepBudget()
    regions: list[_Region] = []
    for card, points in enumerate(space.points):
        for box in space.boxes_of(card, eligible, budget, missing + overlays):
            if len(regions) == MAX_BOXES:
                raise CutShortError
            levels = {name: _levels(by_cell, box) for name, by_cell in points.items()}
            regions.append(_Region(card, box, levels))
    return regions


def _levels(points_by_cell: dict[int, int], box: Box) -> list[tuple[int, Box]]:
    inside = {bit: points for bit, points in points_by_cell.items() if bit & box}
    return [
        (level, sum(bit for bit, points in inside.items() if points >= level))
        for level in sorted(set(inside.values()))
    ]
