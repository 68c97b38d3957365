"""Answers the `Advisor`'s two questions for a rule set, from its minimal fixes."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

import numpy as np

from loe_serve.errors import ModelError
from loe_serve.lending.reasons.boxes import CutShortError
from loe_serve.lending.reasons.rankings import Ranking, Steps
from loe_serve.lending.reasons.results import ReasonBasis, Recourse, RecourseOption
from loe_serve.lending.reasons.rule_set.fixes import FixFinder
from loe_serve.lending.reasons.weighing import Weigher, doubtful_values, favourable_features
from loe_serve.model.columns import Columns
from loe_serve.model.decisions import Decision, Decisions
from loe_serve.model.model import Model
from loe_serve.model.policy import Action
from loe_serve.model.rule_set.predictor import RuleSetPredictor
from loe_serve.model.values import Indices, Row


class RuleSetSearch:
    """Finds what stands between an applicant and approval by a rule set. See `ReasonSearch`."""

    def __init__(self, model: Model, predictor: RuleSetPredictor) -> None:
        self._model, self._rules = model, predictor.rules
        self._policy = model.policy_engine.policy
        self._actions = predictor.actions(self._policy)
        self._finder, self._weigher = FixFinder(model, predictor), Weigher(model)
        self._without_referrals = self._finder
        if self._policy.referrals:
            bare = replace(model, policy=replace(self._policy, referrals=()))
            self._without_referrals = FixFinder(bare, predictor)

    def reason_features(self, decision: Decision) -> tuple[tuple[str, ...], ReasonBasis]:
        """The features of the minimal fixes or, if none is found, those of the fired rule."""
        try:
            names = self._ranked_features(decision)
        except CutShortError:
            return self._fallback_features(decision), ReasonBasis.CUT_SHORT
        if names:
            return names, ReasonBasis.FIXES
        return self._fallback_features(decision), ReasonBasis.NO_FIX

    def rank_table(self, columns: Columns, decisions: Decisions, rows: Indices) -> Steps[Ranking]:
        """Rank the features of many rows at once. Rows that miss the same boxes share a search.

        A policy that does not weigh reasons ranks by each row's own distances, so none is ranked.
        """
        if not self._policy.weighs_reasons:
            return Ranking((), np.empty((len(rows), 0), np.intp), ReasonBasis.FIXES)
        names, sizes = yield from self._finder.table_fix_sizes(columns)
        return Ranking(names, self._weigher.table_order(columns, names, sizes), ReasonBasis.FIXES)

    def recourse(
        self, decision: Decision, changeable: Collection[str], max_options: int
    ) -> Recourse:
        """The minimal fixes among the changeable features, by size, distance and then name."""
        try:
            fixes = list(self.fixes(decision.row, changeable))
        except CutShortError:
            return Recourse(cut_short=True)
        return Recourse(tuple(self.verified(decision, fix) for fix in fixes[:max_options]))

    def fixes(self, row: Row, changeable: Collection[str]) -> Iterator[Row]:
        """The new values of each minimal fix, the best first. May raise CutShortError."""
        fixes = self._finder.find(row, changeable)
        fixes.sort(key=lambda fix: (fix.size, fix.distance, sorted(fix.changes)))
        return (fix.changes for fix in fixes)

    def verified(self, decision: Decision, changes: Row) -> RecourseOption:
        """Decide the changed applicant, so that no option is offered on the search's word alone."""
        after = self._model.decide_row(decision.row | changes)
        if after.action is not Action.APPROVE:
            raise ModelError("a change that the search found was not approved by the policy")
        return RecourseOption(changes, self._rules[after.source].id, pd=after.pd)

    def _ranked_features(self, decision: Decision) -> tuple[str, ...]:
        """The features of the minimal fixes, in the order that the policy asks for."""
        if not self._policy.weighs_reasons:
            names = self._finder.ranked_features(decision.row)
        else:
            names = self._weighed(decision, self._finder.fix_sizes(decision.row))
        if self._policy.referrals and decision.action is Action.DECLINE:
            blameless = self._only_referred(decision)
            return tuple(name for name in names if name not in blameless)
        return names

    def _only_referred(self, decision: Decision) -> set[str]:
        """The features that must change only to escape a referral, which gives their reason."""
        referrals = self._model.policy_engine.referred(decision.row)
        names = {clause.feature for referral in referrals for clause in referral.clauses}
        if names:
            names -= {name for name, _ in self._without_referrals.fix_sizes(decision.row)}
        return names.difference(doubtful_values(self._policy, decision))

    def _weighed(self, decision: Decision, sizes: Iterable[tuple[str, int]]) -> tuple[str, ...]:
        """Order features by weight, after those whose value prevents approval at any risk."""
        names = self._weigher.ordered(decision.row, sizes)
        if names and (doubtful := doubtful_values(self._policy, decision)):
            return tuple(dict.fromkeys((*doubtful, *names)))
        return names

    def _fallback_features(self, decision: Decision) -> tuple[str, ...]:
        """The features to name when the search gives none.

        They are those of the fired rule. If that rule would have approved, it is not to blame, so
        they are the missing, invalid or unseen values that overrode it.
        """
        policy, names = self._policy, tuple[str, ...]()
        stopped_as_partial = decision.partial and policy.on_partial_match
        if stopped_as_partial or self._actions[decision.source] is not Action.APPROVE:
            names = self._features_of_fired_rule(decision)
        if policy.weighs_reasons:
            names = self._weighed(decision, ((name, 1) for name in names))
        return names or tuple(doubtful_values(policy, decision))

    def _features_of_fired_rule(self, decision: Decision) -> tuple[str, ...]:
        """Those that it tests, or else those on which the approving rules failed.

        The latter stand in for the "otherwise" rule, and for one that tests only favourable values.
        """
        favourable = favourable_features(self._policy, decision.row)
        fired, features = self._rules[decision.source], self._model.by_name
        clauses = [clause for clause in fired.clauses if clause.feature not in favourable] or [
            clause
            for rule, action in zip(self._rules, self._actions, strict=True)
            for clause in rule.clauses
            if action is Action.APPROVE
            and not clause.holds(features[clause.feature], decision.row[clause.feature])
        ]
        return tuple(dict.fromkeys(clause.feature for clause in clauses))
