"""Weighted rates and means, each with its 95% interval."""

import numpy as np
from scipy import stats

from loe_serve.evaluation.intervals import Estimate as Estimate
from loe_serve.evaluation.intervals import effective_rows as effective_rows
from loe_serve.evaluation.intervals import wilson_interval
from loe_serve.model.target import Tally
from loe_serve.model.values import Flags, Floats


def rate(hits: Flags, weights: Floats) -> Estimate:
    """The weighted share of true values in one or more rows, with Wilson's interval."""
    return _wilson(float(np.average(hits, weights=weights)), effective_rows(weights))


def mean(values: Floats, weights: Floats) -> Estimate:
    """The weighted mean of one or more rows, with Student's t interval."""
    centre = float(np.average(values, weights=weights))
    variance = float(np.average((values - centre) ** 2, weights=weights))
    return _student(centre, variance, effective_rows(weights))


def from_tally(tally: Tally, position: int) -> Estimate | None:
    """The rate of one class, or the mean of one target, from counts that a model stores.

    It is None if the tally has no rows. A tally does not record how uneven the weights were, so
    the interval uses the plain number of rows.
    """
    if not tally.total_rows:
        return None
    if tally.means:
        return _student(tally.means[position], tally.variances[position], tally.total_rows)
    return _wilson(tally.weights[position] / sum(tally.weights), tally.total_rows)


def _wilson(share: float, rows: float) -> Estimate:
    return Estimate(share, *wilson_interval(share, rows))


def _student(centre: float, variance: float, rows: float) -> Estimate:
    if rows < 2:
        return Estimate(centre)
    half_width = float(stats.t.ppf(0.975, rows - 1) * np.sqrt(variance / (rows - 1)))
    return Estimate(centre, centre - half_width, centre + half_width)
