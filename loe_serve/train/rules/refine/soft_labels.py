"""Smooths the labels of two classes, so that the search fits the risk and not its noise."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

from loe_serve.model.sample import Sample
from loe_serve.model.values import Floats
from loe_serve.train.design import Design

_BOOSTER_SHARE = 0.8
_LEVELS = 5
_MIN_CLASS_ROWS = 50
# If the booster leaves less than this share of the labels' variance unexplained, they are clean.
_MIN_NOISE = 0.05


def soft_labels(sample: Sample, rng: np.random.Generator) -> Floats | None:
    """Each row's soft label: 0.8 * a booster's probability of the second class + 0.2 * its label.

    Within each class the probabilities are rounded to a few levels, so that all rows in a block of
    `SearchData` have the same soft label.

    Returns None unless there are two classes, each with enough rows, and the labels are noisy.
    """
    if len(sample.target.classes) != 2:
        return None
    if np.bincount(sample.y, minlength=2).min() < _MIN_CLASS_ROWS:
        return None
    risk = _boosted_risk(sample, int(rng.integers(2**31)))
    if np.mean((risk - sample.y) ** 2) < _MIN_NOISE * sample.y.var():
        return None
    for label in (0, 1):
        own = sample.y == label
        risk[own] = _round_at_random(risk[own], rng)
    return np.asarray(_BOOSTER_SHARE * risk + (1 - _BOOSTER_SHARE) * sample.y)


def _boosted_risk(sample: Sample, seed: int) -> Floats:
    """Fit a booster, and return its probability of the second class for the same rows."""
    # The trees are small and heavily regularised, so that they do not memorise the labels.
    booster = HistGradientBoostingClassifier(
        max_iter=60,
        learning_rate=0.15,
        max_leaf_nodes=8,
        min_samples_leaf=30,
        l2_regularization=30,
        max_features=0.3,
        early_stopping=False,
        random_state=seed,
    )
    weights = sample.learning_weights / sample.learning_weights.mean()
    design = Design(sample)
    codes = design.rank_codes[:, ~np.isnan(design.rank_codes).all(axis=0)]
    # One thread, or else the booster's sums would depend on the number of cores.
    with threadpool_limits(1, "openmp"):
        # Equal weights are left out, because any weights slow down the booster's binning.
        booster.fit(codes, sample.y, sample_weight=weights if np.ptp(weights) else None)
        return np.asarray(booster.predict_proba(codes)[:, 1])


def _round_at_random(values: Floats, rng: np.random.Generator) -> Floats:
    """Round each value up or down to one of a few levels, so that on average it is unchanged."""
    levels = np.linspace(np.sqrt(values.min()), np.sqrt(values.max()), _LEVELS) ** 2
    position = np.interp(values, levels, np.arange(_LEVELS))
    return np.asarray(levels[np.floor(position + rng.random(len(values))).astype(int)])
