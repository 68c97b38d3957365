"""Describes whom each card scores, what each value earns on it, and what approval takes."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

from loe_serve.lending.reasons.boxes import (
    ApplicantSpace,
    Box,
    Conjunction,
    StepBudget,
    intersect,
    subtract,
)
from loe_serve.model.model import Model
from loe_serve.model.policy import Action, Policy
from loe_serve.model.scorecard.predictor import ScorecardPredictor
from loe_serve.model.scorecard.scale import Scale
from loe_serve.model.scorecard.scoring import BinLookup
from loe_serve.model.scorecard.validation import MAX_SCORE
from loe_serve.model.values import Value


class CardSpace(ApplicantSpace):
    """Every possible applicant of one scorecard.

    Attributes
    ----------
    routes : list of Conjunction
        Each card's routing clauses.
    points : list of dict
        `points[card][name][bit]` is what the cell with that bit earns on that card. It is 0 for a
        feature that the card does not score.
    """

    def __init__(
        self, model: Model, predictor: ScorecardPredictor, *, with_optional: bool = False
    ) -> None:
        super().__init__(model, with_optional=with_optional)
        self.routes = [self.conjunction(card.clauses) for card in predictor.cards]
        self.points = [self._points_by_cell(lookups) for lookups in predictor.scorer.lookups]

    def boxes_of(
        self, card: int, within: Box, budget: StepBudget, without: Sequence[Conjunction] = ()
    ) -> Iterator[Box]:
        """Yield the part of `within` that a card scores, less those who meet one of `without`."""
        if not self.is_empty(within):
            routed = intersect(within, self.routes[card])
            yield from subtract(routed, [*self.routes[:card], *without], budget)

    def _points_by_cell(self, lookups: Sequence[BinLookup]) -> dict[str, dict[int, int]]:
        scored = {lookup.name: lookup for lookup in lookups}
        return {
            name: {
                cell.bit: points_of(scored[name], cell.value) if name in scored else 0
                for cell in axis.cells
            }
            for name, axis in self.axes.items()
        }


def approval_score(scale: Scale, policy: Policy) -> int:
    """The lowest score that the cut-offs approve, whether or not a card can give it."""
    scores = range(-MAX_SCORE, MAX_SCORE + 1)
    return scores.start + bisect_left(
        scores, True, key=lambda score: policy.action_at(scale.pd(score)) is Action.APPROVE
    )


def points_of(lookup: BinLookup, value: Value) -> int:
    """The points that one value earns in a characteristic."""
    return lookup.points_of_bin[lookup.bin_of_cell[lookup.cells.index(value)]]
