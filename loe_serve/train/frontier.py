"""Measures how well models of several sizes do on held-out rows, for choosing a size."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import train_test_split

from loe_serve.errors import DataError
from loe_serve.lending.policy.config import read_config
from loe_serve.model.model import Model
from loe_serve.model.values import Floats
from loe_serve.train.progress import reporting, track

_RULE_COUNTS = (2, 4, 6, 8, 12, 16)
_FEATURE_COUNTS = (3, 5, 8, 10, 12, 15, 20)
_TOO_FEW_ROWS = "there are too few rows of some class to hold a quarter out"


@dataclass(frozen=True)
class RuleSetPoint:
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


@dataclass(frozen=True)
class ScorecardPoint:
    """One scorecard's size, and its weighted AUC on the held-out rows."""

    max_features: int
    """The limit that the scorecard was fitted with. It may have fewer features."""
    features: int
    bins: int
    """On all of the cards together."""
    cards: int
    auc: float

    @property
    def gini(self) -> float:
        return 2 * self.auc - 1


def rule_set_frontier(
    estimator: Any, frame: pd.DataFrame, y: "pd.Series[Any]", weights: Floats | None
) -> list[RuleSetPoint]:
    """Fit a rule set of each size on three quarters of the rows, and score it on the rest.

    The sizes are a fixed list and the estimator's own `max_rules`.
    """
    split = _Split(estimator, frame, y, weights)
    return [
        _measure_rule_set(size, split.fit(max_rules=size), *split.held_out)
        for size in _in_order({*_RULE_COUNTS, estimator.max_rules})
    ]


def scorecard_frontier(
    estimator: Any, frame: pd.DataFrame, y: "pd.Series[Any]", weights: Floats | None
) -> list[ScorecardPoint]:
    """Fit a scorecard of each size on three quarters of the rows, and score it on the rest.

    The sizes are a fixed list and the estimator's own `max_features`, up to how many there are.
    A size that cannot hold the forced features and the segments is left out.
    """
    split = _Split(estimator, frame, y, weights)
    if len(set(split.held_out[1])) < 2:
        raise DataError(_TOO_FEW_ROWS)
    columns = len(frame.columns) + len(read_config(estimator.policy or {}).derived)
    own_size, points = min(estimator.max_features, columns), []
    for size in _in_order({own_size, *(min(size, columns) for size in _FEATURE_COUNTS)}):
        try:
            model = split.fit(max_features=size)
        except DataError:
            # A fault that is not the small size's is raised again at the estimator's own size.
            if size >= own_size:
                raise
        else:
            points.append(_measure_scorecard(size, model, *split.held_out))
    return points


class _Split:
    """Three quarters of the rows to fit on, and a quarter held out.

    The split keeps the shares of the classes, and leaves out rows of weight 0.
    """

    def __init__(
        self, estimator: Any, frame: pd.DataFrame, y: "pd.Series[Any]", weights: Floats | None
    ) -> None:
        weights = np.ones(len(y)) if weights is None else weights
        try:
            rows, rest = train_test_split(
                np.flatnonzero(weights),
                test_size=0.25,
                random_state=estimator.random_state,
                stratify=y[weights > 0] if is_classifier(estimator) else None,
            )
        except ValueError:
            raise DataError(_TOO_FEW_ROWS) from None
        self._estimator = estimator
        self._training = frame.iloc[rows], y.iloc[rows], weights[rows]
        self.held_out = frame.iloc[rest], y.to_numpy()[rest], weights[rest]
        """The features, targets and weights of the held-out rows."""

    def fit(self, **parameters: int) -> Model:
        """Fit a copy of the estimator, with these parameters changed."""
        with reporting(lambda *_: None):  # Progress is reported by size, so hide each fit's stages.
            fitted = clone(self._estimator).set_params(**parameters).fit(*self._training)
        model: Model = fitted.model_
        return model


def _in_order(sizes: Collection[int]) -> Iterator[int]:
    """Yield the sizes from the smallest, and report the progress."""
    return track(sorted(sizes), "Fitting each size", len(sizes))


def _measure_scorecard(
    max_features: int, model: Model, frame: pd.DataFrame, y: Any, weights: Floats
) -> ScorecardPoint:
    """Score one fitted scorecard on the held-out rows."""
    assert model.scorecard
    cards, is_bad = model.scorecard.cards, y == model.target.labels[model.target.bad_class]
    risks = model.decide_table(model.read(frame)).risks
    return ScorecardPoint(
        max_features=max_features,
        features=len(model.predictor.used_features),
        bins=sum(len(own.bins) for card in cards for own in card.characteristics),
        cards=len(cards),
        auc=float(roc_auc_score(is_bad, risks, sample_weight=weights)),
    )


def _measure_rule_set(
    max_rules: int, model: Model, frame: pd.DataFrame, y: Any, weights: Floats
) -> RuleSetPoint:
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
    return RuleSetPoint(
        max_rules=max_rules,
        rules=len(model.rules),
        clauses=sum(len(rule.clauses) for rule in model.rules),
        full_matches=float(1 - np.average(decisions.partial, weights=weights)),
        accuracy=accuracy,
        auc=auc,
        r_squared=r_squared,
    )
