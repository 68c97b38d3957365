"""Judges whether a column's rare categories say anything about the outcome."""

import numpy as np

from loe_serve.model.values import Flags, Floats, Indices

RARE_ROWS = 30
"""A category with fewer rows than this is rare."""
MANY_RARE = 10
"""From this many rare categories on, some are sure to look good or bad by luck alone."""
_CLEAR_STANDARD_ERRORS = 4.0


def many_rare(counts: Indices) -> Flags:
    """Given each category's rows, flag the rare ones. If they are only a few, flag none."""
    is_rare = (counts > 0) & (counts < RARE_ROWS)
    return np.asarray(is_rare & (np.count_nonzero(is_rare) >= MANY_RARE))


def differ_beyond_chance(groups: Indices, outcomes: Floats, weights: Floats) -> bool:
    """Whether groups of rows differ in their outcomes by clearly more than shuffled rows would.

    The statistic is the sum of squares between the groups, in units of the outcomes' variance. For
    two classes that is chi-squared. Tables of chi-squared do not hold for groups of a few rows, so
    it is compared with its mean and variance under shuffling, which allow for the kurtosis.
    """
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    rows, count = len(groups), len(sizes)
    if not 1 < count < rows or not np.ptp(outcomes):
        return False
    residuals = weights * (outcomes - np.average(outcomes, weights=weights))
    residuals /= np.abs(residuals).max()  # keeps the squares within float64
    residuals /= residuals.std()
    between = (np.bincount(groups, residuals) ** 2 / sizes).sum()
    kurtosis = max(float(np.mean(residuals**4)) - 3, 0.0)
    variance = 2 * (count - 1) * (rows - count) / rows
    variance += kurtosis * max((1 / sizes).sum() - count**2 / rows, 0.0)
    return bool(between - (count - 1) * rows / (rows - 1) > _CLEAR_STANDARD_ERRORS * variance**0.5)
