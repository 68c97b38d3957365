"""Weighted statistics with 95% intervals. A figure that the rows cannot give is None."""

from typing import Any

import numpy as np
from scipy.stats import t
from sklearn import metrics

from loe_serve.evaluation.intervals import wilson_interval
from loe_serve.model.sample import Sample
from loe_serve.model.target import Tally
from loe_serve.model.values import Flags, Floats

Figures = dict[str, Any]

_MOST_CALIBRATION_POINTS = 30


def wilson(share: float, rows: float) -> Figures:
    low, high = wilson_interval(share, rows)
    return {"value": share, "low": low, "high": high}


def rate(hits: Flags, weights: Floats) -> Figures | None:
    if not len(hits):
        return None
    return wilson(float(np.average(hits, weights=weights)), _effective_rows(weights))


def mean(values: Floats, weights: Floats) -> Figures | None:
    if not len(values):
        return None
    centre = float(np.average(values, weights=weights))
    variance = float(np.average((values - centre) ** 2, weights=weights))
    return _student(centre, variance, _effective_rows(weights))


def tally_rate(tally: Tally, position: int) -> Figures | None:
    """From stored counts, which do not say how uneven the weights were."""
    if not tally.total_rows:
        return None
    if tally.means:
        return _student(tally.means[position], tally.variances[position], tally.total_rows)
    return wilson(tally.weights[position] / sum(tally.weights), tally.total_rows)


def performance(sample: Sample, outputs: Floats, bad: int | None) -> Figures:
    y, weights = sample.y, sample.weights
    if not sample.target.classes:
        errors = outputs - y
        varies = np.ptp(y, axis=0).all()
        return {
            "r2": float(metrics.r2_score(y, outputs, sample_weight=weights)) if varies else None,
            "rmse": float(np.sqrt(np.average((errors**2).mean(axis=1), weights=weights))),
            "mae": float(np.average(np.abs(errors).mean(axis=1), weights=weights)),
            "bias": float(np.average(errors.mean(axis=1), weights=weights)),
        }
    truth = np.eye(outputs.shape[1], dtype=bool)[y]
    classes = range(outputs.shape[1]) if bad is None else [bad]
    curves = [
        metrics.roc_curve(truth[:, own], outputs[:, own], sample_weight=weights)[:2]
        for own in classes
        if truth[:, own].any() and not truth[:, own].all()
    ]
    auc = float(np.mean([metrics.auc(*curve) for curve in curves])) if curves else None
    squared = (outputs - truth)[:, classes] ** 2
    return {
        "accuracy": rate(outputs.argmax(axis=1) == y, weights),
        "auc": auc,
        "gini": None if auc is None else 2 * auc - 1,
        "ks": float(np.mean([np.abs(hit - miss).max() for miss, hit in curves]))
        if curves
        else None,
        "brier": float(np.average(squared.sum(axis=1), weights=weights)),
    }


def calibration(sample: Sample, outputs: Floats, bad: int | None) -> list[Figures]:
    """Predicted against observed, for each distinct prediction or for each tenth of them.

    It is of the bad class, or else of the predicted class, or of a regression's first output.
    """
    if not sample.target.classes:
        predicted, observed, estimate = outputs[:, 0], sample.y[:, 0], mean
    else:
        own = outputs.argmax(axis=1) if bad is None else np.full(len(outputs), bad)
        predicted, observed = outputs[np.arange(len(own)), own], sample.y == own
        estimate = rate  # type: ignore[assignment]
    groups: Any = predicted
    if len(np.unique(predicted)) > _MOST_CALIBRATION_POINTS:
        groups = np.searchsorted(np.quantile(predicted, np.linspace(0.1, 0.9, 9)), predicted)
    return [
        {
            "rows": int(rows.sum()),
            "predicted": float(np.average(predicted[rows], weights=sample.weights[rows])),
            "observed": estimate(observed[rows], sample.weights[rows]),
        }
        for rows in (groups == group for group in np.unique(groups))
    ]


def _effective_rows(weights: Floats) -> float:
    """Kish's number of equal rows that would be as informative."""
    return float(weights.sum() ** 2 / (weights**2).sum())


def _student(centre: float, variance: float, rows: float) -> Figures:
    if rows < 2:
        return {"value": centre, "low": None, "high": None}
    half = float(t.ppf(0.975, rows - 1) * np.sqrt(variance / (rows - 1)))
    return {"value": centre, "low": centre - half, "high": centre + half}
