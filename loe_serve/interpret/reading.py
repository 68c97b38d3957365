"""From a user's model, table and outcomes to a Subject."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from loe_serve.errors import DataError, UnseenValueWarning
from loe_serve.interpret.subject import Subject, Variable
from loe_serve.model.columns import Columns, as_matrix, column_names
from loe_serve.model.model import Model
from loe_serve.model.values import Floats, Indices, text_form
from loe_serve.train.base import Estimator
from loe_serve.train.dataset import SpecialValues, check_names, read_weights

_SCALE_ROWS = 2000


@dataclass(frozen=True)
class _Source:
    """`answer` takes, for each of `inputs`, the rows of the table that give its values."""

    names: Sequence[str]
    inputs: Sequence[Variable]
    answer: Callable[[Sequence[Indices], int], Floats]
    classes: Sequence[str | None]
    league_importance: Mapping[str, float] = field(default_factory=dict)


def read_subject(
    model: Any, X: Any, y: Any, sample_weight: Any, special_values: SpecialValues
) -> Subject:
    frame = read_frame(X, _fitted_names(model))
    if isinstance(model, Model | Estimator):
        if special_values is not None:
            raise DataError("special_values is for other models; this one knows its own")
        source = _ours(model if isinstance(model, Model) else model.model_, frame)
    else:
        source = _foreign(model, frame, special_values)
    moving = [variable for variable in source.inputs if variable.varies]

    def answer(donors: Indices) -> Floats:
        given = {variable.name: rows for variable, rows in zip(moving, donors.T, strict=True)}
        first = np.zeros(len(donors), dtype=np.intp)
        return source.answer([given.get(v.name, first) for v in source.inputs], len(donors))

    some = np.linspace(0, len(frame) - 1, min(len(frame), _SCALE_ROWS)).astype(np.intp)
    outputs = source.answer([some] * len(source.inputs), len(some))
    # Several targets count alike, whatever their units.
    scale = np.ones(outputs.shape[1])
    if not source.classes:
        scale = np.where(np.ptp(outputs, axis=0) > 0, outputs.std(axis=0), 1.0)
    outcomes = None if y is None else _outcomes(y, source.classes, len(frame), len(scale)) / scale
    return Subject(
        source.names,
        moving,
        lambda donors: answer(donors) / scale,
        bool(source.classes),
        read_weights(sample_weight, len(frame)),
        outcomes,
        source.league_importance,
    )


def read_frame(X: Any, fitted_names: Sequence[str] | None = None) -> pd.DataFrame:
    """A table with named columns. An array's are the model's, or else x0, x1 and so on."""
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
    return column.dtype.kind in "fiu"


def _fitted_names(model: Any) -> list[str] | None:
    if isinstance(model, Model):
        return list(model.by_name)
    if not hasattr(model, "fit") or not hasattr(model, "predict"):
        raise DataError(f"expected a Model or a scikit-learn predictor, got {type(model).__name__}")
    try:
        check_is_fitted(model)
    except NotFittedError:
        raise DataError(f"the {type(model).__name__} is not fitted") from None
    return list(getattr(model, "feature_names_in_", ())) or None


def _ours(model: Model, frame: pd.DataFrame) -> _Source:
    columns, features = model.read(frame), model.required

    def answer(givers: Sequence[Indices], rows: int) -> Floats:
        arrays = [columns[f.name][given] for f, given in zip(features, givers, strict=True)]
        chunks = Columns(features, arrays, rows).chunks()
        return np.concatenate([model.decide_table(chunk).outputs for chunk in chunks])

    inputs = [
        Variable.of_numbers(f.name, columns[f.name], f.special_values)
        if f.is_number
        else Variable.of_categories(f.name, columns[f.name])
        for f in features
    ]
    names, shares = list(model.by_name), model.league.importances if model.league else ()
    importance = dict(zip(names, shares, strict=True)) if shares else {}
    return _Source(names, inputs, answer, model.target.classes, importance)


def _foreign(model: Any, frame: pd.DataFrame, special_values: SpecialValues) -> _Source:
    names = _fitted_names(model) or list(frame.columns)
    if absent := [name for name in names if name not in frame]:
        raise DataError(f"the model needs the absent feature {', '.join(map(repr, absent))}")
    if len(names) != getattr(model, "n_features_in_", len(names)):
        raise DataError(f"expected {model.n_features_in_} columns, got {len(names)}")
    classes = getattr(model, "classes_", np.empty(0))
    if any(np.ndim(label) for label in classes):
        raise DataError("a classifier of several targets cannot be interpreted; pass one of them")
    arrays = [frame[name].array for name in names]

    def answer(givers: Sequence[Indices], rows: int) -> Floats:
        taken = zip(names, arrays, givers, strict=True)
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
    inputs = [_variable(name, frame[name], special_values.get(name, ())) for name in names]
    return _Source(names, inputs, answer, [text_form(label) for label in classes])


def _variable(name: str, column: "pd.Series[Any]", codes: Sequence[float]) -> Variable:
    if holds_numbers(column):
        return Variable.of_numbers(name, column.to_numpy(np.float64, na_value=np.nan), codes)
    return Variable.of_categories(name, column.to_numpy())


def _outcomes(y: Any, classes: Sequence[str | None], rows: int, width: int) -> Floats:
    given = np.asarray(y)
    columns = 1 if classes else width
    if given.shape[:1] != (rows,) or given.size != rows * columns:
        raise DataError(f"y has shape {given.shape}, expected {rows} rows of {columns}")
    if pd.isna(given).any():
        raise DataError("y has missing values; leave those rows out")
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
