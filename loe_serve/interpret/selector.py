"""A scikit-learn feature selector that keeps the features at the top of the combined list."""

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
from loe_serve.interpret.ensemble import built_in_explainers, check_whole_number, interpret
from loe_serve.interpret.reading import holds_numbers, ranked_inputs, read_frame
from loe_serve.model.values import Flags
from loe_serve.train.dataset import SpecialValues

_TREES = 50
# A target of whole numbers is taken for a regression if it has more distinct values than this.
_MAX_CLASSES = 20


@dataclass(eq=False, repr=False)
class EnsembleSelector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Select the features that Ensemble Interpretation ranks highest.

    It fits a model, ranks that model's features with `interpret`, and keeps the first `n_features`.
    Use it as a step of a Pipeline, or as the `projection` of one of this package's estimators.

    Parameters
    ----------
    estimator : scikit-learn estimator, optional
        The model to explain. It is cloned before fitting. The default is a random forest of 50
        trees, which treats a numeric target as classes if it holds at most 20 distinct whole
        numbers.
    n_features : int, optional
        How many features to keep. The default is half of them, rounded down, and at least one.
    explainers : list of str, optional
        Names as for `interpret`. The default is all that apply except "shap", so that the selection
        does not depend on whether that optional package is installed.
    n_runs : int, default 1
        How many times to run each explainer, each time with another seed.
    special_values : list of float, or mapping of column names to lists of float, optional
        Numbers that are codes and not amounts, for all numeric columns or by column. As a
        `projection`, the selector does not inherit them from the estimator that holds it.
    random_state : int, default 0
        The seed of the default forest and of the explainers.

    Attributes
    ----------
    estimator_ : estimator
        The fitted model that was explained.
    interpretation_ : Interpretation
        Its rankings.
    support_ : ndarray of bool, of shape (columns,)
        Whether each column is kept.
    n_features_in_ : int
        The number of columns that `fit` saw.
    feature_names_in_ : ndarray of str
        Their names, if they had any.
    """

    estimator: Any = None
    n_features: int | None = None
    explainers: Sequence[str] | None = None
    n_runs: int = 1
    special_values: SpecialValues = None
    random_state: int = 0

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the model, rank its features and choose those to keep.

        Parameters
        ----------
        X : DataFrame or 2-D array
            The training rows.
        y : array of shape (rows,) or (rows, targets)
            Their labels or values.

        Returns
        -------
        EnsembleSelector
            The selector itself, fitted.
        """
        if y is None:
            raise DataError("fit requires y to be passed, but the target y is None")
        frame = read_frame(X)
        count = max(frame.shape[1] // 2, 1) if self.n_features is None else self.n_features
        check_whole_number("n_features", count, 1)
        validate_data(self, X, skip_check_array=True)
        model = self._forest(frame, y) if self.estimator is None else clone(self.estimator)
        self.estimator_ = model.fit(frame, y)
        default = built_in_explainers(self.estimator_)
        self.interpretation_ = interpret(
            self.estimator_,
            frame,
            y,
            explainers=default if self.explainers is None else self.explainers,
            n_runs=self.n_runs,
            special_values=self.special_values,
            random_state=self.random_state,
        )
        columns = ranked_inputs(self.estimator_, self.interpretation_.ranking)
        self.support_: Flags = frame.columns.isin(columns[:count])
        return self

    def transform(self, X: Any) -> Any:
        """Reduce a table to the selected columns.

        Parameters
        ----------
        X : DataFrame or 2-D array
            Rows with the same columns as in `fit`.

        Returns
        -------
        DataFrame or ndarray
            The selected columns, in their original order. A DataFrame stays a DataFrame, so that
            its categories reach the next step.
        """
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
        """The default model: a random forest, after an ordinal encoder if there are categories."""
        values = np.asarray(y)
        are_amounts = values.dtype.kind in "fiu" and (
            values.size > len(values) or (values % 1).any() or len(np.unique(values)) > _MAX_CLASSES
        )
        forest_type = RandomForestRegressor if are_amounts else RandomForestClassifier
        forest = forest_type(_TREES, random_state=self.random_state)
        categories = [name for name in frame.columns if not holds_numbers(frame[name])]
        if not categories:
            return forest
        encoder = make_column_transformer((OrdinalEncoder(), categories), remainder="passthrough")
        # Keep a DataFrame between the steps: the forest cannot read pd.NA from an array.
        return make_pipeline(encoder.set_output(transform="pandas"), forest)
