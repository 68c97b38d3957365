"""Counts a scorecard on labelled rows: its bins, baselines, score bands and calibration."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from loe_serve.errors import ModelError
from loe_serve.model.columns import Columns
from loe_serve.model.sample import Sample
from loe_serve.model.scorecard.cards import Band, Card, Characteristic, Scorecard
from loe_serve.model.scorecard.scale import Scale
from loe_serve.model.scorecard.scoring import BinLookup, Scorer
from loe_serve.model.values import Floats, Indices

_BANDS = 10
# "At or just above the cut-off" is the lowest-scoring tenth of a card's rows that pass it.
_SHARE_NEAR_CUT_OFF = 0.1
_FEWEST_NEAR_CUT_OFF = 30


def counted(scorecard: Scorecard, sample: Sample, *, calibrate: bool) -> Scorecard:
    """Count every card, bin and score band, and work out the average and unseen points.

    With `calibrate`, each card also gets the base points at which its mean PD comes nearest to the
    bad rate of its rows. Baselines at the cut-off are cleared; see `with_cut_off_baselines`.
    """
    scorer = Scorer(scorecard.cards, sample.columns.features)
    positions = scorer.route_table(sample.columns)
    scores, cards = np.empty(len(sample), dtype=np.intp), []
    for position, card in enumerate(scorecard.cards):
        rows = positions == position
        if not rows.any():
            route = scorecard.route_text(position, sample.columns.features)
            raise ModelError(f"no row of the data reaches card {position + 1} ({route})")
        own = sample if rows.all() else sample.take(rows)
        card, points = _counted_card(card, scorer.lookups[position], own)
        if calibrate:
            card = replace(card, base_points=_calibrated_base(points, own, scorecard.scale))
        scores[rows] = card.base_points + points
        cards.append(card)
    return Scorecard(scorecard.scale, tuple(cards), _bands(scores, sample))


def calibrated_base_points(scorecard: Scorecard, sample: Sample) -> list[int]:
    """The base points that `counted` would give each card to calibrate it, without counting."""
    positions, scores = Scorer(scorecard.cards, sample.columns.features).score_table(sample.columns)
    outcomes = replace(sample, columns=Columns((), (), len(sample)))
    by_card = (np.flatnonzero(positions == at) for at in range(len(scorecard.cards)))
    return [
        _calibrated_base(scores[rows] - card.base_points, outcomes.take(rows), scorecard.scale)
        for card, rows in zip(scorecard.cards, by_card, strict=True)
    ]


def with_cut_off_baselines(
    scorecard: Scorecard, columns: Columns, weights: Floats, approve_up_to: float | None
) -> Scorecard:
    """Store the average points of the applicants at or just above the approval cut-off.

    On a card where few or none pass, its highest-scoring applicants stand in. An `approve_up_to`
    of None clears these baselines, so that reasons use the average of all applicants.
    """
    if approve_up_to is None:
        cleared = (_with_baselines(c, [None] * len(c.characteristics)) for c in scorecard.cards)
        return replace(scorecard, cards=tuple(cleared))
    scorer = Scorer(scorecard.cards, columns.features)
    positions, scores = scorer.score_table(columns)
    cards = []
    for position, card in enumerate(scorecard.cards):
        rows = np.flatnonzero(positions == position)
        rows = rows[_near_cut_off(scores[rows], scorecard.scale, approve_up_to)]
        near = columns.take(rows)
        averages = [_mean(own.points(near), weights[rows]) for own in scorer.lookups[position]]
        cards.append(_with_baselines(card, averages))
    return replace(scorecard, cards=tuple(cards))


def _with_baselines(card: Card, averages: Sequence[float | None]) -> Card:
    pairs = zip(card.characteristics, averages, strict=True)
    characteristics = tuple(replace(own, cut_off_points=average) for own, average in pairs)
    return replace(card, characteristics=characteristics)


def _counted_card(card: Card, lookups: Sequence[BinLookup], sample: Sample) -> tuple[Card, Indices]:
    """The card counted on its own rows, and each row's points without the base points."""
    total, characteristics = np.zeros(len(sample), dtype=np.intp), []
    for own, lookup in zip(card.characteristics, lookups, strict=True):
        positions = lookup.bins(sample.columns)
        tallies = sample.tallies(positions, len(own.bins))
        bins = tuple(replace(one, counts=n) for one, n in zip(own.bins, tallies, strict=True))
        points = [one.points for one in bins]
        mean = _mean(np.array(points), np.array([sum(one.counts.weights) for one in bins]))
        characteristics.append(Characteristic(own.feature, bins, round(mean), mean))
        total += np.array([*points, round(mean)]).take(positions)
    counts = sample.tally(np.ones(len(sample), dtype=bool))
    return replace(card, characteristics=tuple(characteristics), counts=counts), total


def _mean(points: Indices, weights: Floats) -> float:
    # Rounded, so that the order in which a processor adds the weights cannot change the file.
    return round(float(np.average(points, weights=weights if weights.any() else None)), 6)


def _calibrated_base(points: Indices, sample: Sample, scale: Scale) -> int:
    """The base points at which the rows' mean PD is nearest to their bad rate."""
    totals, inverse = np.unique(points, return_inverse=True)
    weights = np.bincount(inverse, sample.weights)
    bad_rate = float(np.average(sample.y == sample.target.bad_class, weights=sample.weights))
    if bad_rate in (
        0,
        1,
    ):  # no finite score has such a PD, so imagine half a row of the other class
        bad_rate = abs(bad_rate - 0.5 / (len(sample) + 1))
    centre = scale.score(float(np.log(bad_rate / (1 - bad_rate))))
    low, high = centre - totals[-1], centre - totals[0]
    while high - low > 1e-6:
        middle = (low + high) / 2
        log_odds = scale.log_odds_of_bad(middle) - totals / scale.factor
        is_too_low = np.average(np.exp(-np.logaddexp(0, -log_odds)), weights=weights) > bad_rate
        low, high = (middle, high) if is_too_low else (low, middle)
    return round(float(low))


def _bands(scores: Indices, sample: Sample) -> tuple[Band, ...]:
    """Cut the scores into about ten bands with equal numbers of rows."""
    tenths = np.quantile(scores, np.arange(1, _BANDS) / _BANDS, method="higher")
    starts = [int(start) for start in np.unique(tenths) if start > scores.min()]
    tallies = sample.tallies(np.searchsorted(starts, scores, side="right"), len(starts) + 1)
    return tuple(map(Band, [None, *starts], tallies))


def _near_cut_off(scores: Indices, scale: Scale, approve_up_to: float) -> Indices:
    """The positions of the rows that score at or just above the cut-off. Ties are kept whole."""
    ordered = np.sort(scores)
    passing = (s for s in np.unique(ordered).tolist() if scale.pd(s) <= approve_up_to)
    first = int(np.searchsorted(ordered, next(passing, ordered[-1] + 1)))
    wanted = max(_FEWEST_NEAR_CUT_OFF, int(_SHARE_NEAR_CUT_OFF * (len(ordered) - first)))
    near = ordered[max(0, min(first, len(ordered) - wanted)) :][:wanted]
    return np.flatnonzero((scores >= near[0]) & (scores <= near[-1]))
