"""Builds the answers of a ranked rule set."""

from loe_serve.model.decisions import Decision
from loe_serve.model.messages import to_message
from loe_serve.model.model import Model
from loe_serve.model.policy import Action
from loe_serve.model.rule_set.predictor import RuleSetPredictor
from loe_serve.service.runtime.kinds.builder import AnswerBuilder, Summary
from loe_serve.service.runtime.kinds.rule_traces import RuleTracer
from loe_serve.service.runtime.wire import ACTIONS
from loe_serve.v1.audit_pb2 import Outcome
from loe_serve.v1.decision_pb2 import (
    MATCH_FULL,
    MATCH_PARTIAL,
    DecideResponse,
    GetModelResponse,
    RuleSummary,
    Trace,
)
from loe_serve.v1.model_pb2 import ACTION_UNSPECIFIED


class RuleSetAnswerBuilder(AnswerBuilder):
    """Names the rule that fired, and traces its clauses and those of the rules ranked above it."""

    def __init__(self, name: str, model: Model, predictor: RuleSetPredictor) -> None:
        super().__init__(name, model)
        self._rules = predictor.rules
        self._actions = [ACTION_UNSPECIFIED] * len(self._rules)
        if model.policy:
            self._actions = [ACTIONS[action] for action in predictor.actions(model.policy)]
        self._tracer = RuleTracer(predictor, self._actions)
        self._summaries: dict[tuple[int, bool, Action | None], Summary] = {}

    def summary(self, decision: Decision) -> Summary:
        """Reuse one summary for all decisions with the same rule, match and action."""
        key = (decision.source, decision.partial, decision.action)
        if key not in self._summaries:
            self._summaries[key] = super().summary(decision)
        return self._summaries[key]

    def fill_trace(self, trace: Trace, decision: Decision) -> None:
        self._tracer.fill(trace, decision)

    def fill_description(self, description: GetModelResponse) -> None:
        for rule in self._rules:
            to_message(rule, description.rules.add())

    def _fill_outcome(self, outcome: Outcome, decision: Decision) -> None:
        outcome.rule_id = self._rules[decision.source].id
        outcome.match = MATCH_PARTIAL if decision.partial else MATCH_FULL

    def _fill_summary(self, response: DecideResponse, decision: Decision) -> None:
        rule = self._rules[decision.source]
        summary = RuleSummary(
            id=rule.id,
            text=self._model.rule_text(rule),
            rank=decision.source + 1,
            precision=rule.precision,
            squared_error=rule.squared_error,
            coverage=rule.coverage,
            bad_rate=self._model.target.bad_rate(rule.decided),
            estimated_pd=rule.pd,
            action=self._actions[decision.source],
            action_is_fixed=rule.action is not None,
            pinned=rule.pinned,
            otherwise=rule.is_otherwise,
        )
        response.rule.CopyFrom(summary)
