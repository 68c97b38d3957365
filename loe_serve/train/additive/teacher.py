"""The teacher: a smooth model of the risk, whose probabilities a card learns to imitate."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag, lapack
from scipy.special import expit, logit, ndtri

from loe_serve.model.values import Floats
from loe_serve.train.additive.prebins import Prebins
from loe_serve.train.additive.table import BinnedTable

_ROUNDS = 7
_LONGEST_STEP = 4.0
_OUTCOME_SHARE = 0.1

# The prior. Its variances are in squared log-odds, and are multiplied by the feature's spread.
_TREND_VARIANCE = 0.4
_LISTED_VARIANCE = 0.5
_INTERCEPT_VARIANCE = 100.0
_FIRST_SPREAD = 0.3
_SPREAD_LIMITS = (1e-4, 25.0)
# How strongly each feature's spread is drawn to the typical one, in degrees of freedom.
_POOLING = 0.5


@dataclass(frozen=True)
class Teacher:
    """An effect for every prebin, and the log-odds that they give the table's rows."""

    effects: Floats
    log_odds: Floats


def fit_teacher(table: BinnedTable, offset: Floats | None = None) -> Teacher:
    """Fit a logistic model in which neighbouring prebins have similar effects.

    The effects minimise the log loss plus `sum(effects' @ precision @ effects / spread) / 2` over
    the features. `precision` says which shapes are plausible. `spread` says how large a feature's
    effects are likely to be, and is estimated from the data between the Newton steps. So a feature
    that carries no signal is shrunk to nothing, and no penalty has to be tuned.

    With an `offset`, the effects are what this table's rows add to those log-odds.
    """
    precisions = [_prior_precision(prebins) for prebins in table.prebins]
    spreads = np.full(len(precisions), _FIRST_SPREAD)
    effects = np.zeros(table.width)
    if offset is None:
        effects[0] = logit((table.weights @ table.is_bad + 0.5) / (table.weights.sum() + 1))
        offset = np.zeros(len(table))
    log_odds = offset + effects[0]
    for _ in range(_ROUNDS):
        loss = table.quadratic(table.is_bad, log_odds, offset)
        penalties = (own / spread for own, spread in zip(precisions, spreads, strict=True))
        covariance = inverse(loss.curvature + block_diag(1 / _INTERCEPT_VARIANCE, *penalties))
        proposed = covariance @ loss.pull
        if precisions:
            spreads = _estimated_spreads(table.spans, precisions, spreads, proposed, covariance)
        # A full Newton step can overshoot badly where a small group is far from the average.
        change = table.log_odds(proposed - effects)
        share = _LONGEST_STEP / max(np.abs(change).max(), _LONGEST_STEP)
        effects, log_odds = effects + share * (proposed - effects), log_odds + share * change
    return Teacher(effects, log_odds)


def soft_labels(table: BinnedTable, log_odds: Floats) -> Floats:
    """What a card is fitted to: mostly the teacher's probability, and a little of the outcome."""
    return np.asarray((1 - _OUTCOME_SHARE) * expit(log_odds) + _OUTCOME_SHARE * table.is_bad)


def inverse(matrix: Floats) -> Floats:
    """Invert a symmetric, positive definite matrix. Cholesky's method needs a third of the work."""
    factor, failure = lapack.dpotrf(matrix, lower=True)
    if failure:
        raise np.linalg.LinAlgError("the matrix is not positive definite")
    lower, _ = lapack.dpotri(factor, lower=True)
    return np.asarray(lower + np.tril(lower, -1).T)


def _prior_precision(prebins: Prebins) -> Floats:
    """The inverse covariance of one feature's effects, before any row is seen.

    The ranges' effects are a straight trend plus a random walk. Each listed value is on its own.
    """
    ranges, count = prebins.ranges, len(prebins)
    covariance = np.zeros((count, count))
    if ranges > 1:
        steps = np.tri(ranges, ranges - 1, -1)
        steps -= steps.mean(axis=0)
        trend = ndtri((np.arange(ranges) + 0.5) / ranges)
        # The more steps the walk has, the smaller each is.
        walk = steps @ steps.T / (ranges - 1) ** 0.75
        covariance[:ranges, :ranges] = walk + _TREND_VARIANCE * np.outer(trend, trend)
    listed = np.arange(ranges, count)
    covariance[listed, listed] = _LISTED_VARIANCE
    # A common level makes the matrix invertible. The intercept takes it over.
    return inverse(covariance + 1.0)


def _estimated_spreads(
    spans: Sequence[slice],
    precisions: Sequence[Floats],
    spreads: Floats,
    effects: Floats,
    covariance: Floats,
) -> Floats:
    """One step of MacKay's update toward the spreads under which the outcomes are most likely.

    A feature's spread is the squared size of its effects, over the number of them that the data
    determines: `effects' @ precision @ effects / (count - trace(covariance @ precision) / spread)`.
    """
    sizes, determined = np.empty(len(spreads)), np.empty(len(spreads))
    for at, (span, precision) in enumerate(zip(spans, precisions, strict=True)):
        sizes[at] = effects[span] @ precision @ effects[span]
        determined[at] = len(precision) - np.sum(covariance[span, span] * precision) / spreads[at]
    for _ in range(2):
        typical = np.exp(np.log(spreads).mean())
        spreads = (sizes + _POOLING * typical) / (determined + _POOLING)
    return np.clip(spreads, *_SPREAD_LIMITS)
