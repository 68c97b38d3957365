"""Counts each card and bin of a scorecard, in training and on the evaluated rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from loe_serve.evaluation.estimates import Estimate, from_tally
from loe_serve.evaluation.intervals import wilson_interval
from loe_serve.evaluation.performance import Performance, measure_performance
from loe_serve.evaluation.scored import ScoredSample
from loe_serve.evaluation.stability import psi
from loe_serve.model.sample import Sample
from loe_serve.model.scorecard.cards import Card, Characteristic, weight_of_evidence
from loe_serve.model.scorecard.predictor import ScorecardPredictor
from loe_serve.model.scorecard.scoring import NO_BIN, BinLookup, Scorer
from loe_serve.model.target import Tally, Target
from loe_serve.model.values import Flags, Indices

NO_BIN_TEXT = "any other value"


@dataclass(frozen=True)
class PartCounts:
    """The rows of one bin within its card, or of one card within the whole model."""

    rows: int
    share: float | None
    """The part's share of the whole, by weight. It is None if the whole has no rows."""
    observed: Estimate | None
    """The bad rate. It is None if the part has no rows."""
    woe: float | None
    """The weight of evidence. It is None if the part has no goods or no bads."""


@dataclass(frozen=True)
class BinEvaluation:
    """One line of a card, as it did in training and as it does on the evaluated data."""

    text: str
    points: int
    training: PartCounts
    data: PartCounts

    @property
    def differs(self) -> bool:
        """Whether the bad rate's intervals in training and in the data do not overlap."""
        before, now = self.training.observed, self.data.observed
        return before is not None and now is not None and before.differs_from(now)


@dataclass(frozen=True)
class CharacteristicEvaluation:
    """One feature on one card."""

    feature: str
    bins: tuple[BinEvaluation, ...]
    """The card's bins, and then a line for the values that no bin holds, if any row has one."""
    training_information_value: float | None
    data_information_value: float | None
    psi: float | None
    """The PSI over the bins, from training to the data. It is None if the card has no rows."""


@dataclass(frozen=True)
class CardEvaluation:
    """One card, on the rows that its route sends to it."""

    card: Card
    route: str
    """Whom the card is for, in words."""
    training: PartCounts
    data: PartCounts
    mean_pd: float | None
    performance: Performance | None
    """This and `mean_pd` are of the card's rows in the data, and None if it has none."""
    characteristics: tuple[CharacteristicEvaluation, ...]


@dataclass(frozen=True)
class CountedCard:
    """The rows that a card scores, and how they fall into its bins."""

    rows: Flags
    """Which of all the rows are the card's."""
    sample: Sample
    """Those rows alone."""
    counts: PartCounts
    characteristics: tuple[CharacteristicEvaluation, ...]


def evaluate_card(
    scored: ScoredSample, predictor: ScorecardPredictor, position: int
) -> CardEvaluation:
    """Evaluate the card at `position`, and each of its characteristics."""
    card, target = predictor.cards[position], predictor.target
    counted = count_card(predictor.cards, position, scored.sample)
    rows, performance = counted.rows, None
    if rows.any():
        outputs, classes = scored.outputs[rows], scored.classes[rows]
        performance = measure_performance(counted.sample, outputs, target.bad_class, classes)
    return CardEvaluation(
        card=card,
        route=predictor.scorecard.route_text(position, predictor.features),
        training=_in_training(card.counts, target.totals, target),
        data=counted.counts,
        mean_pd=scored.mean_risk(rows),
        performance=performance,
        characteristics=counted.characteristics,
    )


def count_card(cards: Sequence[Card], position: int, sample: Sample) -> CountedCard:
    """Count the card at `position` and all of its bins on a sample, without scoring any row."""
    card, scorer = cards[position], Scorer(cards, sample.columns.features)
    routes = scorer.route_table(sample.columns)
    rows = routes == position
    own = sample if rows.all() else sample.take(rows)
    tallies, counts = _in_data(routes, len(cards), sample, _tally_of_all(sample))
    lookups = zip(card.characteristics, scorer.lookups[position], strict=True)
    characteristics = (_characteristic(card, *pair, own, tallies[position]) for pair in lookups)
    return CountedCard(rows, own, counts[position], tuple(characteristics))


def _characteristic(
    card: Card, characteristic: Characteristic, lookup: BinLookup, sample: Sample, whole: Tally
) -> CharacteristicEvaluation:
    """Evaluate a characteristic on `sample`, which holds the rows of its card."""
    target, feature = sample.target, sample.columns.features[characteristic.feature]
    lines = [(one.clause.text(feature), one.points, one.counts) for one in characteristic.bins]
    positions = lookup.bins(sample.columns)
    is_in_no_bin = positions == NO_BIN
    in_no_bin = card.counts.without([one.counts for one in characteristic.bins])
    if in_no_bin.total_rows or is_in_no_bin.any():
        positions[is_in_no_bin] = len(lines)
        lines.append((NO_BIN_TEXT, characteristic.unseen_points, in_no_bin))
    texts, points, stored = zip(*lines, strict=True)
    training = [_in_training(tally, card.counts, target) for tally in stored]
    tallies, data = _in_data(positions, len(lines), sample, whole)
    return CharacteristicEvaluation(
        feature=feature.name,
        bins=tuple(map(BinEvaluation, texts, points, training, data)),
        training_information_value=_information_value(stored, card.counts, target),
        data_information_value=_information_value(tallies, whole, target),
        psi=psi([part.rows for part in training], [part.rows for part in data]),
    )


def _in_training(part: Tally, whole: Tally, target: Target) -> PartCounts:
    assert target.bad_class is not None
    return _counts(part, whole, target, from_tally(part, target.bad_class))


def _in_data(
    positions: Indices, parts: int, sample: Sample, whole: Tally
) -> tuple[list[Tally], list[PartCounts]]:
    """Count all the parts of a sample in one pass. `positions` holds each row's part."""
    bad = sample.target.bad_class
    assert bad is not None
    squared_weights = np.bincount(positions, sample.weights**2, parts)
    tallies, counts = sample.tallies(positions, parts), []
    for tally, squares in zip(tallies, squared_weights.tolist(), strict=True):
        observed, weight = None, sum(tally.weights)
        if tally.total_rows:
            bad_rate, effective_rows = tally.weights[bad] / weight, weight**2 / squares
            observed = Estimate(bad_rate, *wilson_interval(bad_rate, effective_rows))
        counts.append(_counts(tally, whole, sample.target, observed))
    return tallies, counts


def _counts(part: Tally, whole: Tally, target: Target, observed: Estimate | None) -> PartCounts:
    # What `Tally.without` leaves of the weights can be rounding error, so trust the rows.
    weight = sum(part.weights) if part.total_rows else 0.0
    share = weight / sum(whole.weights) if whole.total_rows else None
    return PartCounts(part.total_rows, share, observed, _woe(part, whole, target))


def _woe(part: Tally, whole: Tally, target: Target) -> float | None:
    return weight_of_evidence(part, whole, target) if all(part.rows) else None


def _information_value(parts: Sequence[Tally], whole: Tally, target: Target) -> float | None:
    """The sum over the bins of `(share of the goods - share of the bads) * weight of evidence`.

    A bin with no goods or no bads adds nothing. The result is None if every bin is like that.
    """
    terms = [
        # The two factors always have the same sign, whichever class is the bad one.
        abs((part.weights[0] / whole.weights[0] - part.weights[1] / whole.weights[1]) * woe)
        for part in parts
        if (woe := _woe(part, whole, target)) is not None
    ]
    return sum(terms) if terms else None


def _tally_of_all(sample: Sample) -> Tally:
    return sample.tally(np.ones(len(sample), dtype=bool))
