"""A league's explanation as a trace."""

from google.protobuf import struct_pb2

from loe_serve.model.decisions import Decision
from loe_serve.model.league.explanation import Step, explain
from loe_serve.model.model import Model
from loe_serve.model.values import Value
from loe_serve.v1.decision_pb2 import ClauseTrace, Contribution, LeagueTrace, Trace


class LeagueTracer:
    def __init__(self, model: Model) -> None:
        self._model = model

    def fill(self, trace: Trace, decision: Decision) -> None:
        why = explain(self._model.predictor, decision)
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


def value_message(value: Value) -> struct_pb2.Value:
    if value is None:
        return struct_pb2.Value(null_value=struct_pb2.NULL_VALUE)
    if isinstance(value, str):
        return struct_pb2.Value(string_value=value)
    return struct_pb2.Value(number_value=value)


def _clause_trace(step: Step) -> ClauseTrace:
    observed = value_message(step.observed)
    return ClauseTrace(feature=step.feature, text=step.text, observed=observed, held=True)
