"""Scores a plain decision tree and a linear model on the evaluated rows, for comparison."""

from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from loe_serve.evaluation.performance import Performance, measure_performance
from loe_serve.model.sample import Sample
from loe_serve.train.design import Design
from loe_serve.train.league.learners import LearningData, fit_expert

_FOLDS = 5


@dataclass(frozen=True)
class Baseline:
    """A standard learner, and its cross-validated performance."""

    name: str
    performance: Performance


def baselines(sample: Sample, leaves: int, bad_class: int | None) -> tuple[Baseline, ...]:
    """Cross-validate a tree of at most `leaves` leaves, and a logistic or ridge regression.

    There are no baselines if the sample has fewer than two rows for each fold.
    """
    if len(sample) < 2 * _FOLDS:
        return ()
    design, has_classes = Design(sample), bool(sample.target.classes)
    tree = DecisionTreeClassifier if has_classes else DecisionTreeRegressor
    learners = {f"CART, {leaves} leaves": tree(max_leaf_nodes=leaves)}
    if has_classes:
        learners["Logistic regression"] = LogisticRegression(max_iter=1000)
    else:
        learners["Ridge regression"] = Ridge()
    data, width, results = LearningData.of(design), sample.target.width, []
    for name, learner in learners.items():
        outputs = np.empty((len(sample), width))
        for rows, held_out in KFold(_FOLDS, shuffle=True, random_state=0).split(outputs):
            fitted, _ = fit_expert(learner, data, rows, design.terms_of(None), seed=0)
            columns, encoded = sample.columns.take(held_out), design.encoded[held_out]
            outputs[held_out] = fitted.outputs(columns, encoded, width)
        results.append(Baseline(name, measure_performance(sample, outputs, bad_class)))
    return tuple(results)
