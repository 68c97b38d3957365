"""Puts a whole ONNX model together: its inputs, predictor, policy, outputs and metadata."""

import json
from collections.abc import Collection, Sequence

import onnx
from onnx import TensorProto, helper

from loe_exporters.onnx.categories import category_codes
from loe_exporters.onnx.features import FeatureTensors
from loe_exporters.onnx.graph import Graph
from loe_exporters.onnx.inputs import feature_tensors
from loe_exporters.onnx.outputs import output_types
from loe_exporters.onnx.policy import add_action
from loe_exporters.onnx.predictor import PredictorGraph
from loe_exporters.source import export_inputs
from loe_serve.model.features import Feature
from loe_serve.model.json_form import feature_json
from loe_serve.model.model import Model

INPUTS_KEY = "loe_serve.inputs"
"""The metadata entry that maps each of the model's inputs to its name in the graph."""


def graph_inputs(model: Model) -> Sequence[Feature]:
    """The inputs that the model's graph takes.

    A model that reads no input still takes one, so that the graph knows the number of rows.
    """
    return export_inputs(model) or model.inputs.accepted[:1]


def add_outputs(
    model: Model, predictor: PredictorGraph, features: FeatureTensors
) -> dict[str, str]:
    """Add the nodes of the predictor and of any policy, and return the tensor of each output."""
    tensors = predictor.add_nodes(features)
    outputs = dict(tensors.outputs)
    if model.policy:
        assert tensors.risk, "a valid model has a policy only if its kind gives a risk"
        outputs["action"] = add_action(model.policy_engine, features, tensors.risk)
    return outputs | tensors.last_outputs


def assemble(model: Model, predictor: PredictorGraph, name: str, digest: str) -> onnx.ModelProto:
    """Build the ONNX model, with `name` as its graph's name. This does not run the parity check."""
    inputs = graph_inputs(model)
    names = _input_names(inputs, output_names(model, predictor))
    graph = Graph(taken=names.values())

    declared_inputs, tensors = [], {}
    for feature in inputs:
        element = TensorProto.DOUBLE if feature.is_number else TensorProto.STRING
        input_name = names[feature.name]
        declared_inputs.append(helper.make_tensor_value_info(input_name, element, ["N", 1]))
        flat = graph.flatten(input_name)
        tensors[feature.name] = flat if feature.is_number else category_codes(graph, feature, flat)

    outputs = add_outputs(model, predictor, feature_tensors(graph, model, tensors))
    types = output_types(model.target)
    declared_outputs = [
        (tensor, helper.make_tensor_value_info(output, *types[output]))
        for output, tensor in outputs.items()
    ]

    facts = {
        "features": [feature_json(feature) for feature in inputs],
        "classes": model.target.classes,
        **predictor.metadata,
    }
    if model.inputs.optional:
        facts["range_checked"] = [feature.name for feature in model.inputs.optional]
    if model.inputs.derived:
        facts["derived"] = [feature_json(feature) for feature in model.inputs.derived]
    metadata = {f"loe_serve.{key}": json.dumps(value) for key, value in facts.items()}
    metadata |= {"loe_serve.digest": digest, INPUTS_KEY: json.dumps(names)}
    return graph.finish(name, declared_inputs, declared_outputs, metadata)


def output_names(model: Model, predictor: PredictorGraph) -> list[str]:
    """Find out which outputs the graph will have, by building its nodes in a scratch graph."""
    placeholders = {feature.name: feature.name for feature in graph_inputs(model)}
    return list(add_outputs(model, predictor, feature_tensors(Graph(), model, placeholders)))


def _input_names(inputs: Sequence[Feature], outputs: Collection[str]) -> dict[str, str]:
    """Name each input in the graph. It keeps its name, unless that is an output's or has a NUL."""
    names = {feature.name: feature.name for feature in inputs}
    for feature in inputs:
        if feature.name in outputs or "\0" in feature.name:
            renamed = feature.name.replace("\0", "") + "_input"
            while renamed in names.values():
                renamed += "_input"
            names[feature.name] = renamed
    return names
