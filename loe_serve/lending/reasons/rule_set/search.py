"""Answers the `Advisor`'s two questions for a rule set, from its minimal fixes."""

from collections.abc import Collection

from loe_serve.errors import ModelError
from loe_serve.lending.reasons.boxes import CutShortError
from loe_serve.lending.reasons.results import ReasonBasis, Recourse, RecourseOption
from loe_serve.lending.reasons.rule_set.fixes import FixFinder
from loe_serve.model.decisions import Decision
from loe_serve.model.model import Model
from loe_serve.model.policy import Action
from loe_serve.model.rule_set.predictor import RuleSetPredictor
from loe_serve.model.values import Value


class RuleSetSearch:
    """Finds what stands between an applicant and approval by a rule set. See `ReasonSearch`."""

    def __init__(self, model: Model, predictor: RuleSetPredictor) -> None:
        self._model, self._rules = model, predictor.rules
        self._finder = FixFinder(model, predictor)

    def reason_features(self, decision: Decision) -> tuple[tuple[str, ...], ReasonBasis]:
        """The features of the minimal fixes or, if none is found, those of the fired rule."""
        try:
            names = self._finder.ranked_features(decision.row)
        except CutShortError:
            return self._fallback_features(decision), ReasonBasis.CUT_SHORT
        if names:
            return names, ReasonBasis.FIXES
        return self._fallback_features(decision), ReasonBasis.NO_FIX

    def recourse(
        self, decision: Decision, changeable: Collection[str], max_options: int
    ) -> Recourse:
        """The minimal fixes among the changeable features, by size, distance and then name."""
        try:
            fixes = self._finder.find(decision.row, changeable)
        except CutShortError:
            return Recourse(cut_short=True)
        fixes.sort(key=lambda fix: (fix.size, fix.distance, sorted(fix.changes)))
        return Recourse(tuple(self._verified(decision, fix.changes) for fix in fixes[:max_options]))

    def _verified(self, decision: Decision, changes: dict[str, Value]) -> RecourseOption:
        """Decide the changed applicant, so that no option is offered on the search's word alone."""
        after = self._model.decide_row(decision.row | changes)
        if after.action is not Action.APPROVE:
            raise ModelError("a change that the search found was not approved by the policy")
        return RecourseOption(changes, self._rules[after.source].id)

    def _fallback_features(self, decision: Decision) -> tuple[str, ...]:
        """The features to name when the search gives none.

        They are those of the fired rule. If that rule would have approved, it is not to blame, so
        they are the missing, invalid or unseen values that overrode it.
        """
        policy = self._model.policy_engine.policy
        stopped_as_partial = decision.partial and policy.on_partial_match
        if stopped_as_partial or policy.action_at(decision.risk) is not Action.APPROVE:
            return tuple(clause.feature for clause in self._rules[decision.source].clauses)
        missing = [name for name in policy.tested if decision.row[name] is None]
        unseen = decision.unseen if policy.on_unseen_value else ()
        return tuple(sorted({*decision.invalid, *missing, *unseen}))
