"""RuleLoE as scikit-learn estimators."""

from dataclasses import dataclass
from typing import Any

from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from loe_serve.errors import DataError
from loe_serve.model.counting import Sample
from loe_serve.model.league import League
from loe_serve.model.model import Model, Training
from loe_serve.model.rules import Rule
from loe_serve.train.base import Classifier, Count, Estimator, Regressor, Share
from loe_serve.train.extraction import Filters, Size, published_rules
from loe_serve.train.league_estimators import LoEClassifier, LoERegressor


@dataclass(eq=False, repr=False, kw_only=True)
class RuleEstimator(Estimator):
    max_rules: Count = 12
    max_clauses: Count = 4
    min_rows: Count | None = None
    league: Any = None
    min_precision: Share = 0.0
    min_coverage: Share = 0.0
    prune_routing: bool = True

    @property
    def rules_(self) -> tuple[Rule, ...]:
        """The rules in firing order."""
        check_is_fitted(self)
        return self.model_.rules

    def _learn(self, sample: Sample, seed: int, training: Training) -> Model:
        league = self._league(sample, seed, training)
        size = Size(self.max_rules, self.max_clauses, self.min_rows or 1)
        filters = Filters(self.min_precision, self.min_coverage, self.prune_routing)
        rules = published_rules(league, sample, size, filters)
        return Model(tuple(sample.features), sample.target, rules, league, training)

    def _league(self, sample: Sample, seed: int, training: Training) -> League:
        kind = LoEClassifier if is_classifier(self) else LoERegressor
        given = kind() if self.league is None else self.league
        frozen = isinstance(given, FrozenEstimator)
        estimator = given.estimator if frozen else given
        if not isinstance(estimator, kind):
            raise DataError(f"league takes a {kind.__name__}, got {type(estimator).__name__}")
        if not frozen:
            return estimator.train_on(sample, seed).league
        model = estimator.model_
        same_data = model.training.data_fingerprint == training.data_fingerprint
        if not same_data or model.features != tuple(sample.features):
            raise DataError("the frozen league was fitted on other data or other special values")
        assert model.league
        return model.league


@dataclass(eq=False, repr=False, kw_only=True)
class RuleLoEClassifier(RuleEstimator, Classifier):
    """A small set of ranked rules, learned from a League of Experts.

    The parameters and fitted attributes are described in docs/python-api.md.
    """


@dataclass(eq=False, repr=False, kw_only=True)
class RuleLoERegressor(RuleEstimator, Regressor):
    """Ranked rules that each predict a mean. See `RuleLoEClassifier`."""
