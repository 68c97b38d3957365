"""What the two rule set estimators share: their parameters and the steps of training."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from loe_serve.errors import DataError
from loe_serve.lending.policy.applying import with_policy
from loe_serve.model.history import Training
from loe_serve.model.league.league import League
from loe_serve.model.model import Model
from loe_serve.model.predictor import ModelKind
from loe_serve.model.rule_set.counting import RuleDraft
from loe_serve.model.rule_set.rules import Rule
from loe_serve.model.sample import Sample
from loe_serve.train.base import Count, Estimator, Share
from loe_serve.train.column_order import in_table_order
from loe_serve.train.dataset import with_directions
from loe_serve.train.league.estimators import LoEClassifier, LoERegressor
from loe_serve.train.rare_categories import Pools
from loe_serve.train.rules.estimates import SmoothSample, estimated
from loe_serve.train.rules.extraction import RuleFilters, SizeLimits, league_drafts, published_rules
from loe_serve.train.rules.refine.candidates import extra_drafts
from loe_serve.train.rules.refine.refinement import refine
from loe_serve.train.rules.steadiness import warn_if_unstable

# The search takes only its candidates from the league, so that league can be a quick one. It sees a
# limited number of rows and, unless the user gives their own, trains for few rounds.
_START_ROUNDS = 5
_START_ROWS = 20_000
# Every step of the search takes time for each class.
_MOST_CLASSES_TO_REFINE = 100


@dataclass(eq=False, repr=False, kw_only=True)
class RuleEstimator(Estimator):
    """The base of `RuleLoEClassifier` and `RuleLoERegressor`, which document its parameters."""

    max_rules: Count = 12
    max_clauses: Count = 4
    min_rows: Count | None = None
    refine: bool = True
    monotone: Mapping[str, Literal[-1, 0, 1]] | None = None
    league: Any = None
    min_precision: Share = 0.0
    min_coverage: Share = 0.0
    prune_routing: bool = True
    n_jobs: int | None = -1

    @property
    def rules_(self) -> tuple[Rule, ...]:
        """The fitted rules, in firing order."""
        check_is_fitted(self)
        return self.model_.rules

    def _learn(self, sample: Sample, seed: int, training: Training) -> Model:
        if self.refine and (self.min_precision or self.min_coverage):
            raise DataError(
                "min_precision and min_coverage filter published rules: set refine=False"
            )
        if self.monotone and not self.refine:
            raise DataError("monotone directions need refine=True")
        league = self._league(sample, seed, training)
        sample = with_directions(sample, self.monotone or {})
        refines = self._refines(sample)
        has_pd = refines or sample.target.bad_class is not None
        smooth = SmoothSample.of(sample) if has_pd else None
        if refines:
            rules = self._refined(league, sample, smooth, np.random.default_rng(seed))
        else:
            limits = SizeLimits(self.max_rules, self.max_clauses, self.min_rows or 1)
            filters = RuleFilters(self.min_precision, self.min_coverage, self.prune_routing)
            rules = published_rules(league, sample, limits, filters)
        rules = estimated(rules, smooth)
        model = Model(
            tuple(sample.features), sample.target, ModelKind.RULE_SET, rules, league, training
        )
        return with_policy(model, self._config, sample)

    def _refines(self, sample: Sample) -> bool:
        """Whether the search will run. If not, warn of anything asked for that needs it."""
        classes = len(sample.target.classes)
        if self.refine and classes <= _MOST_CLASSES_TO_REFINE:
            return True
        if self.refine:
            warnings.warn(
                f"the target has {classes:,} classes, and the search for better rules takes at "
                f"most {_MOST_CLASSES_TO_REFINE}, so the rules are not refined",
                stacklevel=2,
            )
        if directed := [feature.name for feature in sample.features if feature.direction]:
            warnings.warn(
                f"rules that are not refined may break the direction of risk of {directed[0]!r}; "
                "`loe check` shows whether they do",
                stacklevel=2,
            )
        return False

    def _refined(
        self, league: League, sample: Sample, smooth: SmoothSample | None, rng: np.random.Generator
    ) -> tuple[Rule, ...]:
        """Run the rule search, with the league's rules among its candidates."""
        min_rows = self.min_rows or min(20, max(1, len(sample) // 40))
        limits = SizeLimits(self.max_rules, self.max_clauses, min_rows)
        pools = Pools.of(sample)
        merged = pools.merged(sample)
        if smooth:
            rows = merged if smooth.rows is sample else pools.merged(smooth.rows)
            smooth = replace(smooth, rows=rows)
        drafts = self._drafts(league, merged, rng)
        rules, trials = refine(drafts, merged, smooth, limits, rng, self.n_jobs)
        if smooth and sample.target.bad_class is not None:
            warn_if_unstable(rules, trials, smooth)
        return tuple(pools.spelled_out(rule, sample.target) for rule in rules)

    def _drafts(self, league: League, sample: Sample, rng: np.random.Generator) -> list[RuleDraft]:
        """The search's candidates: the league's own rules, and those of a few smaller leagues."""
        own = league_drafts(league, sample.columns.features, bool(sample.target.classes))
        return [*own, *extra_drafts(sample, rng)]

    def _league(self, sample: Sample, seed: int, training: Training) -> League:
        """Train the league that the rules start from, or check and return a frozen one."""
        league_class = LoEClassifier if is_classifier(self) else LoERegressor
        default = league_class(n_rounds=_START_ROUNDS) if self.refine else league_class()
        given = default if self.league is None else self.league
        frozen = isinstance(given, FrozenEstimator)
        estimator = given.estimator if frozen else given
        if not isinstance(estimator, league_class):
            raise DataError(
                f"league takes a {league_class.__name__}, got {type(estimator).__name__}"
            )
        if not frozen:
            some = sample.at_most(_START_ROWS, np.random.default_rng(seed))
            return estimator._train_on(some if self.refine else sample, seed).league
        model = estimator.model_
        same_data = model.training.data_fingerprint == training.data_fingerprint
        if not same_data or any(f.listed != model.by_name[f.name].listed for f in sample.features):
            raise DataError("the frozen league was fitted on other data or other special values")
        league = in_table_order(model, sample.columns.features).league
        assert league
        return league
