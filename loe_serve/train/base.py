"""What all estimators share: scikit-learn's conventions, wrapped around one `Model`."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import Annotated, Any, Literal, Self, get_type_hints

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from loe_serve.errors import DataError
from loe_serve.lending.policy.applying import check_columns, declared_target
from loe_serve.lending.policy.config import PolicyConfig, read_config
from loe_serve.model.columns import as_column, column_names
from loe_serve.model.history import Setting, Training
from loe_serve.model.model import Model
from loe_serve.model.sample import Sample, check_target_range, fingerprint
from loe_serve.model.statuses import DeclaredStatuses, LoanStatus, StatusRole, status_classes
from loe_serve.model.values import Floats
from loe_serve.train import dataset
from loe_serve.train.column_order import in_table_order, learning_order

Count = Annotated[int, Field(ge=1, lt=2**31)]
Share = Annotated[float, Field(ge=0, le=1)]
# The squares of smaller differences between targets could round to zero.
_SMALLEST_SPREAD = 1e-100


@dataclass(eq=False, repr=False, kw_only=True)
class Estimator(BaseEstimator):  # type: ignore[misc]
    """The base of all estimators: it checks the parameters, reads the data and keeps the model.

    Parameters are dataclass fields, and `fit` checks each against its annotation. A concrete
    estimator takes `_build_sample` from `Classifier` or `Regressor`, and `_learn` from the base
    class of its kind of model.
    """

    special_values: Sequence[float] | Mapping[str, Sequence[float]] | None = None
    categorical: Sequence[str] | None = None
    policy: Any = None
    n_jobs: int | None = None
    random_state: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train a model, and keep it in `model_`.

        Parameters
        ----------
        X : DataFrame, mapping of columns, or 2-D array of shape (rows, features)
            The training rows. Text, boolean and `category` columns are categories. None, NaN and
            empty text are missing. The model keeps the column names, and calls an array's columns
            x0, x1 and so on. The order of named columns does not change what is learned.
        y : array-like of shape (rows,) or, for a regressor, (rows, targets)
            The labels or values to predict. None of them may be missing.
        sample_weight : array-like of shape (rows,), optional
            A weight of 0 or more for each row. Rows of weight 0 are left out.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        DataError
            If a parameter or the data cannot be used. The message names the cause.
        """
        self._check_parameters()
        sample = self._read_sample(X, y, sample_weight)
        if self.n_jobs == 0:
            raise DataError("n_jobs must not be 0; -1 takes every core")
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        elif seed < 0:
            raise DataError(f"random_state must not be negative, got {seed}")
        settings = self.get_params(deep=False) | {"random_state": int(seed), "policy": self._config}
        training = Training(_settings(settings), fingerprint(sample))
        model = self._learn(sample, int(seed), training)
        self.model_ = in_table_order(model, [*self._columns, *self._config.derived])
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to a file that `load` and `loe serve` can read.

        Parameters
        ----------
        path : str or path
            The file to write. By convention its name ends in ``.loe``.

        Raises
        ------
        ModelError
            If the model is a league with an expert that is neither a tree nor linear.
        """
        check_is_fitted(self)
        self.model_.save(path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _learn(self, sample: Sample, seed: int, training: Training) -> Model:
        """Train this kind of model on a checked sample."""
        raise NotImplementedError

    def _build_sample(self, table: dict[str, Any], y: Any, sample_weight: Any) -> Sample:
        """Check the target, and combine it with the table's features into a sample."""
        raise NotImplementedError

    def _read_policy(self) -> PolicyConfig:
        """Read the `policy` parameter. Keys that only a scorecard can follow are refused."""
        config = read_config({} if self.policy is None else self.policy)
        config.refuse_scorecard_keys()
        return config

    def _check_parameters(self) -> None:
        for name, validator in _validators(type(self)).items():  # type: ignore[arg-type]
            value = getattr(self, name)
            try:
                validator.validate_python(_as_python(value), strict=True)
            except ValidationError as error:
                wanted = "; or ".join(dict.fromkeys(e["msg"].lower() for e in error.errors()))
                raise DataError(f"{name}={value!r} is not valid: {wanted}") from None

    def _read_sample(self, X: Any, y: Any, sample_weight: Any) -> Sample:
        """Read the arguments of `fit` into a sample, and remember the policy and the columns."""
        if y is None:
            raise DataError("fit requires y to be passed, but the target y is None")
        if isinstance(X, Mapping) and not issparse(X):
            X = pd.DataFrame(X, copy=False)
        if (names := column_names(X)) and len(X):
            validate_data(self, X, skip_check_array=True)
            table = {name: X[name] for name in names}
        else:
            table = {f"x{i}": column for i, column in enumerate(self._matrix(X, reset=True).T)}
        self._config = config = self._read_policy()
        check_columns(config, table)
        self._columns = list(table)
        self._column_labels = list(getattr(X, "columns", ()))
        if table.keys() <= set(config.prohibited):
            raise DataError("the policy prohibits every column")
        sample = self._build_sample(table, y, sample_weight)
        return replace(sample, target=declared_target(sample.target, config))

    def _weighted_rows(
        self, table: dict[str, Any], y: NDArray[Any], sample_weight: Any
    ) -> tuple[Any, NDArray[Any], Floats]:
        """The typed columns, targets and weights of the rows whose weight is above 0."""
        rows = len(next(iter(table.values())))
        if len(y) != rows:
            raise DataError(f"X has {rows} rows but y has {len(y)}")
        weights = dataset.read_weights(sample_weight, rows)
        categorical = [*(() if self.categorical is None else self.categorical)]
        categorical += [n for n, c in table.items() if str(getattr(c, "dtype", "")) == "category"]
        kept = slice(None) if weights.all() else weights > 0
        arrays = {name: as_column(table[name])[kept] for name in learning_order(table)}
        types: dict[str, Any] = {n: getattr(column, "dtype", None) for n, column in table.items()}
        orders = {n: own.categories for n, own in types.items() if getattr(own, "ordered", False)}
        columns = dataset.read_features(
            arrays, self.special_values, categorical, self._config, orders
        )
        return columns, y[kept], weights[kept]

    def _prediction_table(self, X: Any) -> Any:
        """Return `X` with the column names that the model knows."""
        check_is_fitted(self)
        if column_names(X) and hasattr(self, "feature_names_in_"):
            return X
        labels = list(getattr(X, "columns", ()))
        if labels != self._column_labels and set(labels) == set(self._column_labels):
            X = X[self._column_labels]  # the training table's numbered columns, in another order
        return dict(zip(self._columns, self._matrix(X, reset=False).T, strict=True))

    def _matrix(self, X: Any, *, reset: bool) -> NDArray[Any]:
        """Check an unnamed table. With `reset`, remember its width; otherwise it must match."""
        if isinstance(X, list) and np.asarray(X).dtype.kind == "U":
            X = np.array(X, dtype=object)  # or else numbers beside text would become text
        matrix = validate_data(self, X, reset=reset, dtype=None, ensure_all_finite=False)
        return np.asarray(matrix)


@dataclass(eq=False, repr=False, kw_only=True)
class Classifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """The part of an estimator that reads and predicts labels."""

    class_weight: Mapping[Any, float] | Literal["balanced"] | None = None

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict a label for each row.

        Parameters
        ----------
        X : DataFrame, mapping of columns, or 2-D array
            The rows. If both this table and the training table have column names, columns are
            found by name. Otherwise they must be in the training order.

        Returns
        -------
        ndarray of shape (rows,)
            The labels, in the type that they were trained with.
        """
        table = self._prediction_table(X)
        return self.model_.predict(table).astype(self.classes_.dtype, copy=False)

    def predict_proba(self, X: Any) -> Floats:
        """Give the probability of each class for each row.

        Parameters
        ----------
        X : DataFrame, mapping of columns, or 2-D array
            The rows. If both this table and the training table have column names, columns are
            found by name. Otherwise they must be in the training order.

        Returns
        -------
        ndarray of shape (rows, classes)
            The columns are in the order of `classes_`.
        """
        table = self._prediction_table(X)
        return self.model_.predict_proba(table)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the share of the rows whose label is predicted correctly.

        Parameters
        ----------
        X : DataFrame, mapping of columns, or 2-D array
            The rows, as for `predict`.
        y : array-like of shape (rows,)
            The true labels. If the model pools statuses into "bad" and "good", they may be
            statuses, and rows with an unresolved one are left out.
        sample_weight : array-like of shape (rows,), optional
            A weight for each row.

        Returns
        -------
        float
            The accuracy, from 0 to 1.
        """
        check_is_fitted(self)
        if statuses := self.model_.target.statuses:
            y, sample_weight = pool_statuses(statuses, column_or_1d(y), sample_weight)
        return float(super().score(X, y, sample_weight))

    def _build_sample(self, table: dict[str, Any], y: Any, sample_weight: Any) -> Sample:
        name = _target_names(y, 1)[0]
        y = column_or_1d(y, warn=True)
        if blanks := int((pd.isna(y) | (y == "" if y.dtype.kind in "OU" else False)).sum()):
            raise DataError(f"the target {name!r} is missing (NaN) in {blanks} of the rows")
        if y.dtype == object:
            y = np.asarray(pd.Series(y).infer_objects())
            if y.dtype == object and not all(isinstance(label, str) for label in pd.unique(y)):
                raise DataError(f"the target {name!r} mixes text with other labels")
        statuses = self._declared_statuses().found_in(y, name)
        if statuses:
            y, sample_weight = pool_statuses(statuses, y, sample_weight)
        positions, distinct = pd.factorize(y, sort=True)
        self.classes_ = np.asarray(distinct, dtype=y.dtype)
        # Only floats can be a continuous target. For other types one label is enough to check.
        check_classification_targets(self.classes_[: 1 if y.dtype.kind in "OUib" else None])
        columns, positions, weights = self._weighted_rows(table, positions, sample_weight)
        sample = dataset.class_sample(
            columns, self.classes_, positions, weights, name, self.class_weight
        )
        return replace(sample, target=replace(sample.target, statuses=statuses))

    def _declared_statuses(self) -> DeclaredStatuses:
        """What the policy says of the labels."""
        return self._config.statuses()


class Regressor(RegressorMixin, Estimator):  # type: ignore[misc]
    """The part of an estimator that reads and predicts one numeric target or several."""

    def predict(self, X: Any) -> Floats:
        """Predict the target for each row.

        Parameters
        ----------
        X : DataFrame, mapping of columns, or 2-D array
            The rows. If both this table and the training table have column names, columns are
            found by name. Otherwise they must be in the training order.

        Returns
        -------
        ndarray of shape (rows,) or (rows, targets)
            The predicted values.
        """
        table = self._prediction_table(X)
        return self.model_.predict(table)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _build_sample(self, table: dict[str, Any], y: Any, sample_weight: Any) -> Sample:
        values = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        values = values.reshape(len(values), -1)
        check_target_range(values)
        columns, values, weights = self._weighted_rows(table, values, sample_weight)
        if any(0 < spread < _SMALLEST_SPREAD for spread in np.ptp(values, axis=0)):
            raise DataError(
                f"the target's values differ by less than {_SMALLEST_SPREAD:g}; use a smaller unit"
            )
        return dataset.numeric_sample(columns, values, weights, _target_names(y, values.shape[1]))


def pool_statuses(
    statuses: Sequence[LoanStatus], y: NDArray[Any], sample_weight: Any
) -> tuple[NDArray[Any], Floats]:
    """The classes of some statuses, and the rows' weights. An unresolved row gets the weight 0."""
    classes = status_classes(statuses, y)
    is_resolved = classes.astype(bool)
    classes[~is_resolved] = StatusRole.GOOD.value
    return classes, dataset.read_weights(sample_weight, len(y)) * is_resolved


def _target_names(y: Any, outputs: int) -> list[str]:
    """The names of the target's columns, or default names if it has none."""
    names = list(getattr(y, "columns", [getattr(y, "name", None)]))
    if len(names) == outputs and all(isinstance(name, str) and name for name in names):
        return names
    return ["target"] if outputs == 1 else [f"target{index}" for index in range(outputs)]


@cache
def _validators(estimator: Any) -> dict[str, TypeAdapter[Any]]:
    """A validator for each parameter of an estimator class, made from its annotation."""
    config = ConfigDict(arbitrary_types_allowed=True)
    hints = get_type_hints(estimator, include_extras=True)
    return {f.name: TypeAdapter(hints[f.name], config=config) for f in fields(estimator)}


def _as_python(value: Any) -> Any:
    """Convert a numpy or pandas value to Python's own numbers and lists."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray | pd.Index) else value


def _settings(parameters: Mapping[str, Any]) -> tuple[Setting, ...]:
    """The parameters in the form in which a model records them."""
    return tuple(
        Setting(name, json.dumps(value)) for name, value in sorted(_as_json(parameters).items())
    )


def _as_json(value: Any) -> Any:
    """Convert a parameter to JSON data that is the same on every run.

    It is part of the model's digest, so it holds neither memory addresses nor `n_jobs`.
    """
    value = _as_python(value)
    if isinstance(value, Mapping):
        items = sorted((str(key), item) for key, item in value.items())
        return {key: _as_json(item) for key, item in items if key != "n_jobs"}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, BaseEstimator):
        return {type(value).__name__: _as_json(value.get_params(deep=False))}
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", exclude_defaults=True)
    return getattr(value, "__qualname__", type(value).__name__)
