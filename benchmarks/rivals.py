"""Other learners to compare with. Each function returns a fitted model and its number of rules."""

from typing import Any

import numpy as np
import pandas as pd
from imodels import FIGSClassifier
from pystreed import STreeDClassifier
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from wittgenstein import RIPPER

Fitted = tuple[Any, float]


def cart(X: pd.DataFrame, y: pd.Series, size: int, seed: int) -> Fitted:
    model = DecisionTreeClassifier(max_leaf_nodes=size, random_state=seed).fit(X, y)
    return model, model.get_n_leaves()


def boosting(X: pd.DataFrame, y: pd.Series, size: int, seed: int) -> Fitted:
    return HistGradientBoostingClassifier(random_state=seed).fit(X, y), np.nan


def figs(X: pd.DataFrame, y: pd.Series, size: int, seed: int) -> Fitted:
    """FIGS limits the number of splits, and each of its trees has one more leaf than splits."""
    learner = FIGSClassifier(max_rules=size - 1, random_state=seed)
    return _imputed(learner, X, y), learner.complexity_ + len(learner.trees_)


def streed(X: pd.DataFrame, y: pd.Series, size: int, seed: int) -> Fitted:
    """The optimal tree with at most `size` leaves, on cuts at the deciles."""
    learner = STreeDClassifier(max_depth=int(np.log2(size)), n_thresholds=9, random_seed=seed)
    return _imputed(learner, X, y), learner.get_n_leaves()


def ripper(X: pd.DataFrame, y: pd.Series, size: int, seed: int) -> Fitted:
    """RIPPER, with its default counted as one of the rules."""
    learner = _Ripper(size - 1, seed)
    return _imputed(learner, X, y), len(learner.model_.ruleset_) + 1


def _imputed(learner: Any, X: pd.DataFrame, y: pd.Series) -> Any:
    """Fit a learner that cannot take missing values, with medians in their place."""
    return make_pipeline(SimpleImputer(strategy="median"), learner).fit(X, y)


class _Ripper(ClassifierMixin, BaseEstimator):
    """wittgenstein's RIPPER as a classifier. It learns rules for the rarer of two classes."""

    def __init__(self, max_rules: int, seed: int) -> None:
        self.max_rules, self.seed = max_rules, seed

    def fit(self, X: Any, y: Any) -> "_Ripper":
        self.classes_, counts = np.unique(y, return_counts=True)
        self.rare_ = int(counts.argmin())
        self.model_ = RIPPER(max_rules=self.max_rules, k=1, random_state=self.seed)
        self.model_.fit(
            pd.DataFrame(X).add_prefix("x"), np.asarray(y) == self.rare_, pos_class=True
        )
        return self

    def predict(self, X: Any) -> Any:
        return np.where(
            self.model_.predict(pd.DataFrame(X).add_prefix("x")), self.rare_, 1 - self.rare_
        )
