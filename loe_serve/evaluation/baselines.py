"""What a plain tree and a linear model score on the same rows, by cross-validation."""

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from loe_serve.evaluation.measures import Figures, performance
from loe_serve.model.sample import Sample
from loe_serve.train.design import Design
from loe_serve.train.league.learners import Task, fit_expert

FOLDS = 5


def baselines(sample: Sample, leaves: int, bad: int | None) -> Figures:
    if len(sample) < 2 * FOLDS:
        return {}
    design, has_classes = Design(sample), bool(sample.target.classes)
    tree = DecisionTreeClassifier if has_classes else DecisionTreeRegressor
    learners = {f"CART, {leaves} leaves": tree(max_leaf_nodes=leaves)}
    if has_classes:
        learners["Logistic regression"] = LogisticRegression(max_iter=1000)
    else:
        learners["Ridge regression"] = Ridge()
    task, width, figures = Task.of(design), sample.target.width, {}
    for name, learner in learners.items():
        outputs = np.empty((len(sample), width))
        for rows, held_out in KFold(FOLDS, shuffle=True, random_state=0).split(outputs):
            fitted, _ = fit_expert(learner, task, rows, design.terms_of(None), seed=0)
            columns, encoded = sample.columns.take(held_out), design.encoded[held_out]
            outputs[held_out] = fitted.outputs(columns, encoded, width)
        figures[name] = performance(sample, outputs, bad)
    return figures
