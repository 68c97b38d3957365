"""Whole ONNX models: a named input for each feature, typed outputs, and metadata."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from loe_exporters.graph import Graph
from loe_exporters.inputs import Inputs, text_codes
from loe_exporters.league_graph import league_outputs
from loe_exporters.rule_graph import label_table, rule_outputs
from loe_serve.model.features import Feature
from loe_serve.model.json_form import feature_json, rule_json
from loe_serve.model.model import Model
from loe_serve.model.target import Target

INPUTS_KEY = "loe_serve.inputs"


def output_types(target: Target) -> dict[str, tuple[int, list[Any]]]:
    """The element type and shape of every output that a graph can have."""
    is_text = label_table(target).dtype != np.int64
    return {
        "label": (TensorProto.STRING if is_text else TensorProto.INT64, ["N"]),
        "probabilities": (TensorProto.DOUBLE, ["N", target.width]),
        "value": (TensorProto.DOUBLE, ["N", target.width]),
        "rule_id": (TensorProto.STRING, ["N"]),
        "partial": (TensorProto.BOOL, ["N"]),
        "action": (TensorProto.STRING, ["N"]),
        "expert": (TensorProto.INT64, ["N"]),
    }


def model_outputs(model: Model, inputs: Inputs) -> dict[str, str]:
    if model.rules:
        return rule_outputs(model, inputs)
    assert model.league
    return league_outputs(model.league, model.target, inputs)


def fed_features(model: Model) -> Sequence[Feature]:
    """A model that needs no feature is still fed one, which tells it the number of rows."""
    return model.required or model.features[:1]


def build(
    model: Model, digest: str, name: str, outputs_of: Callable[[Model, Inputs], dict[str, str]]
) -> onnx.ModelProto:
    features, types = fed_features(model), output_types(model.target)
    # Whether a name collides is known only from the outputs, so they are first built in vain.
    trial = Inputs(Graph(), model.by_name, {feature.name: feature.name for feature in features})
    names = _input_names(features, outputs_of(model, trial))
    graph, values, infos = Graph(names.values()), {}, []
    for feature in features:
        own = names[feature.name]
        kind = TensorProto.DOUBLE if feature.is_number else TensorProto.STRING
        infos.append(helper.make_tensor_value_info(own, kind, ["N", 1]))
        flat = graph.flat(own)
        values[feature.name] = flat if feature.is_number else text_codes(graph, feature, flat)
    outputs = [
        (source, helper.make_tensor_value_info(output, *types[output]))
        for output, source in outputs_of(model, Inputs(graph, model.by_name, values)).items()
    ]
    facts: dict[str, Any] = {
        "features": [feature_json(feature) for feature in features],
        "classes": model.target.classes,
    }
    if model.rules:
        facts["rules"] = [rule_json(model, rule) for rule in model.rules]
    metadata = {f"loe_serve.{key}": json.dumps(value) for key, value in facts.items()}
    metadata |= {"loe_serve.digest": digest, INPUTS_KEY: json.dumps(names)}
    return graph.finish(name, infos, outputs, metadata)


def _input_names(features: Sequence[Feature], outputs: Mapping[str, str]) -> dict[str, str]:
    names = {feature.name: feature.name for feature in features}
    for feature in features:
        if feature.name in outputs or "\0" in feature.name:
            own = feature.name.replace("\0", "") + "_input"
            while own in names.values():
                own += "_input"
            names[feature.name] = own
    return names
