"""Builds the answers of a league of experts."""

from loe_serve.model.decisions import Decision
from loe_serve.model.league.explanation import Step, explain
from loe_serve.model.league.predictor import LeaguePredictor
from loe_serve.model.model import Model
from loe_serve.service.runtime.kinds.builder import AnswerBuilder
from loe_serve.service.runtime.wire import value_message
from loe_serve.v1.audit_pb2 import Outcome
from loe_serve.v1.decision_pb2 import (
    ClauseTrace,
    Contribution,
    DecideResponse,
    GetModelResponse,
    LeagueTrace,
    Trace,
)


class LeagueAnswerBuilder(AnswerBuilder):
    """Names the expert that answered, and traces why it was chosen and how it decided."""

    def __init__(self, name: str, model: Model, predictor: LeaguePredictor) -> None:
        super().__init__(name, model)
        self._predictor = predictor

    def fill_trace(self, trace: Trace, decision: Decision) -> None:
        why = explain(self._predictor, decision)
        trace.summary = f"expert {why.expert} has the nearest anchor"
        league = LeagueTrace(
            distances=why.distances,
            expert=why.expert,
            routing_path=map(_clause_trace, why.routing_path),
            routing_agrees=why.routing_agrees,
            expert_path=map(_clause_trace, why.expert_path),
            baseline=why.baseline,
            contributions=(
                Contribution(
                    feature=c.feature, observed=value_message(c.observed), amounts=c.amounts
                )
                for c in why.contributions
            ),
        )
        trace.league.CopyFrom(league)

    def fill_description(self, description: GetModelResponse) -> None:
        """Add nothing: GetModel does not describe the experts."""

    def _fill_outcome(self, outcome: Outcome, decision: Decision) -> None:
        outcome.expert = decision.source

    def _fill_summary(self, response: DecideResponse, decision: Decision) -> None:
        """Add nothing: the answer names the expert only in its trace."""


def _clause_trace(step: Step) -> ClauseTrace:
    observed = value_message(step.observed)
    return ClauseTrace(feature=step.feature, text=step.text, observed=observed, held=True)
