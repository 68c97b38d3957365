"""The characteristic analysis: what accounts for the shift in a scorecard's mean score.

With w a card's share of the rows, s a bin's share of its card's rows, and a prime for live::

    card mix       = sum over the cards of (w' - w) * (the card's mean score in training)
    characteristic = sum over its cards and bins of w' * (s' - s) * (the bin's points)

The card mix and the characteristics add up to the live mean score minus the training mean score.
Like the PSI, the shares count rows and ignore sample weights.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

from loe_serve.errors import DataError
from loe_serve.model.scorecard.cards import Card, Characteristic
from loe_serve.model.scorecard.predictor import ScorecardPredictor
from loe_serve.model.values import Row
from loe_serve.v1.audit_pb2 import Outcome


@dataclass(frozen=True)
class BinShift:
    """How the share of one bin of one card has moved."""

    card: int
    """The card's number, counted from 1."""
    name: str
    points: int
    training_share: float
    live_share: float
    """Both are shares of the card's rows."""
    shift: float
    """The bin's part of its characteristic's shift. Its points count from the training average."""


@dataclass(frozen=True)
class CharacteristicShift:
    """The change in the mean score that one feature's bins account for, over all the cards."""

    name: str
    shift: float
    bins: list[BinShift]


@dataclass(frozen=True)
class ScoreShift:
    """The change in the mean score, split into the mix of cards and the characteristics."""

    decisions: int
    """The decisions that still have their inputs. Only they are in these figures."""
    training_mean: float
    live_mean: float
    card_mix: float
    """The points that the change in the cards' shares accounts for."""
    characteristics: list[CharacteristicShift]
    """From the largest shift, up or down, to the smallest."""


class BinCounter:
    """Running counts of a scorecard's decisions by card and bin."""

    def __init__(self, predictor: ScorecardPredictor) -> None:
        self._predictor = predictor
        self._total_score = 0
        self._by_card = [0] * len(predictor.cards)
        # A characteristic's last count is of the values that no bin holds, so NO_BIN finds it.
        self._by_bin = [
            [[0] * (len(own.bins) + 1) for own in card.characteristics] for card in predictor.cards
        ]

    def add(self, row: Row, outcome: Outcome) -> None:
        """Count one decision. A DataError is raised if its inputs do not give its logged score."""
        scorer = self._predictor.scorer
        card = scorer.route(row)
        score, bins = scorer.score(row, card)
        if score != outcome.score:
            raise DataError(f"the inputs score {score}, and the log has {outcome.score}")
        self._total_score += score
        self._by_card[card] += 1
        for counts, position in zip(self._by_bin[card], bins, strict=True):
            counts[position] += 1

    def shift(self) -> ScoreShift | None:
        """Account for the change in the mean score. It is None if no decision was counted."""
        cards, decisions = self._predictor.cards, sum(self._by_card)
        if not decisions:
            return None
        means = [
            card.base_points + sum(_mean_points(card, own) for own in card.characteristics)
            for card in cards
        ]
        training_mean = fmean(means, [card.counts.total_rows for card in cards])
        by_feature = defaultdict(list)
        for feature, one in self._bin_shifts():
            by_feature[feature].append(one)
        characteristics = [
            CharacteristicShift(feature, sum(one.shift for one in bins), bins)
            for feature, bins in by_feature.items()
        ]
        return ScoreShift(
            decisions=decisions,
            training_mean=training_mean,
            live_mean=self._total_score / decisions,
            card_mix=fmean(means, self._by_card) - training_mean if cards[1:] else 0.0,
            characteristics=sorted(characteristics, key=lambda one: -abs(one.shift)),
        )

    def _bin_shifts(self) -> Iterator[tuple[str, BinShift]]:
        """Each bin of each card that has live decisions, with the name of its feature."""
        for position, card in enumerate(self._predictor.cards):
            if self._by_card[position]:
                for own, live in zip(card.characteristics, self._by_bin[position], strict=True):
                    yield from ((own.feature, one) for one in self._shifts(position, own, live))

    def _shifts(self, position: int, own: Characteristic, live: list[int]) -> Iterator[BinShift]:
        card, feature = self._predictor.cards[position], self._predictor.features[own.feature]
        card_share = self._by_card[position] / sum(self._by_card)
        names = [*(one.clause.text(feature) for one in own.bins), "any other value"]
        average = _mean_points(card, own)
        lines = zip(names, _points(own), _training_rows(card, own), live, strict=True)
        for name, points, training_rows, live_rows in lines:
            if training_rows or live_rows:
                before = training_rows / card.counts.total_rows
                now = live_rows / self._by_card[position]
                shift = card_share * (now - before) * (points - average)
                yield BinShift(position + 1, name, points, before, now, shift)


def _points(own: Characteristic) -> list[int]:
    """The points of each bin, and then of the values that no bin holds."""
    return [*(one.points for one in own.bins), own.unseen_points]


def _training_rows(card: Card, own: Characteristic) -> list[int]:
    """The training rows in each bin, and then those that no bin holds."""
    rows = [one.counts.total_rows for one in own.bins]
    return [*rows, card.counts.total_rows - sum(rows)]


def _mean_points(card: Card, own: Characteristic) -> float:
    """The mean points in training. The model's own `mean_points` are by sample weight."""
    return fmean(_points(own), _training_rows(card, own))
