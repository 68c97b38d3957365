"""Smooths the labels of two classes, so that the search fits the risk and not its noise."""

import numpy as np

from loe_serve.model.values import Floats
from loe_serve.train.rules.estimates import SmoothSample
from loe_serve.train.rules.risk import MIN_CLASS_ROWS

_OUTCOME_SHARE = 0.15
_LEVELS = 8
_LEVEL_ROUNDS = 10
# Labels are clean if the smooth risk leaves less than this share of their variance unexplained.
_MIN_NOISE = 0.05


def soft_labels(smooth: SmoothSample) -> Floats | None:
    """Each row's soft label: mostly its smooth probability of the second class, partly its label.

    Within each class the probabilities are rounded to a few levels, so that all rows in a block of
    `SearchData` have the same soft label.

    Returns None unless there are two classes, each with enough rows, and the labels are noisy.
    """
    y, target = smooth.rows.y, smooth.rows.target
    if len(target.classes) != 2 or np.bincount(y, minlength=2).min() < MIN_CLASS_ROWS:
        return None
    risk = smooth.risks if smooth.bad_class else 1 - smooth.risks
    if np.mean((risk - y) ** 2) < _MIN_NOISE * y.var():
        return None
    first_weight, second_weight = target.class_weights
    risk = risk * second_weight / (risk * second_weight + (1 - risk) * first_weight)
    for label in (0, 1):
        risk[y == label] = _rounded(risk[y == label])
    return np.asarray((1 - _OUTCOME_SHARE) * risk + _OUTCOME_SHARE * y)


def _rounded(risks: Floats) -> Floats:
    """Group similar probabilities by k-means, and replace each by the mean of its group."""
    # On this scale, a step of the same size matters equally at any level of risk.
    angles = np.arcsin(np.sqrt(risks))
    centres = np.unique(np.quantile(angles, (np.arange(_LEVELS) + 0.5) / _LEVELS))
    for _ in range(_LEVEL_ROUNDS):
        nearest = np.searchsorted((centres[1:] + centres[:-1]) / 2, angles)
        _, groups, sizes = np.unique(nearest, return_inverse=True, return_counts=True)
        centres = np.bincount(groups, angles) / sizes
    return np.asarray((np.bincount(groups, risks) / sizes)[groups])
