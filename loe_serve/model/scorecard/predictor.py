"""A points scorecard as a predictor."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from loe_serve.model.clauses import Clause, merge
from loe_serve.model.columns import Columns
from loe_serve.model.decisions import Decision, Decisions
from loe_serve.model.features import Feature
from loe_serve.model.predictor import Predictor, Segment
from loe_serve.model.scorecard.cards import Card, Scorecard
from loe_serve.model.scorecard.scoring import Scorer
from loe_serve.model.scorecard.validation import check_scorecard
from loe_serve.model.target import Target
from loe_serve.model.values import Floats, Indices, Row


class ScorecardPredictor(Predictor):
    """Answers by the points of one card. The PD, the label and the band follow from the score.

    Arrays "by score" have one entry for each score in `scores`.
    """

    def __init__(
        self, features: Mapping[str, Feature], target: Target, scorecard: Scorecard
    ) -> None:
        super().__init__(features, target)
        self.scorecard = scorecard
        self.cards = scorecard.cards
        self.scale = scorecard.scale

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.cards, self.features)

    @cached_property
    def scores(self) -> range:
        """Every whole number from the lowest score that a card can give to the highest."""
        lowest, highest = zip(*(card.score_range for card in self.cards), strict=True)
        return range(min(lowest), max(highest) + 1)

    @cached_property
    def pd_by_score(self) -> Floats:
        return np.array([self.scale.pd(score) for score in self.scores])

    @cached_property
    def outputs_by_score(self) -> Floats:
        """The probability of each class, of shape (scores, 2)."""
        pd = self.pd_by_score
        return np.column_stack([1 - pd, pd] if self.target.bad_class else [pd, 1 - pd])

    @cached_property
    def class_by_score(self) -> Indices:
        """The predicted class. Class weights move this choice, and never the PD."""
        return np.asarray((self.outputs_by_score * self.target.class_weights).argmax(axis=1))

    @cached_property
    def band_by_score(self) -> Indices:
        """The position of each score's band, which is its segment."""
        starts = [band.from_score or 0 for band in self.scorecard.bands[1:]]
        return np.searchsorted(starts, self.scores, side="right")

    def coverage(self, card: Card) -> float:
        """A card's share of the training rows, by sample weight."""
        return sum(card.counts.weights) / sum(self.target.totals.weights)

    @property
    def format_version(self) -> int:
        return 2

    @cached_property
    def routing_features(self) -> frozenset[str]:
        """The names of the features that choose the card."""
        return frozenset(clause.feature for card in self.cards for clause in card.clauses)

    @cached_property
    def used_features(self) -> frozenset[str]:
        scored = (own.feature for card in self.cards for own in card.characteristics)
        return self.routing_features.union(scored)

    @cached_property
    def conditions(self) -> Sequence[Sequence[Clause]]:
        """Each card's route, and each of its bins together with that route."""
        groups = [card.clauses for card in self.cards[:-1]]
        for card in self.cards:
            for one in (one for own in card.characteristics for one in own.bins):
                both = merge([*card.clauses, one.clause])
                groups.append((one.clause,) if any(c.is_empty for c in both) else both)
        return groups

    @cached_property
    def segments(self) -> Sequence[Segment]:
        """The score bands, from the lowest scores to the highest."""
        bands = self.scorecard.bands
        ends = [*(band.from_score for band in bands[1:]), None]
        return [
            Segment(_band_name(band.from_score, end), band.counts.total_rows, band.counts)
            for band, end in zip(bands, ends, strict=True)
        ]

    def decide_row(self, row: Row, unseen: list[str]) -> Decision:
        card = self.scorer.route(row)
        score, bins = self.scorer.score(row, card)
        output, pd, label = self._answers[score]
        return Decision(
            self.target, row, output, card, unseen, risk=pd, score=score, bins=bins, label=label
        )

    def decide_table(self, columns: Columns) -> Decisions:
        cards, scores = self.scorer.score_table(columns)
        return Decisions(
            cards,
            np.zeros(len(columns), dtype=bool),
            scores - self.scores.start,
            self.outputs_by_score,
            self.pd_by_score,
            self.band_by_score,
            self.class_by_score,
            scores,
        )

    def validate(self) -> None:
        check_scorecard(self.scorecard, self.features, self.target)

    @cached_property
    def _answers(self) -> dict[int, tuple[tuple[float, ...], float, int]]:
        outputs = map(tuple, self.outputs_by_score.tolist())
        answers = zip(outputs, self.pd_by_score.tolist(), self.class_by_score.tolist(), strict=True)
        return dict(zip(self.scores, answers, strict=True))


def _band_name(start: int | None, end: int | None) -> str:
    """A band's name, given its first score and the first score of the next band."""
    if end is None:
        return "any score" if start is None else f"{start} and above"
    if start is None:
        return f"below {end}"
    return str(start) if end == start + 1 else f"{start} to {end - 1}"
