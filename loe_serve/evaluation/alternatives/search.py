"""Trains a model again in ways that may be more even, and chooses among the results."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from loe_serve.errors import DataError, ModelError
from loe_serve.evaluation.alternatives.judging import Judge
from loe_serve.evaluation.alternatives.parts import divide, group_pairs
from loe_serve.evaluation.alternatives.proposals import (
    Dropped,
    TradeOff,
    explore,
    frontier,
    shortlist,
)
from loe_serve.evaluation.alternatives.results import Alternative, Alternatives, Standing
from loe_serve.evaluation.alternatives.reweighing import next_strength
from loe_serve.evaluation.fairness.assessment import features_reading, split_table
from loe_serve.evaluation.fairness.splitting import GroupSpec
from loe_serve.evaluation.policy_actions import require_pd
from loe_serve.lending.policy.applying import with_policy_counts
from loe_serve.lending.review.checks import check
from loe_serve.lending.review.findings import FindingKind
from loe_serve.model.columns import Column, read_columns
from loe_serve.model.deriving import with_derived
from loe_serve.model.history import Edit
from loe_serve.model.model import Model
from loe_serve.model.recounting import outcomes, recounted, resolved_rows
from loe_serve.model.values import Floats
from loe_serve.train.additive.subsets import SubsetModels
from loe_serve.train.progress import reporting, stage, track
from loe_serve.train.retraining import Retrainer


@dataclass(frozen=True)
class SearchSettings:
    """What to search for. Each field has the meaning of the `loe alternatives` flag of its name."""

    groups: Sequence[GroupSpec]
    approval_rate: float | None = None
    """By default, the share that the model approves of the rows that are not reported on."""
    max_auc_loss: float = 0.01
    candidates: int = 10
    retain: Sequence[str] = ()
    reweigh: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        if not self.groups:
            raise DataError("name at least one column to compare groups by, with --group")
        if self.approval_rate is not None and not 0 < self.approval_rate < 1:
            raise DataError(f"--approval-rate must be between 0 and 1, not {self.approval_rate:g}")
        if not 0 <= self.max_auc_loss <= 0.5:
            raise DataError(f"--max-auc-loss must be from 0 to 0.5, not {self.max_auc_loss:g}")
        if self.candidates < 1:
            raise DataError("--candidates must be at least 1")


@dataclass(frozen=True)
class _Recipe:
    """How one alternative is trained. The default is the baseline's."""

    dropped: Dropped = frozenset()
    reweighing: float = 0.0


class Search:
    """The search for one model's alternatives. Making it checks the model against the settings."""

    def __init__(self, model: Model, settings: SearchSettings) -> None:
        require_pd(model)
        self._model, self._settings, self._retrainer = model, settings, Retrainer(model)
        if settings.approval_rate is None and not model.policy:
            raise DataError("the model has no cut-offs, so give the share as --approval-rate")
        if unknown := [name for name in settings.retain if name not in model.by_name]:
            raise DataError(f"--retain names {unknown[0]!r}, which is not a feature of the model")
        self._retained = self._retrainer.indispensable.union(settings.retain)
        self._barred = Dropped().union(*(self._bar(spec.column) for spec in settings.groups))
        if self._barred.issuperset(model.by_name):
            raise DataError("no feature is left once the --group columns are left out")

    def run(self, table: Mapping[str, Column], weights: Floats) -> Alternatives:
        """Search on labelled rows, which hold all of the model's inputs and the group columns."""
        model, settings = self._model, self._settings
        table, weights = resolved_rows(model.target, table, weights)
        is_bad = outcomes(model.target, table) == model.target.bad_class
        self._parts = parts = divide(model, table, weights, self._barred, settings.seed)
        splits = [split_table(model, table, weights, spec) for spec in settings.groups]
        pairs = group_pairs(splits, parts, weights)
        self._developing, self._fitting, self._choosing, self._reporting = (
            Judge(table, is_bad, weights, pairs, rows)
            for rows in (~parts.reporting, parts.fitting, parts.choosing, parts.reporting)
        )
        self._rate = settings.approval_rate or self._own_approval_rate()
        fitting = {name: column[parts.fitting] for name, column in table.items()}
        self._sample = recounted(model.features, model.target, fitting, weights[parts.fitting])
        if model.edits:
            warnings.warn(
                "the model was edited: alternatives keep its policy, but their rules or cards are "
                "learned anew",
                stacklevel=2,
            )
        with stage("Training the baseline"):
            self._baseline = self._train(_Recipe())
        self._check_reach(self._baseline)
        with stage("Screening sets of features"):
            screened = self._screen(table, self._baseline)
        return self._compare(self._train_candidates(screened), len(screened))

    def _train_candidates(self, screened: Mapping[Dropped, TradeOff]) -> dict[_Recipe, Model]:
        """Give half of the candidates to reweighing, and the rest to the best screened sets."""
        settings, models = self._settings, {_Recipe(): self._baseline}
        reweighed = (settings.candidates + 1) // 2 if settings.reweigh else 0
        used = _scored_by(self._baseline)
        useful = {own: found for own, found in screened.items() if not own or own & used}
        drops = shortlist(useful, settings.candidates - reweighed, settings.max_auc_loss)
        start = self._trade_off(self._baseline)
        strengths: dict[float, TradeOff | None] = {0.0: start}
        plan = [*[Dropped()] * reweighed, *drops]
        for dropped in track(plan, "Training the alternatives", len(plan)):
            strength = 0 if dropped else next_strength(strengths, start.auc - settings.max_auc_loss)
            if model := self._candidate(recipe := _Recipe(dropped, strength)):
                models[recipe] = model
            if strength:
                strengths[strength] = self._trade_off(model) if model else None
        return models

    def _candidate(self, recipe: _Recipe) -> Model | None:
        """An alternative, or None with a warning if it cannot be made or breaks a direction."""
        try:
            # Training's warnings would be about models that the user may never look at.
            with reporting(lambda *_: None), warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)
                model = self._train(recipe)
            self._check_reach(model)
            # Training cannot keep a direction through a formula, or through a recalibration.
            if _breaks_direction(model) and not _breaks_direction(self._baseline):
                raise DataError("it breaks a declared direction of risk")
        except (DataError, ModelError) as error:
            warnings.warn(f"the model {self._text(recipe)} is left out: {error}", stacklevel=2)
            return None
        return model

    def _trade_off(self, model: Model) -> TradeOff:
        ranking = self._choosing.rank(model)
        return self._choosing.trade_off(ranking.risks, ranking.queue, self._rate)

    def _text(self, recipe: _Recipe) -> str:
        left_out = sorted(recipe.dropped | self._barred)
        without = f" without {', '.join(left_out)}" if left_out else ""
        reweighed = f" with reweighing at {recipe.reweighing:g}" if recipe.reweighing else ""
        return f"trained again on {len(self._sample):,} rows{without}{reweighed}"

    def _bar(self, column: str) -> Dropped:
        """The features that no alternative may be given, because they read a group column."""
        model = self._model
        named = [name for name in model.by_name if name.casefold() == column.casefold()]
        barred = self._retrainer.with_dependants(named)
        if clash := barred & self._retained:
            raise DataError(
                f"a group column must not enter a decision, but {min(clash)!r} is retained, forced "
                "in, or tested by a knock-out, a referral or a segment"
            )
        if features_reading(model, column):
            warnings.warn(
                f"the model reads the group column {column!r}; the baseline and the alternatives "
                "are trained without it",
                stacklevel=2,
            )
        return barred

    def _own_approval_rate(self) -> float:
        judge = self._developing
        approved = judge.rank(self._model).approved
        assert approved is not None
        if approved.all() or not approved.any():
            who = "everyone" if approved.any() else "nobody"
            raise DataError(f"the model approves {who}, so give the share as --approval-rate")
        return float(np.average(approved, weights=judge.weights))

    def _check_reach(self, model: Model) -> None:
        judge = self._developing
        most = np.average(judge.rank(model).queue < np.inf, weights=judge.weights)
        if most <= self._rate:
            raise DataError(
                f"the policy's knock-outs and referrals let at most {most:.1%} be approved, so "
                "give a lower --approval-rate"
            )

    def _train(self, recipe: _Recipe) -> Model:
        """Train one model, and add the policy, the cut-offs and the history."""
        given, left_out = self._model, recipe.dropped | self._barred
        factors = self._fitting.weight_factors(recipe.reweighing) if recipe.reweighing else None
        model = self._retrainer.fit(self._sample, left_out, factors)
        policy = self._developing.cut_offs(model, self._rate).put_in(model.policy)
        prohibited = {*policy.prohibited, *left_out, *(s.column for s in self._settings.groups)}
        policy = replace(policy, prohibited=tuple(sorted(prohibited)))
        model = with_policy_counts(replace(model, policy=policy), self._sample)
        columns = ", ".join(spec.column for spec in self._settings.groups)
        changes = (
            self._text(recipe),
            f"cut-offs set to approve about {self._rate:.1%}",
        )
        note = f"from a search for alternatives by {columns}"
        record = Edit(given.digest, "", note, changes, model.training.data_fingerprint)
        training = replace(model.training, hold_out=self._parts.hold_out)
        return replace(model, training=training, edits=(record,))

    def _screen(self, table: Mapping[str, Column], baseline: Model) -> dict[Dropped, TradeOff]:
        """Try many sets of dropped features on rough models."""
        judge, sample = self._choosing, self._sample
        features = sample.features
        scored = read_columns(with_derived(features, table), features, features)
        assert sample.target.bad_class is not None
        rough = SubsetModels(sample, sample.target.bad_class, scored.take(self._parts.choosing))
        free = [name for name in rough.features if name not in self._barred]
        is_open = judge.rank(baseline).queue < np.inf

        def measure(dropped: Dropped) -> TradeOff:
            risks = rough.risks(dropped | self._barred)
            return judge.trade_off(risks, np.where(is_open, risks, np.inf), self._rate)

        free.sort(key=lambda name: -judge.separation(rough.risks(set(rough.features) - {name})))
        moves = [self._retrainer.with_dependants([name]) - self._barred for name in free]
        return explore(measure, [move for move in moves if not move & self._retained], free)

    def _compare(self, models: Mapping[_Recipe, Model], screened: int) -> Alternatives:
        """Choose by the choosing rows alone, and then measure every model on the reporting rows."""
        baseline, parts, limit = self._baseline, self._parts, self._settings.max_auc_loss
        choosing = {own: self._standing(self._choosing, m, baseline) for own, m in models.items()}
        best = frontier({k: TradeOff(s.auc, s.impact_ratio.value) for k, s in choosing.items()})
        order = sorted(models, key=lambda own: (own != _Recipe(), -choosing[own].auc))
        affordable = [own for own in best if -choosing[own].auc_change.value <= limit]
        qualified = [own for own in affordable if choosing[own].is_more_even]
        alternatives = tuple(
            Alternative(
                number,
                models[own],
                dropped=tuple(sorted(own.dropped)),
                reweighing=own.reweighing,
                added=tuple(sorted(_scored_by(models[own]) - _scored_by(baseline))),
                choosing=choosing[own],
                reporting=self._standing(self._reporting, models[own], baseline),
                is_on_frontier=own in best,
            )
            for number, own in enumerate(order)
        )
        return Alternatives(
            alternatives,
            chosen=order.index(qualified[-1]) if qualified else 0,
            given=self._standing(self._reporting, self._model, baseline),
            given_saw_reporting_rows=parts.given_saw_reporting_rows,
            approval_rate=self._rate,
            max_auc_loss=limit,
            fitting_rows=int(parts.fitting.sum()),
            choosing_rows=int(parts.choosing.sum()),
            reporting_rows=int(parts.reporting.sum()),
            reports_on_hold_out=parts.reports_on_hold_out,
            subsets_screened=screened,
        )

    def _standing(self, judge: Judge, model: Model, baseline: Model) -> Standing:
        return judge.standing(judge.rank(model), judge.rank(baseline), self._rate)


def _breaks_direction(model: Model) -> bool:
    is_declared = any(feature.direction for feature in model.used)
    return is_declared and any(found.kind is FindingKind.DIRECTION for found in check(model))


def _scored_by(model: Model) -> set[str]:
    return set(model.predictor.used_features)
