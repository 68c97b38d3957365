"""The League of Experts as scikit-learn estimators."""

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.validation import check_is_fitted

from loe_serve.errors import DataError
from loe_serve.model.history import Training
from loe_serve.model.league.explanation import Explanation, explain
from loe_serve.model.model import Model
from loe_serve.model.predictor import ModelKind
from loe_serve.model.sample import Sample, fingerprint
from loe_serve.model.values import Floats, Indices
from loe_serve.train.base import Classifier, Count, Estimator, Regressor, Share
from loe_serve.train.column_order import in_table_order
from loe_serve.train.dataset import check_names
from loe_serve.train.design import Design
from loe_serve.train.league.importance import Importance
from loe_serve.train.league.revision import Revision
from loe_serve.train.league.rounds import Plan, Seat
from loe_serve.train.league.surrogates import SurrogateQuality, measure
from loe_serve.train.league.training import TrainedLeague, train_league

# A territory is a small sample, so its scorecard gets a firmer penalty than the library's default.
_LOGISTIC_C = 0.1
# Keeps rows of negligible weight from getting a leaf, and so a region, to themselves.
_LEAST_LEAF_SHARE = 1e-4


@dataclass(eq=False, repr=False, kw_only=True)
class LeagueEstimator(Estimator):
    n_experts: Count = 3
    max_depth: Count = 2
    expert: Any = "tree"
    metric: Literal["l1", "mahalanobis"] = "l1"
    init: Literal["k-means++", "target"] = "k-means++"
    performance: Callable[..., Any] | None = None
    n_rounds: Count = 20
    step: Annotated[float, Field(ge=0, le=10)] = 2.0
    step_decay: Literal["linear"] | Share = "linear"
    n_restarts: Count = 1
    validation_fraction: Annotated[float, Field(ge=0, lt=1)] = 0.0
    projection: Any = None
    importance_trees: Count = 20
    importance_depth: Count | None = 6
    importance_rows: Count | None = 1000
    alpha: Share = 0.5
    beta: Share = 0.3
    surrogate: Literal["one-vs-rest", "single"] = "one-vs-rest"
    surrogate_depth: Count = 2

    @property
    def feature_importances_(self) -> Floats:
        """One share for each feature (equations 15 to 17)."""
        check_is_fitted(self)
        assert self.model_.league
        shares = dict(zip(self.model_.by_name, self.model_.league.importances, strict=True))
        return np.array([shares.get(name, 0.0) for name in self._columns])

    def assign(self, X: Any) -> Indices:
        """The position of each row's expert."""
        table = self._table(X)
        return self._trained.league.assign(self.model_.read(table))

    def explain(self, row: Any) -> Explanation:
        """Why one row, a mapping, Series or sequence, gets its answer."""
        check_is_fitted(self)
        if not hasattr(row, "keys"):
            row = dict(zip(self._columns, row, strict=True))
        return explain(self.model_.predictor, self.model_.decide(dict(row)))

    def surrogate_quality(self, X: Any) -> SurrogateQuality:
        """The surrogates' faithfulness and complexity on these rows."""
        table = self._table(X)
        return measure(self._trained.league, self.model_.read(table))

    def revise(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        remove: Collection[int] = (),
        add: int = 0,
        freeze: Collection[int] = (),
        deepen: Collection[int] = (),
        allow: Mapping[int, Collection[str]] | None = None,
        forbid: Mapping[int, Collection[str]] | None = None,
        n_rounds: int | None = None,
    ) -> Self:
        """A new league after manual steps, refitted on the training data from the present anchors.

        Experts are named by their present positions. A frozen expert keeps its anchor and its
        model, and a deepened one gains a level. With `n_rounds=1` no anchor moves.
        """
        check_is_fitted(self)
        revised = copy.copy(self)
        sample = revised._read_sample(X, y, sample_weight)
        training = self.model_.training
        if fingerprint(sample) != training.data_fingerprint:
            raise DataError("revise needs the data and weights that the league was fitted on")
        steps = Revision(remove, add, freeze, deepen, allow or {}, forbid or {}, n_rounds)
        seats = steps.apply(self._trained.seats, self._seats()[0], list(self.model_.by_name))
        plan = replace(self._plan(sample), keep_features=None, projection=self._trained.projection)
        if n_rounds is not None:
            plan = replace(plan, rounds=n_rounds)
        trained = self._train(sample, seats, plan, self._seed, restarts=1)
        model = revised._keep(trained, sample, self._seed, steps.noted_in(training))
        revised.model_ = in_table_order(model, revised._columns)
        return revised

    def _train_on(self, sample: Sample, seed: int) -> TrainedLeague:
        """Trains by these settings on a sample that another estimator has read."""
        self._check_parameters()
        return self._train(sample, self._seats(), self._plan(sample), seed, self.n_restarts)

    def _learn(self, sample: Sample, seed: int, training: Training) -> Model:
        if self._config.approve_up_to is not None or any(f.direction for f in sample.features):
            raise DataError("a league takes no cut-offs and no directions of risk; a rule set does")
        return self._keep(self._train_on(sample, seed), sample, seed, training)

    def _train(
        self, sample: Sample, seats: Sequence[Seat], plan: Plan, seed: int, restarts: int
    ) -> TrainedLeague:
        return train_league(
            Design(sample),
            seats,
            plan,
            seed,
            restarts=restarts,
            validation_share=self.validation_fraction,
            n_jobs=self.n_jobs,
        )

    def _keep(self, trained: TrainedLeague, sample: Sample, seed: int, training: Training) -> Model:
        self._trained, self._seed = trained, seed
        self.history_ = trained.history
        kept = sample.columns.features if trained.projection is None else trained.projection
        self.projection_ = [name for name in self._columns if name in kept]
        return Model(
            tuple(sample.features), sample.target, ModelKind.LEAGUE, (), trained.league, training
        )

    def _seats(self) -> list[Seat]:
        is_list = isinstance(self.expert, list | tuple) and self.expert
        experts = self.expert if is_list else [self.expert] * self.n_experts
        return [Seat(self._template(expert)) for expert in experts]

    def _template(self, expert: Any) -> Any:
        classifies = is_classifier(self)
        if expert == "tree":
            tree = DecisionTreeClassifier if classifies else DecisionTreeRegressor
            return tree(max_depth=self.max_depth, min_weight_fraction_leaf=_LEAST_LEAF_SHARE)
        if expert == "linear":
            return LogisticRegression(C=_LOGISTIC_C, max_iter=1000) if classifies else Ridge()
        if hasattr(expert, "fit") and (is_classifier if classifies else is_regressor)(expert):
            return expert
        kind = "classifier" if classifies else "regressor"
        raise DataError(f"expert takes 'tree', 'linear', a {kind} or a list of them: {expert!r}")

    def _plan(self, sample: Sample) -> Plan:
        count, names = None, None
        if isinstance(self.projection, int | np.integer):
            if (count := int(self.projection)) < 1:
                raise DataError(f"projection must keep at least one feature, got {count}")
        elif hasattr(self.projection, "get_support"):
            names = frozenset(_selected(self.projection, sample))
        elif isinstance(self.projection, Collection) and not isinstance(self.projection, str):
            names = frozenset(self.projection)
            check_names(names, sample.columns.features, "projection")
        elif self.projection is not None:
            raise DataError("projection takes a count, a list of names or a feature selector")
        sizes = self.importance_trees, self.importance_depth, self.importance_rows
        return Plan(
            rounds=self.n_rounds,
            step=self.step,
            step_decay=self.step_decay,
            metric=self.metric,
            init=self.init,
            performance=self.performance,
            keep_features=count,
            projection=names,
            importance=Importance(*sizes, self.alpha, self.beta),
            surrogate=self.surrogate,
            surrogate_depth=self.surrogate_depth,
        )


def _selected(selector: Any, sample: Sample) -> list[str]:
    columns = sample.columns
    frame = pd.DataFrame(
        {
            name: columns[name]
            if feature.is_number
            else pd.Categorical.from_codes(columns[name], pd.Index(feature.categories))
            for name, feature in columns.features.items()
        }
    )
    target = sample.target
    y = target.labels[sample.y] if target.classes else target.predictions(sample.y)
    return list(frame.columns[clone(selector).fit(frame, y).get_support()])


@dataclass(eq=False, repr=False, kw_only=True)
class LoEClassifier(LeagueEstimator, Classifier):
    """A league of classifiers, each of which answers the rows nearest to its anchor.

    The parameters and fitted attributes are described in docs/python-api.md.
    """


@dataclass(eq=False, repr=False, kw_only=True)
class LoERegressor(LeagueEstimator, Regressor):
    """A league of regressors, for one target or several. See `LoEClassifier`."""

    # Together these lay the territories along the direction in which the target rises.
    metric: Literal["l1", "mahalanobis"] = "mahalanobis"
    init: Literal["k-means++", "target"] = "target"
