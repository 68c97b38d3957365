"""Held-out quality against the number of rules, for choosing a size."""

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


def held_out_frontier(
    estimator: Any, frame: pd.DataFrame, y: "pd.Series[Any]", weights: Floats | None
) -> list[dict[str, float]]:
    """One fit for each size on three quarters of the rows, scored on the rest."""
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
        with reporting(lambda *_: None):
            fitted = clone(estimator).set_params(max_rules=size)
            model = fitted.fit(frame.iloc[rows], y.iloc[rows], weights[rows]).model_
        scores = _scores(model, frame.iloc[held_out], y.to_numpy()[held_out], weights[held_out])
        clauses = sum(len(rule.clauses) for rule in model.rules)
        points.append({"--max-rules": size, "Rules": len(model.rules), "Clauses": clauses} | scores)
    return points


def _scores(model: Model, frame: pd.DataFrame, y: Any, weights: Floats) -> dict[str, float]:
    decisions, target = model.decide_table(model.read(frame)), model.target
    predicted = target.predictions(decisions.outputs)
    if target.classes:
        areas = [
            roc_auc_score(y == label, shares, sample_weight=weights)
            for label, shares in zip(target.labels, decisions.outputs.T, strict=True)
            if 0 < (y == label).mean() < 1
        ]
        scores = {"Accuracy": np.average(predicted == y, weights=weights), "AUC": np.mean(areas)}
    else:
        scores = {"R²": r2_score(y, predicted, sample_weight=weights)}
    scores["Full matches"] = 1 - np.average(decisions.partial, weights=weights)
    return {name: float(value) for name, value in scores.items()}
