"""What the two league estimators share: their parameters, training and inspection."""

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
from loe_serve.model.league.predictor import LeaguePredictor
from loe_serve.model.model import Model
from loe_serve.model.predictor import ModelKind
from loe_serve.model.sample import Sample, fingerprint
from loe_serve.model.values import Floats, Indices
from loe_serve.train.base import Count, Estimator, Share
from loe_serve.train.column_order import in_table_order
from loe_serve.train.dataset import check_names
from loe_serve.train.design import Design
from loe_serve.train.league.importance import LeagueImportance
from loe_serve.train.league.revision import Revision
from loe_serve.train.league.rounds import ExpertSlot, LeagueSettings
from loe_serve.train.league.surrogates import SurrogateQuality, measure_surrogates
from loe_serve.train.league.training import TrainedLeague, train_league
from loe_serve.train.rare_categories import Pools

# A territory has few rows, so its logistic regression gets a stronger penalty than the default.
_LOGISTIC_C = 0.1
# Stops rows of negligible weight from getting a leaf of their own, and so deciding a whole region.
_MIN_LEAF_SHARE = 1e-4


@dataclass(eq=False, repr=False, kw_only=True)
class LeagueEstimator(Estimator):
    """The base of `LoEClassifier` and `LoERegressor`, which document its parameters."""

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
        """The importance of each training column, as shares that add up to 1.

        It is `alpha * experts + (1 - alpha) * assignment`, where `experts` is the mean of the
        experts' own importances, weighted by the size of their territories. A derived feature's
        importance is shared equally among its inputs. A prohibited column has 0, and so do all
        columns if the league uses none.
        """
        check_is_fitted(self)
        assert self.model_.league
        shares = dict.fromkeys(self._columns, 0.0)
        for feature, share in zip(
            self.model_.features, self.model_.league.importances, strict=True
        ):
            for name in feature.inputs:
                shares[name] += share / len(feature.inputs)
        return np.array(list(shares.values()))

    def assign(self, X: Any) -> Indices:
        """Find the expert that answers each row: the one with the nearest anchor.

        Parameters
        ----------
        X : DataFrame, mapping of columns, or 2-D array
            The rows, as for `predict`.

        Returns
        -------
        ndarray of shape (rows,)
            The position of each row's expert, counted from 0. The first expert wins a tie.
        """
        table = self._prediction_table(X)
        return self._trained.league.assign(self.model_.read(table))

    def explain(self, row: Any) -> Explanation:
        """Explain the answer for one row: which expert gave it, and how.

        Parameters
        ----------
        row : mapping, Series or sequence
            The row's values by name or, in a sequence, in the order of the training columns.

        Returns
        -------
        Explanation
            It holds the `prediction`, the `distances` to the anchors and the nearest `expert`.
            `routing_path` is the row's path through that expert's surrogate, and `routing_agrees`
            says whether the path leads to the expert. A tree expert adds its `expert_path`, and a
            linear expert its `baseline` and each feature's `contributions`.
        """
        check_is_fitted(self)
        if not hasattr(row, "keys"):
            row = dict(zip(self._columns, row, strict=True))
        predictor = self.model_.predictor
        assert isinstance(predictor, LeaguePredictor)
        return explain(predictor, self.model_.decide(dict(row)))

    def surrogate_quality(self, X: Any) -> SurrogateQuality:
        """Measure how well the surrogate trees imitate the assignment, and how complex they are.

        Parameters
        ----------
        X : DataFrame, mapping of columns, or 2-D array
            The rows to measure on, as for `predict`.

        Returns
        -------
        SurrogateQuality
            `faithfulness` is the share of rows that the surrogates send to the nearest expert.
            `mean_path_length` and `mean_leaf_depth` are the depth of a leaf, averaged over the rows
            and over the leaves.
        """
        table = self._prediction_table(X)
        return measure_surrogates(self._trained.league, self.model_.read(table))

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
        """Make manual changes to the league, and train it again from its present anchors.

        Experts are named by their present positions, as `assign` gives them.

        Parameters
        ----------
        X : DataFrame, mapping of columns, or 2-D array
            The rows that the league was fitted on.
        y : array-like
            The target that it was fitted on.
        sample_weight : array-like, optional
            The weights that it was fitted with.
        remove : collection of int, optional
            Experts to remove. The others take over their rows.
        add : int, default=0
            The number of experts to add. They are like the first that `expert` describes.
        freeze : collection of int, optional
            Experts that keep their anchor and their fitted model.
        deepen : collection of int, optional
            Experts whose `max_depth` rises by 1.
        allow : mapping of int to collection of str, optional
            For some experts, the only features that they may use.
        forbid : mapping of int to collection of str, optional
            For some experts, features that they may not use.
        n_rounds : int, optional
            The rounds of training, by default the estimator's own. With 1, the experts are refitted
            and the anchors stay where they are.

        Returns
        -------
        LoEClassifier or LoERegressor
            A new fitted estimator, whose model records the changes. This one is left as it was.

        Raises
        ------
        DataError
            If the data is not the training data, or the changes are impossible.
        """
        check_is_fitted(self)
        revised = copy.copy(self)
        sample = revised._read_sample(X, y, sample_weight)
        training = self.model_.training
        if fingerprint(sample) != training.data_fingerprint:
            raise DataError("revise needs the data and weights that the league was fitted on")
        steps = Revision(remove, add, freeze, deepen, allow or {}, forbid or {}, n_rounds)
        slots = steps.apply(self._trained.slots, self._slots()[0], list(self.model_.by_name))
        settings = replace(
            self._league_settings(sample), keep_features=None, projection=self._trained.projection
        )
        if n_rounds is not None:
            settings = replace(settings, rounds=n_rounds)
        trained = self._train(sample, slots, settings, self._seed, restarts=1)
        model = revised._to_model(trained, sample, self._seed, steps.recorded_in(training))
        revised.model_ = in_table_order(model, [*revised._columns, *revised._config.derived])
        return revised

    def _train_on(self, sample: Sample, seed: int) -> TrainedLeague:
        """Train with these parameters on a sample that has been read already."""
        self._check_parameters()
        return self._train(
            sample, self._slots(), self._league_settings(sample), seed, self.n_restarts
        )

    def _learn(self, sample: Sample, seed: int, training: Training) -> Model:
        if self._config.approve_up_to is not None or any(f.direction for f in sample.features):
            raise DataError("a league takes no cut-offs and no directions of risk; a rule set does")
        return self._to_model(self._train_on(sample, seed), sample, seed, training)

    def _train(
        self,
        sample: Sample,
        slots: Sequence[ExpertSlot],
        settings: LeagueSettings,
        seed: int,
        restarts: int,
    ) -> TrainedLeague:
        return train_league(
            Design(sample, Pools.of(sample)),
            slots,
            settings,
            seed,
            restarts=restarts,
            validation_share=self.validation_fraction,
            n_jobs=self.n_jobs,
        )

    def _to_model(
        self, trained: TrainedLeague, sample: Sample, seed: int, training: Training
    ) -> Model:
        """Set the fitted attributes from a trained league, and return its model."""
        self._trained, self._seed = trained, seed
        self.history_ = trained.history
        kept = sample.columns.features if trained.projection is None else trained.projection
        self.projection_ = [
            name for name in (*self._columns, *self._config.derived) if name in kept
        ]
        return Model(
            tuple(sample.features), sample.target, ModelKind.LEAGUE, (), trained.league, training
        )

    def _slots(self) -> list[ExpertSlot]:
        """An unfitted slot for each expert."""
        is_list = isinstance(self.expert, list | tuple) and self.expert
        experts = self.expert if is_list else [self.expert] * self.n_experts
        return [ExpertSlot(self._template(expert)) for expert in experts]

    def _template(self, expert: Any) -> Any:
        """The scikit-learn estimator that one entry of `expert` stands for."""
        classifies = is_classifier(self)
        if expert == "tree":
            tree = DecisionTreeClassifier if classifies else DecisionTreeRegressor
            return tree(max_depth=self.max_depth, min_weight_fraction_leaf=_MIN_LEAF_SHARE)
        if expert == "linear":
            return LogisticRegression(C=_LOGISTIC_C, max_iter=1000) if classifies else Ridge()
        if hasattr(expert, "fit") and (is_classifier if classifies else is_regressor)(expert):
            return expert
        kind = "classifier" if classifies else "regressor"
        raise DataError(f"expert takes 'tree', 'linear', a {kind} or a list of them: {expert!r}")

    def _league_settings(self, sample: Sample) -> LeagueSettings:
        """The parameters as training takes them, with `projection` read as a count or as names."""
        count, names = None, None
        if isinstance(self.projection, int | np.integer):
            if (count := int(self.projection)) < 1:
                raise DataError(f"projection must keep at least one feature, got {count}")
        elif hasattr(self.projection, "get_support"):
            names = frozenset(_selected_features(self.projection, sample))
        elif isinstance(self.projection, Collection) and not isinstance(self.projection, str):
            names = frozenset(self.projection)
            check_names(names, sample.columns.features, "projection")
        elif self.projection is not None:
            raise DataError("projection takes a count, a list of names or a feature selector")
        sizes = self.importance_trees, self.importance_depth, self.importance_rows
        return LeagueSettings(
            rounds=self.n_rounds,
            step=self.step,
            step_decay=self.step_decay,
            metric=self.metric,
            init=self.init,
            performance=self.performance,
            keep_features=count,
            projection=names,
            importance=LeagueImportance(*sizes, self.alpha, self.beta),
            surrogate=self.surrogate,
            surrogate_depth=self.surrogate_depth,
        )


def _selected_features(selector: Any, sample: Sample) -> list[str]:
    """Fit a copy of a scikit-learn feature selector, and return the names that it keeps."""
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
