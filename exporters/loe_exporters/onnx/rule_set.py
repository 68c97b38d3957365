"""A ranked rule set as ONNX nodes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from loe_exporters.onnx.features import FeatureTensors
from loe_exporters.onnx.outputs import output_labels
from loe_exporters.onnx.policy import RiskTensors
from loe_exporters.onnx.predictor import PredictorGraph, PredictorTensors
from loe_serve.model.clauses import Clause
from loe_serve.model.json_form import rule_json
from loe_serve.model.model import Model
from loe_serve.model.rule_set.predictor import RuleSetPredictor
from loe_serve.model.rule_set.resolution import Resolver


class RuleSetGraph(PredictorGraph):
    """Finds the rule that fires for each row, and looks up what that rule predicts."""

    def __init__(self, model: Model, predictor: RuleSetPredictor) -> None:
        self._model = model
        self._predictor = predictor

    def add_nodes(self, features: FeatureTensors) -> PredictorTensors:
        graph, rules, target = features.graph, self._predictor.rules, self._predictor.target
        fired, partial = _fired_rule(self._predictor.resolver, features)
        numbers = graph.look_up([rule.output for rule in rules], fired)
        if target.classes:
            labels = output_labels(target)[np.array([rule.label for rule in rules])]
            label = graph.look_up_in_list(labels, fired, labels.dtype)
            outputs = {"label": label, "probabilities": numbers}
        else:
            outputs = {"value": numbers}
        outputs["rule_id"] = graph.look_up_in_list([rule.id for rule in rules], fired, object)
        outputs["partial"] = partial
        risks = self._predictor.risks
        fixed = {position: rule.action for position, rule in enumerate(rules) if rule.action}
        # numpy turns the None of a rule that has no PD into NaN.
        last_outputs = {"pd": graph.look_up_in_list(risks, fired)} if self._model.gives_pd else {}
        return PredictorTensors(outputs, RiskTensors(risks, fired, partial, fixed), last_outputs)

    @property
    def metadata(self) -> dict[str, Any]:
        target = self._predictor.target
        rules = [rule_json(self._model, rule) for rule in self._predictor.rules]
        if target.bad_class is None:
            return {"rules": rules}
        return {"rules": rules, "bad_label": target.classes[target.bad_class]}


def _fired_rule(resolver: Resolver, features: FeatureTensors) -> tuple[str, str]:
    """For each row, the position of the rule that fires, and whether the match is partial."""
    graph, rules = features.graph, resolver.rules
    # The position of the first rule that holds equals the number of rules that fail before it.
    # Counting those is faster than a chain of Where nodes.
    fails = [graph.op("Not", features.all_hold(clauses)) for clauses in rules]
    all_fail_up_to = [graph.chain("And", fails[:count]) for count in range(1, len(rules) + 1)]
    first_full = graph.chain("Add", [graph.cast(failed, np.int32) for failed in all_fail_up_to])
    partial = all_fail_up_to[-1]
    # Few rows match no rule in full, so the closest rule is worked out for those rows alone.
    partial_rows = graph.rows_where(partial)
    contenders = rules[: resolver.contenders]
    closest = graph.cast(_closest_rule(contenders, features.take_rows(partial_rows)), np.int32)
    return graph.op("ScatterElements", first_full, partial_rows, closest), partial


def _closest_rule(rules: Sequence[Sequence[Clause]], features: FeatureTensors) -> str:
    """The position of the rule with the highest (clauses that hold) / (all its clauses).

    On a tie the earlier rule wins.
    """
    graph, shares = features.graph, []
    for clauses in rules:
        holding = [graph.cast(features.holds(clause), np.float64) for clause in clauses]
        shares.append(graph.op("Div", graph.chain("Add", holding), graph.constant(len(holding))))
    matrix = graph.op("Concat", *map(graph.as_column, shares), axis=1)
    return graph.op("ArgMax", matrix, axis=1, keepdims=0)
