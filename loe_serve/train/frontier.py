"""Measures how well rule sets of several sizes do on held-out rows, for choosing a size."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import train_test_split

from loe_serve.errors import DataError
from loe_serve.model.model import Model
from loe_serve.model.values import Floats
from loe_serve.train.progress import reporting, track

_SIZES = (2, 4, 6, 8, 12, 16)


@dataclass(frozen=True)
class FrontierPoint:
    """One rule set's size, and its weighted scores on the held-out rows.

    A classifier has `accuracy` and `auc`, and a regression has `r_squared`.
    """

    max_rules: int
    """The limit that the rule set was fitted with. It may have fewer rules."""
    rules: int
    clauses: int
    full_matches: float
    """The share of the rows for which some rule holds in full."""
    accuracy: float | None = None
    auc: float | None = None
    """The mean, over the classes, of the AUC of that class against the rest."""
    r_squared: float | None = None


def held_out_frontier(
    estimator: Any, frame: pd.DataFrame, y: "pd.Series[Any]", weights: Floats | None
) -> list[FrontierPoint]:
    """Fit a rule set of each size on three quarters of the rows, and score it on the rest.

    The sizes are a fixed list and the estimator's own `max_rules`. All of them use the same split,
    which keeps the shares of the classes and leaves out rows of weight 0.
    """
    weights = np.ones(len(y)) if weights is None else weights
    try:
        rows, held_out = train_test_split(
            np.flatnonzero(weights),
            test_size=0.25,
            random_state=estimator.random_state,
            stratify=y[weights > 0] if is_classifier(estimator) else None,
        )
    except ValueError:
        raise DataError("there are too few rows of some class to hold a quarter out") from None
    sizes, points = sorted({*_SIZES, estimator.max_rules}), []
    for size in track(sizes, "Fitting each size", len(sizes)):
        with reporting(lambda *_: None):  # Report progress by size, and hide each fit's stages.
            fitted = clone(estimator).set_params(max_rules=size)
            model = fitted.fit(frame.iloc[rows], y.iloc[rows], weights[rows]).model_
        points.append(
            _measure(size, model, frame.iloc[held_out], y.to_numpy()[held_out], weights[held_out])
        )
    return points


def _measure(
    max_rules: int, model: Model, frame: pd.DataFrame, y: Any, weights: Floats
) -> FrontierPoint:
    """Score one fitted rule set on the held-out rows."""
    decisions, target = model.decide_table(model.read(frame)), model.target
    predicted = target.predictions(decisions.outputs)
    accuracy = auc = r_squared = None
    if target.classes:
        areas = [
            roc_auc_score(y == label, probabilities, sample_weight=weights)
            for label, probabilities in zip(target.labels, decisions.outputs.T, strict=True)
            if 0 < (y == label).mean() < 1  # An AUC needs rows both in and out of the class.
        ]
        accuracy, auc = float(np.average(predicted == y, weights=weights)), float(np.mean(areas))
    else:
        r_squared = float(r2_score(y, predicted, sample_weight=weights))
    return FrontierPoint(
        max_rules=max_rules,
        rules=len(model.rules),
        clauses=sum(len(rule.clauses) for rule in model.rules),
        full_matches=float(1 - np.average(decisions.partial, weights=weights)),
        accuracy=accuracy,
        auc=auc,
        r_squared=r_squared,
    )
