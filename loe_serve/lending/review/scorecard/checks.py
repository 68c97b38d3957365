"""Checks a scorecard against every possible applicant.

Within one box of one card, each feature earns its points whatever the others are. So the highest
score, or the largest difference between two cards, is found exactly by taking the best cell of each
feature in turn.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import pairwise, product
from operator import itemgetter
from typing import NamedTuple

from loe_serve.lending.reasons.boxes import (
    Axis,
    AxisCell,
    Box,
    CutShortError,
    StepBudget,
    intersect,
)
from loe_serve.lending.reasons.scorecard.fixes import ScoreFixFinder
from loe_serve.lending.reasons.scorecard.space import CardSpace
from loe_serve.lending.review.examples import MAX_TRIES, Examples, values_of
from loe_serve.lending.review.findings import (
    Finding,
    FindingKind,
    MissingWording,
    SearchCutShort,
    UnprovenReach,
)
from loe_serve.lending.review.linked_directions import linked_direction_findings
from loe_serve.lending.review.scorecard.findings import (
    NoRecourse,
    ScoreBreach,
    UnreachableCard,
    UnreachableCutOff,
)
from loe_serve.model.model import Model
from loe_serve.model.policy import Action
from loe_serve.model.scorecard.predictor import ScorecardPredictor
from loe_serve.model.values import Row


class _Step(NamedTuple):
    """A rise of one feature, between two `values`, that goes against its direction."""

    size: int
    worst: Box
    """The applicants for whom it is `size` points, which is the most."""
    shared: Box
    """All who make this step."""
    values: tuple[float, float]


class ScorecardChecker:
    """Runs every check on one scorecard."""

    def __init__(self, model: Model, predictor: ScorecardPredictor) -> None:
        self._model, self._predictor, self._cards = model, predictor, predictor.cards
        self._space = space = CardSpace(model, predictor, with_optional=bool(model.inputs.derived))
        self._examples = Examples(model, space)
        self._sound: set[str] = set()
        """The features that keep to their direction when they alone change."""
        self._expected: Box = space.seen & space.valid
        """The applicants whose values are valid, and of a kind that training saw."""

    def findings(self) -> list[Finding]:
        """Run the checks. One that reaches its limit keeps what it has found, and says so."""
        findings: list[Finding] = []
        for kind, search in (
            (FindingKind.UNREACHABLE, self._unreachable_cards()),
            (FindingKind.CUT_OFF, self._unreachable_cut_offs()),
            (FindingKind.DIRECTION, self._direction_breaches()),
            (FindingKind.WORDING, self._missing_wording()),
        ):
            try:
                for finding in search:
                    findings.append(finding)
            except CutShortError:
                subject = "unreachable cards" if kind is FindingKind.UNREACHABLE else ""
                findings.append(SearchCutShort(kind, subject))
        findings += linked_direction_findings(self._model, self._space, self._examples, self._sound)
        if self._model.policy and not ScoreFixFinder(self._model, self._predictor).is_complete:
            findings.append(NoRecourse())
        return findings

    @cached_property
    def _boxes(self) -> list[tuple[int, Box]]:
        """The expected applicants, as pairs of a card and a box that it scores."""
        budget = StepBudget()
        return [
            (card, box)
            for card in range(len(self._cards))
            for box in self._space.boxes_of(card, self._expected, budget)
        ]

    def _unreachable_cards(self) -> Iterator[Finding]:
        """Find the cards with no box. Each example meets the card's own routing clauses."""
        space, reached = self._space, {card for card, _ in self._boxes}
        for card, route in enumerate(space.routes):
            if card not in reached:
                boxes = (intersect(within, route) for within in (self._expected, space.everything))
                examples = self._examples.among(box for box in boxes if not space.is_empty(box))
                text = self._predictor.scorecard.route_text(card, self._model.by_name)
                yield UnreachableCard(card, text, examples=examples)
            elif not self._examples.among(box for own, box in self._boxes if own == card):
                yield UnprovenReach(f"card {card + 1}")

    def _unreachable_cut_offs(self) -> Iterator[Finding]:
        """Compare the highest score with the approval cut-off, and the lowest with the other."""
        policy = self._model.policy
        if policy is None or not self._boxes:
            return
        for action, cut_off, sign in (
            (Action.APPROVE, policy.approve_up_to, 1),
            (Action.DECLINE, policy.decline_from, -1),
        ):
            extremes = (self._extreme(box, {card: sign}) for card, box in self._boxes)
            total, box = max(extremes, key=itemgetter(0))
            pd = self._predictor.scale.pd(score := sign * total)
            if policy.action_at(pd) is not action:
                found = self._examples.within(box)
                yield UnreachableCutOff(action, cut_off, score, pd, not found, examples=found)
            elif self._examples.linked and not self._is_reached(action, sign):
                yield UnprovenReach(f"the cut-off for {action}")

    def _is_reached(self, action: Action, sign: int) -> bool:
        """Whether real inputs give an action's score. The unlinked ones take their best cells."""
        examples, policy = self._examples, self._model.policy_engine.policy
        linked = sum(self._space.axes[name].bits for name in examples.linked)
        for card, box in self._boxes[:MAX_TRIES]:
            _, best = self._extreme(box, {card: sign})
            table = examples.draw(best | (box & linked), examples.linked)
            risks = self._model.decide_table(table).risks[examples.inside(table, self._expected)]
            if action in map(policy.action_at, set(risks.tolist())):
                return True
        return False

    def _direction_breaches(self) -> Iterator[Finding]:
        """Find the largest breach of each direction on each card, and at each border of two."""
        for name, axis in self._space.axes.items():
            if axis.feature.direction:
                steps: dict[tuple[int, int], list[_Step]] = {}
                for cards, shared, below, above in self._crossings(axis):
                    size, box = self._largest_step(axis, cards, shared, below, above)
                    if size > 0:
                        values = _value_near_end(below, -1), _value_near_end(above, 0)
                        steps.setdefault(cards, []).append(_Step(size, box, shared, values))
                if not steps:
                    self._sound.add(name)
                elif not self._examples.acts_through_formula(name):
                    yield from (self._breach(axis, own, steps[own]) for own in sorted(steps))

    def _breach(self, axis: Axis, cards: tuple[int, int], steps: list[_Step]) -> ScoreBreach:
        """The largest step that real applicants show, or else the largest, as unconfirmed."""
        name, direction = axis.feature.name, axis.feature.direction
        steps = sorted(steps, key=lambda step: -step.size)[:MAX_TRIES]
        for step in steps:
            for box in (step.worst, step.shared):
                if pair := self._examples.pair(box, axis, step.values):
                    scores = self._score(pair[0]), self._score(pair[1])
                    if (scores[1] - scores[0]) * direction > 0:
                        values = values_of(pair, name)
                        return ScoreBreach(name, direction, values, scores, cards, examples=pair)
        row, values = self._space.example(steps[0].worst), steps[0].values
        low, high = (self._score(row | {name: value}) for value in values)
        return ScoreBreach(name, direction, values, (low, high), cards, confirmed=False)

    def _crossings(self, axis: Axis) -> Iterator[tuple[tuple[int, int], Box, AxisCell, AxisCell]]:
        """Yield each way in which one feature can rise from a range to the next.

        Each has the cards before and after, the box of the other features, and the two ranges. If
        a longer rise goes against the direction, then so does one of its steps.
        """
        space, budget = self._space, StepBudget()
        # A range that holds nothing but a special code has no applicants.
        ranges = [
            cell
            for cell in axis.cells
            if cell.is_range and cell.bit & self._expected and axis.cell(cell.value) is cell
        ]
        for below, above in pairwise(ranges):
            starts = [(card, box) for card, box in self._boxes if box & below.bit]
            ends = [(card, box) for card, box in self._boxes if box & above.bit]
            budget.spend(len(starts) * len(ends))
            for (first, start), (second, end) in product(starts, ends):
                shared = (start & end & ~axis.bits) | below.bit
                if not space.is_empty(shared):
                    yield (first, second), shared, below, above

    def _largest_step(
        self, axis: Axis, cards: tuple[int, int], shared: Box, below: AxisCell, above: AxisCell
    ) -> tuple[int, Box]:
        """The most points by which one crossing goes against the direction, and for whom."""
        (first, second), name, direction = cards, axis.feature.name, axis.feature.direction
        # `shared` holds the feature at `below`, so add what its rise earns on the second card.
        points = self._space.points[second][name]
        own_step = direction * (points[above.bit] - points[below.bit])
        if first == second:
            return own_step, shared
        jump, box = self._extreme(shared, {second: direction, first: -direction})
        return jump + own_step, box

    def _extreme(self, box: Box, signs: Mapping[int, int]) -> tuple[int, Box]:
        """The highest sum of some cards' scores, each times its sign, and the box that has it."""
        points = self._space.points
        total, best = sum(sign * self._cards[card].base_points for card, sign in signs.items()), 0
        for name, axis in self._space.axes.items():
            sums = {
                cell.bit: sum(sign * points[card][name][cell.bit] for card, sign in signs.items())
                for cell in axis.cells
                if cell.bit & box
            }
            most = max(sums.values())
            total += most
            best |= sum(bit for bit, own in sums.items() if own == most)
        return total, best

    def _score(self, row: Row) -> int:
        scorer = self._predictor.scorer
        return scorer.score(row, scorer.route(row))[0]

    def _missing_wording(self) -> Iterator[Finding]:
        """Find used features with no wording. Each example is on a card that uses it, if any is."""
        policy, space = self._model.policy, self._space
        for name in space.axes:
            if policy and name in self._predictor.used_features and not policy.of(name).reason:
                using = {
                    position
                    for position, card in enumerate(self._cards)
                    if any(part.feature == name for part in card.clauses)
                    or any(part.feature == name for part in card.characteristics)
                }
                box = next((box for card, box in self._boxes if card in using), space.everything)
                yield MissingWording(name, examples=self._examples.within(box))


def _value_near_end(cell: AxisCell, end: int) -> float:
    """A range's lowest training value if `end` is 0, or its highest if -1, or else any value."""
    value = cell.marks[end] if cell.marks else cell.value
    assert isinstance(value, float)
    return value
