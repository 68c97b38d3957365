"""Trains a model again without some of its features, and chooses among the results."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from loe_serve.errors import DataError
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
from loe_serve.evaluation.fairness.assessment import features_reading, split_table
from loe_serve.evaluation.fairness.splitting import GroupSpec
from loe_serve.evaluation.policy_actions import require_pd
from loe_serve.lending.policy.applying import with_policy_counts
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
        self._developing, self._choosing, self._reporting = (
            Judge(table, is_bad, weights, pairs, rows)
            for rows in (~parts.reporting, parts.choosing, parts.reporting)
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
            models = {Dropped(): self._train(Dropped())}
        self._check_reach(models[Dropped()])
        with stage("Screening sets of features"):
            tried = self._screen(table, models[Dropped()])
        proposed = self._proposals(tried, models[Dropped()])
        for dropped in track(proposed, f"Training {len(proposed)} alternatives", len(proposed)):
            # Their warnings would be about models that the user may never look at.
            with reporting(lambda *_: None), warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)
                models[dropped] = self._train(dropped)
        return self._compare(models, len(tried))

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

    def _check_reach(self, baseline: Model) -> None:
        judge = self._developing
        most = np.average(judge.rank(baseline).queue < np.inf, weights=judge.weights)
        if most <= self._rate:
            raise DataError(
                f"the policy's knock-outs and referrals let at most {most:.1%} be approved, so "
                "give a lower --approval-rate"
            )

    def _train(self, dropped: Dropped) -> Model:
        """Train without some features, and add the policy, the cut-offs and the history."""
        given, left_out = self._model, dropped | self._barred
        model = self._retrainer.fit(self._sample, left_out)
        policy = self._developing.cut_offs(model, self._rate).put_in(model.policy)
        prohibited = {*policy.prohibited, *left_out, *(s.column for s in self._settings.groups)}
        policy = replace(policy, prohibited=tuple(sorted(prohibited)))
        model = with_policy_counts(replace(model, policy=policy), self._sample)
        without = f" without {', '.join(sorted(left_out))}" if left_out else ""
        columns = ", ".join(spec.column for spec in self._settings.groups)
        changes = (
            f"trained again on {len(self._sample):,} rows{without}",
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

    def _proposals(self, tried: Mapping[Dropped, TradeOff], baseline: Model) -> list[Dropped]:
        """The sets to train for real. Each drops a feature that the baseline uses."""
        settings, used = self._settings, _scored_by(baseline)
        useful = {own: found for own, found in tried.items() if not own or own & used}
        return shortlist(useful, settings.candidates, settings.max_auc_loss)

    def _compare(self, models: Mapping[Dropped, Model], screened: int) -> Alternatives:
        """Choose by the choosing rows alone, and then measure every model on the reporting rows."""
        baseline, parts, limit = models[Dropped()], self._parts, self._settings.max_auc_loss
        choosing = {own: self._standing(self._choosing, m, baseline) for own, m in models.items()}
        best = frontier({k: TradeOff(s.auc, s.impact_ratio.value) for k, s in choosing.items()})
        order = sorted(models, key=lambda own: (bool(own), -choosing[own].auc))
        affordable = [own for own in best if -choosing[own].auc_change.value <= limit]
        qualified = [own for own in affordable if choosing[own].is_more_even]
        alternatives = tuple(
            Alternative(
                number,
                models[own],
                dropped=tuple(sorted(own)),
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


def _scored_by(model: Model) -> set[str]:
    return set(model.predictor.used_features)
