"""Feature selection by the combined list."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_selection import SelectorMixin
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from sklearn.utils.validation import check_is_fitted, validate_data

from loe_serve.errors import DataError
from loe_serve.interpret.ensemble import EXPLAINERS, check_count, interpret
from loe_serve.interpret.reading import holds_numbers, read_frame
from loe_serve.model.values import Flags
from loe_serve.train.dataset import SpecialValues

_TREES = 50
# Whole numbers with more distinct values than this are amounts, not classes.
_MAX_CLASSES = 20


@dataclass(eq=False, repr=False)
class EnsembleSelector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Fits a model, by default a random forest, and keeps the head of its combined list.

    The parameters and fitted attributes are described in docs/interpretation.md.
    """

    estimator: Any = None
    n_features: int | None = None
    explainers: Sequence[str] | None = None
    n_runs: int = 1
    special_values: SpecialValues = None
    random_state: int = 0

    def fit(self, X: Any, y: Any) -> Self:
        if y is None:
            raise DataError("fit requires y to be passed, but the target y is None")
        frame = read_frame(X)
        count = max(frame.shape[1] // 2, 1) if self.n_features is None else self.n_features
        check_count("n_features", count, 1)
        validate_data(self, X, skip_check_array=True)
        model = self._forest(frame, y) if self.estimator is None else clone(self.estimator)
        self.estimator_ = model.fit(frame, y)
        # The default choice must not depend on whether an optional package is installed.
        usual = [name for name in EXPLAINERS if name != "shap"]
        self.interpretation_ = interpret(
            self.estimator_,
            frame,
            y,
            explainers=usual if self.explainers is None else self.explainers,
            n_runs=self.n_runs,
            special_values=self.special_values,
            random_state=self.random_state,
        )
        self.support_: Flags = frame.columns.isin(self.interpretation_.ranking[:count])
        return self

    def transform(self, X: Any) -> Any:
        """The kept columns. A DataFrame stays one, so that its categories reach the next step."""
        if not isinstance(X, pd.DataFrame):
            return super().transform(X)
        kept = self.get_support()
        validate_data(self, X, reset=False, skip_check_array=True)
        return X.loc[:, kept]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = True
        return tags

    def _get_support_mask(self) -> Flags:
        check_is_fitted(self, "support_")
        return self.support_

    def _forest(self, frame: pd.DataFrame, y: Any) -> Any:
        values = np.asarray(y)
        are_amounts = values.dtype.kind in "fiu" and (
            values.size > len(values) or (values % 1).any() or len(np.unique(values)) > _MAX_CLASSES
        )
        kind = RandomForestRegressor if are_amounts else RandomForestClassifier
        forest = kind(_TREES, random_state=self.random_state)
        categories = [name for name in frame.columns if not holds_numbers(frame[name])]
        if not categories:
            return forest
        encoder = make_column_transformer((OrdinalEncoder(), categories), remainder="passthrough")
        # Only a DataFrame carries the blanks of pandas' nullable types to the forest.
        return make_pipeline(encoder.set_output(transform="pandas"), forest)
