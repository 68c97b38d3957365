"""Fits the points of a card's bins to labelled rows. docs/build/editing.md describes the method."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from loe_serve.errors import DataError
from loe_serve.lending.review.scorecard.bins import range_positions
from loe_serve.lending.review.scorecard.logistic import BinRegression
from loe_serve.model.clauses import Clause
from loe_serve.model.features import Feature
from loe_serve.model.sample import Sample
from loe_serve.model.scorecard.cards import Card, Characteristic
from loe_serve.model.scorecard.scale import Scale
from loe_serve.model.scorecard.scoring import BinLookup
from loe_serve.model.values import Flags, Floats

# As if each bin's log-odds were known beforehand to within 0.5. It matters only for small bins.
_RIDGE = 4.0
# For each row. It is large enough to hold an average to within a small part of a point.
_STIFFNESS = 100.0


def refitted(card: Card, rows: Sample, scale: Scale, held: Collection[Clause]) -> Card:
    """Fit the points of each bin whose clause is not `held`. The base points are left as they are.

    `rows` are those that the card scores, and each must have a bin in every characteristic.
    """
    features, characteristics = rows.columns.features, card.characteristics
    # The first effect is the intercept. Each characteristic then has one effect for each bin.
    edges = np.cumsum([1, *(len(own.bins) for own in characteristics)]).tolist()
    spans = [slice(*ends) for ends in pairwise(edges)]
    regression, shares = _regression(card, rows, scale, held, spans)

    limits, without_shape = [], []
    for own, span in zip(characteristics, spans, strict=True):
        if regression.is_free[span].any():
            order = [span.start + at for at in range_positions(own)]
            steps = _allowed_steps(own, features[own.feature], held)
            limits += _limits(order, steps, regression.is_free)
            if steps and not any(steps):
                without_shape.append(order)
    effects = regression.solve(np.reshape(limits, (-1, edges[-1])))
    if without_shape:
        for order in without_shape:
            steps = [_trend(effects[order], shares[order])] * (len(order) - 1)
            limits += _limits(order, steps, regression.is_free)
        effects = regression.solve(np.reshape(limits, (-1, edges[-1])))

    fitted = (
        _rounded(own, effects[span] * scale.factor, regression.is_free[span])
        for own, span in zip(characteristics, spans, strict=True)
    )
    return replace(card, characteristics=tuple(fitted))


def goes_against_direction(points: Sequence[int], feature: Feature) -> bool:
    """Whether the points of a feature's ranges, lowest first, break its declared direction."""
    return any((above - below) * feature.direction > 0 for below, above in pairwise(points))


def _regression(
    card: Card, rows: Sample, scale: Scale, held: Collection[Clause], spans: Sequence[slice]
) -> tuple[BinRegression, Floats]:
    """The regression on the log-odds of a good outcome, and each effect's share of the rows."""
    terms = [np.zeros(len(rows), dtype=np.intp)]
    for own, span in zip(card.characteristics, spans, strict=True):
        lookup = BinLookup(own, rows.columns.features[own.feature])
        terms.append(span.start + lookup.bins(rows.columns))
    bins = [one for own in card.characteristics for one in own.bins]
    is_free = np.array([True, *(one.clause not in held for one in bins)])
    weights, is_good = rows.weights / rows.weights.mean(), rows.y != rows.target.bad_class
    shares = np.sum([np.bincount(term, weights, len(is_free)) for term in terms], 0) / len(rows)
    start = np.array([0, *(one.points for one in bins)]) / scale.factor
    start[0] = np.log(weights[is_good].sum() / weights[~is_good].sum()) - shares @ start

    penalty = np.diag([1e-6, *[_RIDGE] * len(bins)])
    for span in spans:
        # Beside a held bin, the other bins keep their average. Otherwise the fit would undo the
        # held points, by moving all the others as far and the intercept back.
        others = shares[span] * is_free[span]
        if not is_free[span].all() and others.any():
            others /= others.sum()
            penalty[span, span] += _STIFFNESS * len(rows) * np.outer(others, others)
    return BinRegression(terms, is_good, weights, start, is_free, penalty), shares


def _allowed_steps(own: Characteristic, feature: Feature, held: Collection[Clause]) -> list[int]:
    """How the points may go from each range to the next: 1 is up, -1 is down, and 0 is either.

    Without a declared direction they go as they do now, so a refit never adds a turn.
    """
    ranges = [own.bins[at] for at in range_positions(own)]
    if feature.direction:
        if goes_against_direction([one.points for one in ranges if one.clause in held], feature):
            raise DataError(
                f"the points set for {feature.name!r} go against its declared direction, "
                "so no refit can keep both"
            )
        return [-feature.direction] * (len(ranges) - 1)
    now: list[int] = np.sign(np.diff([one.points for one in ranges])).astype(int).tolist()
    steps, last = [], next((step for step in now if step), 0)
    for at, step in enumerate(now):
        # A level step goes the way of the one before it. Just before a turn it may go either way.
        last = step or last
        steps.append(0 if not step and now[at + 1 : at + 2] == [-last] else last)
    return steps


def _limits(order: Sequence[int], steps: Sequence[int], is_free: Flags) -> list[Floats]:
    """A row of the regression's limits for each step that has a direction and a free bin."""
    rows = []
    for (below, above), step in zip(pairwise(order), steps, strict=True):
        if step and (is_free[below] or is_free[above]):
            rows.append(np.zeros(len(is_free)))
            rows[-1][[below, above]] = -step, step
    return rows


def _trend(effects: Floats, shares: Floats) -> int:
    """1 if the effects of some ranges mostly rise, and -1 if they mostly fall."""
    centred_ranks = np.cumsum(shares) - shares / 2 - shares.sum() / 2
    return 1 if (shares * centred_ranks) @ effects >= 0 else -1


def _rounded(own: Characteristic, points: Floats, is_free: Flags) -> Characteristic:
    """Give the bins whole points. As in training the riskiest gets 0, unless some are held."""
    if is_free.all():
        points = points - points.min()
    # Bins that a limit has tied differ in their last digits, which must not round apart.
    whole = np.round(np.round(points, 3)).astype(int).tolist()
    bins = (replace(one, points=new) for one, new in zip(own.bins, whole, strict=True))
    return replace(own, bins=tuple(bins))
