"""Checks a user's model, table and outcomes, and prepares them for the explainers."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from loe_serve.errors import DataError, UnseenValueWarning
from loe_serve.interpret.explained import ExplainedModel, Variable
from loe_serve.interpret.scorecard import contributions
from loe_serve.model.columns import Columns, as_matrix, column_names
from loe_serve.model.model import Model
from loe_serve.model.risks import outputs_by_pd
from loe_serve.model.scorecard.predictor import ScorecardPredictor
from loe_serve.model.values import Floats, Indices, text_form
from loe_serve.train.base import Estimator, pool_statuses
from loe_serve.train.dataset import SpecialValues, check_names, read_weights

_SCALE_ROWS = 2000


@dataclass(frozen=True)
class _Adapter:
    """One interface to this package's models and to scikit-learn's."""

    names: Sequence[str]
    variables: Sequence[Variable]
    answer: Callable[[Sequence[Indices], int], Floats]
    """Predicts made-up rows, given each variable's donors and the number of rows."""
    classes: Sequence[str | None]
    league_importance: Mapping[str, float] = field(default_factory=dict)
    contributions: Callable[[Indices], Mapping[str, Floats]] | None = None


def read_explained(
    model: Any, X: Any, y: Any, sample_weight: Any, special_values: SpecialValues
) -> ExplainedModel:
    """Check the arguments of `interpret`, and bind the model to its table."""
    frame = read_frame(X, _fitted_names(model))
    if isinstance(model, Model | Estimator):
        if special_values is not None:
            raise DataError("special_values is for other models; this one knows its own")
        own = model if isinstance(model, Model) else model.model_
        adapter = _adapt_loe_model(own, frame)
        if y is not None and own.target.statuses:
            labels = _checked_outcomes(y, len(frame), 1).ravel()
            y, sample_weight = pool_statuses(own.target.statuses, labels, sample_weight)
    else:
        adapter = _adapt_sklearn_model(model, frame, special_values)
    varying = [variable for variable in adapter.variables if variable.varies]

    def answer(donors: Indices) -> Floats:
        given = {variable.name: rows for variable, rows in zip(varying, donors.T, strict=True)}
        # A constant variable has no donors of its own, so it takes its value from the first row.
        first = np.zeros(len(donors), dtype=np.intp)
        return adapter.answer([given.get(v.name, first) for v in adapter.variables], len(donors))

    some = np.linspace(0, len(frame) - 1, min(len(frame), _SCALE_ROWS)).astype(np.intp)
    outputs = adapter.answer([some] * len(adapter.variables), len(some))
    # Divide each target by its standard deviation, so that all count alike, whatever their units.
    scale = np.ones(outputs.shape[1])
    if not adapter.classes:
        scale = np.where(np.ptp(outputs, axis=0) > 0, outputs.std(axis=0), 1.0)
    outcomes = None if y is None else _outcomes(y, adapter.classes, len(frame), len(scale)) / scale
    return ExplainedModel(
        adapter.names,
        varying,
        lambda donors: answer(donors) / scale,
        bool(adapter.classes),
        read_weights(sample_weight, len(frame)),
        outcomes,
        adapter.league_importance,
        adapter.contributions,
    )


def scorecard_of(model: Any) -> ScorecardPredictor | None:
    """The scorecard of a Model or of this package's fitted estimator, if it is one."""
    own = getattr(model, "model_", None) if isinstance(model, Estimator) else model
    if isinstance(own, Model) and isinstance(own.predictor, ScorecardPredictor):
        return own.predictor
    return None


def ranked_inputs(model: Any, ranking: Sequence[str]) -> list[str]:
    """A fitted estimator's ranking, with each derived feature replaced by its inputs."""
    if not isinstance(model, Estimator):
        return list(ranking)
    features = model.model_.by_name
    return list(dict.fromkeys(name for own in ranking for name in features[own].inputs))


def read_frame(X: Any, fitted_names: Sequence[str] | None = None) -> pd.DataFrame:
    """X as a DataFrame. Unnamed columns take `fitted_names`, or else x0, x1 and so on."""
    if issparse(X):
        raise DataError("X is sparse; pass X.toarray()")
    if column_names(X):
        frame = pd.DataFrame(X)
    else:
        frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(as_matrix(X)).infer_objects()
        names = fitted_names or [f"x{i}" for i in range(frame.shape[1])]
        if len(names) != frame.shape[1]:
            raise DataError(f"expected {len(names)} columns, got {frame.shape[1]}")
        frame = frame.set_axis(list(names), axis=1)
    if frame.empty:
        raise DataError("X needs at least one row and one column")
    return frame


def holds_numbers(column: "pd.Series[Any]") -> bool:
    """Whether a column's type is numeric. Booleans count as categories."""
    return column.dtype.kind in "fiu"


def _fitted_names(model: Any) -> list[str] | None:
    """The names of the model's input columns, if it knows them. An unfitted model is refused."""
    if isinstance(model, Model):
        return list(model.inputs.by_name)
    if not hasattr(model, "fit") or not hasattr(model, "predict"):
        raise DataError(f"expected a Model or a scikit-learn predictor, got {type(model).__name__}")
    try:
        check_is_fitted(model)
    except NotFittedError:
        raise DataError(f"the {type(model).__name__} is not fitted") from None
    return list(getattr(model, "feature_names_in_", ())) or None


def _adapt_loe_model(model: Model, frame: pd.DataFrame) -> _Adapter:
    """Adapt one of this package's models, which is given only the features that it uses."""
    columns, features = model.read(frame), model.used

    def answer(donors: Sequence[Indices], rows: int) -> Floats:
        arrays = [columns[f.name][given] for f, given in zip(features, donors, strict=True)]
        chunks = Columns(features, arrays, rows).chunks()
        return np.concatenate([outputs_by_pd(model, model.decide_table(chunk)) for chunk in chunks])

    variables = [
        Variable.of_numbers(f.name, columns[f.name], f.special_values)
        if f.is_number
        else Variable.of_categories(f.name, columns[f.name])
        for f in features
    ]
    names, shares = list(model.by_name), model.league.importances if model.league else ()
    importance = dict(zip(names, shares, strict=True)) if shares else {}
    scorecard = scorecard_of(model)
    exact = (lambda rows: contributions(scorecard, columns.take(rows))) if scorecard else None
    return _Adapter(names, variables, answer, model.target.classes, importance, exact)


def _adapt_sklearn_model(
    model: Any, frame: pd.DataFrame, special_values: SpecialValues
) -> _Adapter:
    """Adapt a scikit-learn predictor. A classifier without probabilities answers 0 or 1."""
    names = _fitted_names(model) or list(frame.columns)
    if absent := [name for name in names if name not in frame]:
        raise DataError(f"the model needs the absent feature {', '.join(map(repr, absent))}")
    if len(names) != getattr(model, "n_features_in_", len(names)):
        raise DataError(f"expected {model.n_features_in_} columns, got {len(names)}")
    classes = getattr(model, "classes_", np.empty(0))
    if any(np.ndim(label) for label in classes):
        raise DataError("a classifier of several targets cannot be interpreted; pass one of them")
    arrays = [frame[name].array for name in names]

    def answer(donors: Sequence[Indices], rows: int) -> Floats:
        taken = zip(names, arrays, donors, strict=True)
        mixed = pd.DataFrame({name: array.take(given) for name, array, given in taken}, copy=False)
        table = mixed if hasattr(model, "feature_names_in_") else mixed.to_numpy()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UnseenValueWarning)
            if not len(classes):
                outputs = model.predict(table)
            elif hasattr(model, "predict_proba"):
                outputs = model.predict_proba(table)
            else:
                outputs = np.asarray(model.predict(table))[:, None] == classes
        return np.asarray(outputs, dtype=np.float64).reshape(rows, -1)

    if not isinstance(special_values, Mapping):
        special_values = dict.fromkeys(names, () if special_values is None else special_values)
    check_names(special_values, names, "special_values")
    variables = [_variable(name, frame[name], special_values.get(name, ())) for name in names]
    return _Adapter(names, variables, answer, [text_form(label) for label in classes])


def _variable(name: str, column: "pd.Series[Any]", codes: Sequence[float]) -> Variable:
    if holds_numbers(column):
        return Variable.of_numbers(name, column.to_numpy(np.float64, na_value=np.nan), codes)
    return Variable.of_categories(name, column.to_numpy())


def _checked_outcomes(y: Any, rows: int, columns: int) -> NDArray[Any]:
    """The outcomes as an array. They are refused if any is missing, or their number is wrong."""
    given = np.asarray(y)
    if given.shape[:1] != (rows,) or given.size != rows * columns:
        raise DataError(f"y has shape {given.shape}, expected {rows} rows of {columns}")
    if pd.isna(given).any():
        raise DataError("y has missing values; leave those rows out")
    return given


def _outcomes(y: Any, classes: Sequence[str | None], rows: int, width: int) -> Floats:
    """Check y, and return it as (rows, width): one-hot classes, or a regression's values."""
    given = _checked_outcomes(y, rows, 1 if classes else width)
    if not classes:
        try:
            return given.astype(np.float64).reshape(rows, width)
        except ValueError:
            raise DataError("y must hold numbers for a regression model") from None
    codes, distinct = pd.factorize(given.ravel())
    labels = [text_form(label) for label in distinct]
    if unknown := [label for label in labels if label not in classes]:
        raise DataError(
            f"an outcome is {unknown[0]!r}, but the model's classes are {list(classes)}"
        )
    return np.asarray(np.eye(width)[[classes.index(label) for label in labels]][codes])
