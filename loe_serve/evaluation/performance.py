"""Measures of how well a classifier or a regression predicts the outcomes."""

from dataclasses import dataclass

import numpy as np
from sklearn import metrics

from loe_serve.evaluation.estimates import Estimate, rate
from loe_serve.model.sample import Sample
from loe_serve.model.values import Floats, Indices


@dataclass(frozen=True)
class ClassifierPerformance:
    """A classifier's measures. AUC, Gini and KS are None unless the rows hold both outcomes.

    They are measured for the bad class. Without one, they are averaged over each class against the
    rest, and the Brier score is summed over the classes.
    """

    accuracy: Estimate
    auc: float | None
    gini: float | None
    ks: float | None
    brier: float


@dataclass(frozen=True)
class RegressionPerformance:
    """A regression's measures, averaged over its targets."""

    r2: float | None
    """None if a target has the same value in every row."""
    rmse: float
    mae: float
    bias: float
    """The mean of prediction minus outcome."""


Performance = ClassifierPerformance | RegressionPerformance


def measure_performance(
    sample: Sample, outputs: Floats, bad_class: int | None, classes: Indices | None = None
) -> Performance:
    """Compare class probabilities or predicted values, of shape (rows, width), with outcomes.

    `classes` holds a classifier's predicted classes. By default they are the most probable ones.
    """
    if sample.target.classes:
        predicted = outputs.argmax(axis=1) if classes is None else classes
        return _of_classifier(sample, outputs, bad_class, predicted)
    return _of_regression(sample, outputs)


def _of_classifier(
    sample: Sample, outputs: Floats, bad_class: int | None, predicted: Indices
) -> ClassifierPerformance:
    weights, width = sample.weights, outputs.shape[1]
    truth = np.eye(width, dtype=bool)[sample.y]
    measured = range(width) if bad_class is None else [bad_class]
    roc_curves = [
        metrics.roc_curve(truth[:, label], outputs[:, label], sample_weight=weights)[:2]
        for label in measured
        if truth[:, label].any() and not truth[:, label].all()
    ]
    auc = gini = ks = None
    if roc_curves:
        auc = float(np.mean([metrics.auc(fpr, tpr) for fpr, tpr in roc_curves]))
        gini = 2 * auc - 1
        ks = float(np.mean([np.abs(tpr - fpr).max() for fpr, tpr in roc_curves]))
    squared_errors = (outputs - truth)[:, measured] ** 2
    return ClassifierPerformance(
        accuracy=rate(predicted == sample.y, weights),
        auc=auc,
        gini=gini,
        ks=ks,
        brier=float(np.average(squared_errors.sum(axis=1), weights=weights)),
    )


def _of_regression(sample: Sample, outputs: Floats) -> RegressionPerformance:
    y, weights = sample.y, sample.weights
    errors, varies = outputs - y, np.ptp(y, axis=0).all()
    return RegressionPerformance(
        r2=float(metrics.r2_score(y, outputs, sample_weight=weights)) if varies else None,
        rmse=float(np.sqrt(np.average((errors**2).mean(axis=1), weights=weights))),
        mae=float(np.average(np.abs(errors).mean(axis=1), weights=weights)),
        bias=float(np.average(errors.mean(axis=1), weights=weights)),
    )
