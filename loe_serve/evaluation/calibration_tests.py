"""Tests whether PDs match the bad rates that followed: overall, and in each rule or band.

Every function takes arrays with one entry for each row. Weights are sampling weights above 0, so
their unit does not matter. The tests take the PDs as given, and defaults as independent.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, expit, logit

from loe_serve.evaluation.estimates import Estimate, rate
from loe_serve.evaluation.intervals import Z_95
from loe_serve.evaluation.significance import FALSE_ALARM_RATE, holm
from loe_serve.model.values import Flags, Floats, Indices

# A PD of 0 or 1 has no log odds, so it is moved in by this much.
_SMALLEST_PD = 1e-6
_MOST_STEPS = 50
_CONVERGED = 1e-8


@dataclass(frozen=True)
class CalibrationLine:
    """Logistic regressions of the outcome on the PD's log odds. None if the rows cannot tell."""

    intercept: Estimate | None
    """The shift in log odds that makes the mean PD right. Above 0, the PDs are too low."""
    slope: Estimate | None
    """1 is right. Below 1 the PDs are too far apart, and above 1 too close together."""


@dataclass(frozen=True)
class SegmentTest:
    """The exact binomial test of one segment's bad rate against its mean PD."""

    name: str
    rows: int
    bads: int
    mean_pd: float
    observed: Estimate
    p_value: float
    """Two-sided: twice the smaller tail."""
    adjusted_p_value: float
    """Raised by Holm's method, to allow for the number of segments tested."""

    @property
    def is_miscalibrated(self) -> bool:
        """Whether the gap is more than chance, allowing for the number of segments tested."""
        return self.adjusted_p_value < FALSE_ALARM_RATE


def calibration_line(
    risks: Floats, is_bad: Flags, weights: Floats | None = None
) -> CalibrationLine:
    """Fit the slope, and the intercept with the slope held at 1. Errors are sandwich errors."""
    if is_bad.all() or not is_bad.any():
        return CalibrationLine(None, None)
    weights = np.ones(len(risks)) if weights is None else weights / weights.mean()
    log_odds, level = np.unique(
        logit(risks.clip(_SMALLEST_PD, 1 - _SMALLEST_PD)), return_inverse=True
    )
    # Rows of equal risk are pooled, because a rule set or a scorecard has few distinct risks.
    pooled = np.array(
        [np.bincount(level, w * rows) for w in (weights, weights**2) for rows in (is_bad, ~is_bad)],
        dtype=float,
    )
    ones = np.ones_like(log_odds)
    intercept = _last_coefficient(ones[:, None], log_odds, pooled)
    of_bads, of_goods = level[is_bad], level[~is_bad]
    # If one cut-off parts the goods from the bads, the best slope is infinite.
    if of_bads.min() >= of_goods.max() or of_goods.min() >= of_bads.max():
        return CalibrationLine(intercept, None)
    terms = np.column_stack([ones, log_odds - log_odds.mean()])
    return CalibrationLine(intercept, _last_coefficient(terms, 0 * ones, pooled))


def segment_tests(
    risks: Floats,
    is_bad: Flags,
    weights: Floats | None,
    segments: Indices,
    names: Sequence[str],
) -> tuple[SegmentTest, ...]:
    """Test each segment that has rows. `segments` holds each row's position in `names`."""
    weights = np.ones(len(risks)) if weights is None else weights / weights.mean()
    by_outcome = [weights[rows] if rows.any() else weights for rows in (is_bad, ~is_bad)]
    typical = [(float(own.mean()), float((own**2).mean())) for own in by_outcome]
    results = []
    for at in np.flatnonzero(np.bincount(segments)).tolist():
        rows = np.flatnonzero(segments == at)
        bad, own = is_bad[rows], weights[rows]
        mean_pd, observed = float(np.average(risks[rows], weights=own)), rate(bad, own)
        trials = _trials(mean_pd, bad, own, typical)
        p_value = _binomial_p_value(observed.value * trials, trials, mean_pd)
        results.append((names[at], len(rows), int(bad.sum()), mean_pd, observed, p_value))
    adjusted = holm([result[-1] for result in results])
    return tuple(SegmentTest(*result, p) for result, p in zip(results, adjusted, strict=True))


def _trials(
    pd: float, is_bad: Flags, weights: Floats, typical: Sequence[tuple[float, float]]
) -> float:
    """The number of equally weighted rows whose bad rate would vary as much, if the PD is right.

    With a = sum(w^2) / sum(w) for each outcome, it is `sum(w) / ((1 - pd) a_bad + pd a_good)`.
    Kish's number would be far too low in a sample that keeps every bad and one good in ten. Each
    outcome gets one more row, of its `typical` mean weight and mean square, in case it has none.
    """
    of_bads, of_goods = (
        ((weights[rows] ** 2).sum() + square) / (weights[rows].sum() + mean)
        for rows, (mean, square) in zip((is_bad, ~is_bad), typical, strict=True)
    )
    return float(weights.sum() / ((1 - pd) * of_bads + pd * of_goods))


def _binomial_p_value(bads: float, trials: float, pd: float) -> float:
    """Twice the smaller binomial tail. The beta function extends it to fractional counts."""
    pd = min(max(pd, 0.0), 1.0)
    at_least = betainc(bads, trials - bads + 1, pd) if bads > 0 else 1.0
    at_most = betainc(trials - bads, bads + 1, 1 - pd) if bads < trials else 1.0
    return float(min(2 * at_least, 2 * at_most, 1.0))


def _last_coefficient(terms: Floats, offset: Floats, pooled: Floats) -> Estimate | None:
    """Fit a logistic regression by Newton's method, and give its last coefficient.

    `pooled` has four lines: the weight of the bads and of the goods at each row of `terms`, and
    then the sums of their squared weights. The result is None if the fit does not settle.
    """
    bads, goods, bad_squares, good_squares = pooled

    def loss(coefficients: Floats) -> float:
        log_odds = offset + terms @ coefficients
        return float((bads + goods) @ np.logaddexp(0, log_odds) - bads @ log_odds)

    coefficients = np.zeros(terms.shape[1])
    for _ in range(_MOST_STEPS):
        fitted = expit(offset + terms @ coefficients)
        curvature = (terms.T * ((bads + goods) * fitted * (1 - fitted))) @ terms
        if np.linalg.matrix_rank(curvature) < len(coefficients):
            return None
        inverse = np.linalg.inv(curvature)
        step = inverse @ terms.T @ (bads - (bads + goods) * fitted)
        if np.abs(step).max() < _CONVERGED:
            squares = bad_squares * (1 - fitted) ** 2 + good_squares * fitted**2
            margin = Z_95 * float(np.sqrt(squares @ (terms @ inverse[-1]) ** 2))
            value = float(coefficients[-1])
            return Estimate(value, value - margin, value + margin)
        # A full step overshoots when the PDs are far from the outcomes.
        limit = loss(coefficients) * (1 + _CONVERGED)
        while loss(coefficients + step) > limit and np.abs(step).max() > _CONVERGED:
            step /= 2
        coefficients += step
    return None
