"""Ranked resolution, the partial-coverage fallback and the lending action as ONNX nodes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from loe_exporters.inputs import Inputs
from loe_serve.model.model import Model
from loe_serve.model.rule_set.rules import Rule
from loe_serve.model.target import LabelType, Target


def label_table(target: Target) -> Any:
    """Whole-number labels stay numbers, as in skl2onnx. Any other is its text form."""
    is_integer = target.label_type is LabelType.INTEGER
    return target.labels.astype(np.int64) if is_integer else np.array(target.classes, dtype=object)


def rule_outputs(model: Model, inputs: Inputs) -> dict[str, str]:
    graph, rules = inputs.graph, model.rules
    fired, partial = _resolve(rules, inputs)
    numbers = graph.look_up([rule.output for rule in rules], fired)
    outputs = {"value": numbers}
    if model.target.classes:
        labels = label_table(model.target)[[rule.label for rule in rules]]
        outputs = {"label": graph.look_up(labels, fired, labels.dtype), "probabilities": numbers}
    outputs["rule_id"] = graph.look_up([rule.id for rule in rules], fired, object)
    outputs["partial"] = partial
    if model.policy:
        outputs["action"] = _action(model, inputs, fired, partial)
    return outputs


def _resolve(rules: Sequence[Rule], inputs: Inputs) -> tuple[str, str]:
    graph = inputs.graph
    # The number of leading rules that fail is the first that holds. `Where` would be slower.
    failures = [graph.op("Not", inputs.all_hold(rule.clauses)) for rule in rules]
    all_failed = [graph.chain("And", failures[:count]) for count in range(1, len(rules) + 1)]
    first = graph.chain("Add", [graph.cast(failed, np.int32) for failed in all_failed])
    partial = all_failed[-1]
    # Gaps are few, so only their rows pay for the fallback.
    gaps = graph.flat(graph.op("NonZero", partial))
    in_gaps = inputs.rows(gaps)
    shares = [
        graph.op(
            "Div",
            graph.chain("Add", [graph.cast(in_gaps.holds(c), np.float64) for c in rule.clauses]),
            graph.constant(len(rule.clauses)),
        )
        for rule in rules
    ]
    closest = graph.op(
        "ArgMax", graph.op("Concat", *map(graph.upright, shares), axis=1), axis=1, keepdims=0
    )
    return graph.op("ScatterElements", first, gaps, graph.cast(closest, np.int32)), partial


def _action(model: Model, inputs: Inputs, fired: str, partial: str) -> str:
    graph, gate = inputs.graph, model.policy_engine
    rule_actions = [gate.policy.action_at(risk) for risk in model.predictor.risks]
    actions = [*rule_actions, *(override.action for override in gate.overrides)]
    place = fired
    for step, (_, clauses, when) in enumerate(gate.overrides, start=len(rule_actions)):
        applies = partial if clauses is None else inputs.all_hold(clauses)
        applies = applies if when else graph.op("Not", applies)
        own = graph.op("Mul", graph.cast(applies, np.int32), graph.constant(step, np.int32))
        place = graph.op("Max", place, own)  # the last step that applies wins
    return graph.look_up([action.value for action in actions], place, object)
