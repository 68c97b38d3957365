"""The lending policy as ONNX nodes, for any kind of model that gives a risk."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from loe_exporters.onnx.features import FeatureTensors
from loe_serve.model.policy import Action, PolicyEngine


@dataclass(frozen=True)
class RiskTensors:
    """Each row's risk, given as a position in a list of the risks that the predictor can give.

    The cut-offs are applied to that list in Python, so rounding in the graph cannot move a row
    across one.
    """

    levels: Sequence[float | None]
    """The possible risks, such as the PD of each rule. None means that there is no risk."""
    position: str
    """An int32 tensor of shape [N]: each row's position in `levels`."""
    partial: str
    """A bool tensor of shape [N]: whether the row is a partial match."""
    fixed: Mapping[int, Action] = field(default_factory=dict)
    """The actions that a person fixed, by position in `levels`."""


def add_action(engine: PolicyEngine, features: FeatureTensors, risk: RiskTensors) -> str:
    """Add the nodes that give each row's action as text, as `PolicyEngine.actions` does."""
    graph = features.graph
    # One table holds the action of each risk, followed by the action of each override. The last
    # override that applies wins, so a row takes the highest position that applies to it.
    actions = [
        engine.policy.action_at(own, risk.fixed.get(at)) for at, own in enumerate(risk.levels)
    ]
    position = risk.position
    for override in engine.overrides:
        holds = risk.partial if override.clauses is None else features.all_hold(override.clauses)
        rows = holds if override.when else graph.op("Not", holds)
        if override.only_approvals:
            approves = [action is Action.APPROVE for action in actions]
            rows = graph.op("And", rows, graph.look_up_in_list(approves, position, bool))
        applies = graph.cast(rows, np.int32)
        position_or_zero = graph.op("Mul", applies, graph.constant(len(actions), np.int32))
        position = graph.op("Max", position, position_or_zero)
        actions.append(override.action)
    return graph.look_up_in_list([action.value for action in actions], position, object)
