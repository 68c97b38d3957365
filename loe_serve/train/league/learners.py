"""Fits a scikit-learn estimator on some rows and terms, and converts it to a stored expert."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import parallel_config
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.validation import has_fit_parameter

from loe_serve.errors import DataError
from loe_serve.model.league.encoding import vectors
from loe_serve.model.league.league import Expert
from loe_serve.model.league.linear import Linear
from loe_serve.model.league.trees import Node, Tree
from loe_serve.model.values import Floats, Indices
from loe_serve.train.design import Design

TREES = (DecisionTreeClassifier, DecisionTreeRegressor)
_LINEAR = (LogisticRegression, Ridge, LinearRegression)
_SMALL_SPREAD = 1e-3


@dataclass(frozen=True)
class LearningData:
    """A design, with the target and weight of each of its rows. A regression has 0 `classes`."""

    design: Design
    y: NDArray[Any]
    weights: Floats
    classes: int

    @classmethod
    def of(cls, design: Design) -> "LearningData":
        """The data for learning the design's own target."""
        sample = design.sample
        weights = sample.learning_weights
        # Scale the weights to mean 1, so that their unit does not change the strength of a penalty.
        return cls(design, sample.y, weights / weights.mean(), len(sample.target.classes))

    def targets(self, rows: Indices) -> NDArray[Any]:
        """The targets of some rows, with a single column flattened as scikit-learn expects."""
        y = self.y[rows]
        return y[:, 0] if y.ndim == 2 and y.shape[1] == 1 else y

    def average(self, rows: Indices) -> tuple[float, ...]:
        """The weighted class shares, or mean targets, of some rows."""
        weights = self.weights[rows]
        if self.classes:
            shares = np.bincount(self.y[rows], weights, self.classes)
            return tuple((shares / shares.sum()).tolist())
        return tuple(np.average(self.y[rows], axis=0, weights=weights).tolist())


@dataclass(frozen=True)
class ForeignExpert:
    """An expert that the model file cannot store: any other fitted scikit-learn estimator."""

    estimator: Any
    terms: Indices
    classes: int

    def __call__(self, encoded: Floats) -> Floats:
        """Class probabilities or predicted values, of shape (rows, classes or targets)."""
        matrix = encoded[:, self.terms]
        if not self.classes:
            return np.asarray(self.estimator.predict(matrix), float).reshape(len(matrix), -1)
        outputs = np.zeros((len(matrix), self.classes))
        if hasattr(self.estimator, "predict_proba"):
            outputs[:, self.estimator.classes_] = self.estimator.predict_proba(matrix)
        else:
            outputs[np.arange(len(matrix)), self.estimator.predict(matrix)] = 1
        return outputs


def fit_expert(
    template: Any, data: LearningData, rows: Indices, terms: Indices, seed: int
) -> tuple[Expert, Floats]:
    """Fit a copy of `template` on some rows and terms.

    Returns the expert, which has no anchor yet, and its importance for each feature. If there are
    no terms, or all rows have the same target, the expert is a tree of one leaf.
    """
    estimator = _seeded(template, seed)
    term_importances: Floats = np.zeros(len(terms))
    if not len(terms) or (data.y[rows] == data.y[rows[0]]).all():
        expert = Expert((), len(rows), tree=Tree((Node(data.average(rows), len(rows)),)))
    elif type(estimator) in TREES:
        expert = Expert((), len(rows), tree=fit_tree(estimator, data, rows, terms))
        term_importances = estimator.feature_importances_
    elif type(estimator) in _LINEAR:
        expert = Expert((), len(rows), linear=_fit_linear(estimator, data, rows, terms))
        term_importances = np.abs(np.atleast_2d(estimator.coef_)).sum(axis=0)
    else:
        expert = Expert((), len(rows), foreign=_fit_foreign(estimator, data, rows, terms))
        term_importances = getattr(estimator, "feature_importances_", term_importances)
    return expert, data.design.by_feature(term_importances, terms)


def fit_tree(estimator: Any, data: LearningData, rows: Indices, terms: Indices) -> Tree:
    """Fit a scikit-learn tree on rank codes, and convert its splits to clauses on features."""
    design = data.design
    codes = design.rank_codes[np.ix_(rows, terms)]
    targets, unit = data.targets(rows), 1.0
    # scikit-learn never splits a variance below 2e-16. Dividing by a power of two loses nothing.
    if not data.classes and 0 < (spread := np.ptp(targets, axis=0).max()) < _SMALL_SPREAD:
        unit = 2.0 ** np.floor(np.log2(spread))
        targets = targets / unit
    _fit_quietly(estimator, codes, targets, sample_weight=data.weights[rows])
    fitted = estimator.tree_
    if data.classes:
        outputs = np.zeros((fitted.node_count, data.classes))
        outputs[:, estimator.classes_] = fitted.value[:, 0, :]
    else:
        outputs = fitted.value[:, :, 0] * unit
    counts = fitted.n_node_samples.tolist()
    nodes = []
    for index, output in enumerate(map(tuple, outputs.tolist())):
        left, right = int(fitted.children_left[index]), int(fitted.children_right[index])
        if left < 0:
            nodes.append(Node(output, counts[index]))
            continue
        clause = design.left_clause(
            terms[fitted.feature[index]],
            fitted.threshold[index],
            bool(fitted.missing_go_to_left[index]),
        )
        # A value that training never saw fails every clause, so make "no" the larger branch.
        if counts[left] > counts[right]:
            clause = clause.complement(design.sample.columns.features[clause.feature])
            left, right = right, left
        nodes.append(Node(output, counts[index], clause, left, right))
    return Tree(tuple(nodes))


def _fit_linear(estimator: Any, data: LearningData, rows: Indices, terms: Indices) -> Linear:
    """Fit a linear model on standardised terms, and return it in the terms' own units."""
    encoded, weights = data.design.encoded[rows], data.weights[rows]
    # Indicators are not scaled, so that the penalty shrinks rare categories the most.
    is_indicator = [term.indicator is not None for term in data.design.terms]
    scales = np.where(is_indicator, data.design.scales > 0, data.design.scales)[terms]
    with np.errstate(over="ignore", invalid="ignore"):
        centres = np.average(encoded, axis=0, weights=weights)
        standard = (encoded - centres)[:, terms] * scales
    if not (usable := np.isfinite(standard).all(axis=0)).all():
        raise DataError(
            f"column {data.design.terms[terms[usable.argmin()]].feature!r} holds numbers too large "
            "to compute with; use a larger unit, or declare them as special values"
        )
    # scikit-learn 1.6 would send even this one fit to a cluster, where it rounds differently.
    with parallel_config(backend="sequential"):
        _fit_quietly(estimator, standard, data.targets(rows), sample_weight=weights)
    fitted = np.atleast_2d(estimator.coef_)
    coefficients = np.zeros((len(fitted), len(centres)))
    coefficients[:, terms] = fitted * scales
    intercepts = np.broadcast_to(estimator.intercept_, len(fitted)).astype(float)
    classes = tuple(estimator.classes_.tolist()) if data.classes else ()
    if len(classes) == 2:  # scikit-learn keeps only the second class's log-odds
        coefficients = np.vstack([np.zeros_like(centres), coefficients])
        intercepts = np.array([0.0, *intercepts])
    return Linear(
        classes, tuple(intercepts.tolist()), vectors(coefficients), tuple(centres.tolist())
    )


def _fit_foreign(
    estimator: Any, data: LearningData, rows: Indices, terms: Indices
) -> ForeignExpert:
    """Fit any other estimator on the unscaled encoding. A pipeline's last step gets the weights."""
    last, prefix = estimator, ""
    while hasattr(last, "steps"):
        name, last = last.steps[-1]
        prefix += f"{name}__"
    weighting = {f"{prefix}sample_weight": data.weights[rows]} if np.ptp(data.weights) else {}
    if weighting and not has_fit_parameter(last, "sample_weight"):
        raise DataError(f"the expert {type(last).__name__} takes no sample or class weights")
    expert, encoded = ForeignExpert(estimator, terms, data.classes), data.design.encoded
    try:
        _fit_quietly(estimator, encoded[np.ix_(rows, terms)], data.targets(rows), **weighting)
        expert(encoded[:1])  # some estimators notice too few rows only when they predict
    except ValueError as error:
        raise DataError(
            f"the expert {type(last).__name__} failed on a territory of {len(rows)} rows: {error}"
        ) from error
    return expert


def _fit_quietly(estimator: Any, matrix: NDArray[Any], y: NDArray[Any], **weights: Any) -> None:
    """Fit, without scikit-learn's guess that many classes in a few rows must be a regression."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes is greater")
        estimator.fit(matrix, y, **weights)


def _seeded(template: Any, seed: int) -> Any:
    """A fresh copy of an estimator, in which each `random_state` that was None is `seed`."""
    estimator = clone(template)
    unseeded = [
        name
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return estimator.set_params(**dict.fromkeys(unseeded, seed))
