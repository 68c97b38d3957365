"""Soft labels for two classes, so that the search fits the risk and not the luck of the draw."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

from loe_serve.model.sample import Sample
from loe_serve.model.values import Floats
from loe_serve.train.design import Design

_TEACHER_SHARE = 0.8
_LEVELS = 5
_LEAST_ROWS = 50
_LEAST_NOISE = 0.05


def soft_labels(sample: Sample, rng: np.random.Generator) -> Floats | None:
    """Each row's probability of the second class: mostly a booster's, partly its own label.

    Each class has only a few different values, so that they fit the segments of a Problem.
    There are none for a class too small to learn from, or labels too clean to need smoothing.
    """
    if len(sample.target.classes) != 2 or np.bincount(sample.y, minlength=2).min() < _LEAST_ROWS:
        return None
    risk = _smooth_risk(sample, int(rng.integers(2**31)))
    if np.mean((risk - sample.y) ** 2) < _LEAST_NOISE * sample.y.var():
        return None
    for label in (0, 1):
        own = sample.y == label
        risk[own] = _dithered(risk[own], rng)
    return np.asarray(_TEACHER_SHARE * risk + (1 - _TEACHER_SHARE) * sample.y)


def _smooth_risk(sample: Sample, seed: int) -> Floats:
    # Small, heavily damped trees: fitted values that smooth the labels and do not repeat them.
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
    # It takes a slow path through its binning for any weights, even equal ones.
    with threadpool_limits(1, "openmp"):  # its sums would depend on the number of cores
        booster.fit(codes, sample.y, sample_weight=weights if np.ptp(weights) else None)
        return np.asarray(booster.predict_proba(codes)[:, 1])


def _dithered(values: Floats, rng: np.random.Generator) -> Floats:
    """Rounds up or down at random to a few levels, which keeps every mean."""
    levels = np.linspace(np.sqrt(values.min()), np.sqrt(values.max()), _LEVELS) ** 2
    position = np.interp(values, levels, np.arange(_LEVELS))
    return np.asarray(levels[np.floor(position + rng.random(len(values))).astype(int)])
