"""Compares what a model predicted with what was observed."""

from dataclasses import dataclass

import numpy as np

from loe_serve.evaluation.estimates import Estimate, mean, rate
from loe_serve.model.sample import Sample
from loe_serve.model.values import Flags, Floats

_MAX_DISTINCT_PREDICTIONS = 30


@dataclass(frozen=True)
class CalibrationPoint:
    """The mean prediction and the observed outcome of rows that have similar predictions."""

    rows: int
    predicted: float
    observed: Estimate


def calibration(
    sample: Sample, outputs: Floats, bad_class: int | None
) -> tuple[CalibrationPoint, ...]:
    """One point for each distinct prediction or, if there are many, for each decile.

    The prediction is the probability of the bad class. Without a bad class it is the probability
    of each row's predicted class, and for a regression it is the value of the first target.
    """
    weights, has_classes = sample.weights, bool(sample.target.classes)
    if has_classes:
        labels = outputs.argmax(axis=1) if bad_class is None else np.full(len(outputs), bad_class)
        predicted, outcomes = outputs[np.arange(len(labels)), labels], sample.y == labels
    else:
        predicted, outcomes = outputs[:, 0], sample.y[:, 0]
    estimate = rate if has_classes else mean
    return tuple(
        CalibrationPoint(
            rows=int(rows.sum()),
            predicted=float(np.average(predicted[rows], weights=weights[rows])),
            observed=estimate(outcomes[rows], weights[rows]),
        )
        for rows in _bins(predicted)
    )


def _bins(predicted: Floats) -> list[Flags]:
    """The rows of each bin, from the lowest predictions to the highest."""
    distinct, bins = np.unique(predicted, return_inverse=True)
    if len(distinct) > _MAX_DISTINCT_PREDICTIONS:
        bins = np.searchsorted(np.quantile(predicted, np.linspace(0.1, 0.9, 9)), predicted)
    return [bins == number for number in np.unique(bins)]
