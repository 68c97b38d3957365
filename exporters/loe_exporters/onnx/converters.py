"""Lets skl2onnx convert loe-serve's estimators, alone or at the end of a Pipeline.

skl2onnx calls three functions for an estimator: a parser that declares its outputs, a shape
calculator, and a converter that adds its nodes. The parity check does not run on this route.
"""

from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from skl2onnx import update_registered_converter
from skl2onnx.common.data_types import (
    BooleanTensorType,
    DoubleTensorType,
    Int64TensorType,
    StringTensorType,
)

from loe_exporters.onnx.assembly import add_outputs, graph_inputs, output_names
from loe_exporters.onnx.categories import category_codes, exact_codes
from loe_exporters.onnx.graph import Graph
from loe_exporters.onnx.inputs import feature_tensors
from loe_exporters.onnx.kinds import predictor_graph
from loe_exporters.onnx.outputs import output_types
from loe_exporters.onnx.versions import BASE_OPSET, ML_OPSET, PATTERNS_OPSET
from loe_serve.errors import ExportError
from loe_serve.model.features import Feature
from loe_serve.model.predictor import ModelKind
from loe_serve.model.values import number_text
from loe_serve.train.league.estimators import LoEClassifier, LoERegressor
from loe_serve.train.rules.estimators import RuleLoEClassifier, RuleLoERegressor
from loe_serve.train.scorecard.estimator import ScoreLoEClassifier

_ESTIMATORS = (LoEClassifier, LoERegressor, RuleLoEClassifier, RuleLoERegressor, ScoreLoEClassifier)
_TENSOR_TYPES: dict[int, Any] = {
    TensorProto.BOOL: BooleanTensorType,
    TensorProto.DOUBLE: DoubleTensorType,
    TensorProto.INT64: Int64TensorType,
    TensorProto.STRING: StringTensorType,
}


def register_estimators() -> None:
    """Tell skl2onnx how to convert each of the estimators."""
    for estimator_class in _ESTIMATORS:
        update_registered_converter(
            estimator_class,
            _alias(estimator_class),
            _check_input_width,
            _convert,
            parser=_declare_outputs,
            # The outputs are always plain tensors, but many callers pass zipmap=False out of habit.
            options={"zipmap": [False]},
        )


def _alias(estimator_class: type) -> str:
    """The name by which skl2onnx knows an estimator's converter."""
    return f"LoeServe{estimator_class.__name__}"


def _output_names(estimator: Any) -> list[str]:
    """A scorecard has all the outputs of `to_onnx`. Other kinds have only their prediction."""
    model = estimator.model_
    if model.kind is ModelKind.SCORECARD:
        return output_names(model, predictor_graph(model))
    return ["label", "probabilities"] if model.target.classes else ["value"]


def _declare_outputs(scope: Any, estimator: Any, inputs: Any, custom_parsers: Any = None) -> Any:
    """The parser. It declares the estimator's operator, and the type and shape of each output."""
    operator = scope.declare_local_operator(_alias(type(estimator)), estimator)
    operator.inputs = inputs
    types = output_types(estimator.model_.target)
    for name in _output_names(estimator):
        element, shape = types[name]
        tensor_type = _TENSOR_TYPES[element]([None, *shape[1:]])
        operator.outputs.append(scope.declare_local_variable(name, tensor_type))
    return operator.outputs


def _check_input_width(operator: Any) -> None:
    """The shape calculator. The outputs already have their shapes, so it only checks the inputs."""
    width = sum(variable.type.shape[1] or 0 for variable in operator.inputs)
    expected = operator.raw_operator.n_features_in_
    if width and width != expected:
        raise ExportError(f"the estimator was fitted on {expected} columns, and is given {width}")


def _convert(scope: Any, operator: Any, container: Any) -> None:
    """The converter. It builds the predictor's nodes, and copies them into skl2onnx's container."""
    estimator = operator.raw_operator
    model, graph = estimator.model_, Graph(prefix=scope.get_unique_variable_name("loe") + "_")
    if container.target_opset < BASE_OPSET:
        raise ExportError(
            f"{type(estimator).__name__} needs a target_opset of {BASE_OPSET} or more"
        )
    columns = _input_columns(operator)
    tensors = {
        feature.name: _feature_tensor(
            graph, feature, *columns[feature.name], container.target_opset
        )
        for feature in graph_inputs(model)
    }
    features = feature_tensors(graph, model, tensors)
    outputs = add_outputs(model, predictor_graph(model), features)
    wanted = [outputs[name] for name in _output_names(estimator)]
    _copy_nodes(graph, wanted, container)
    for tensor, variable in zip(wanted, operator.outputs, strict=True):
        container.add_node("Identity", [tensor], [variable.full_name], name=f"{tensor}_out")


def _input_columns(operator: Any) -> dict[str, tuple[Any, int]]:
    """For each training column, the skl2onnx variable that holds it and its position there."""
    estimator = operator.raw_operator
    columns = [
        (variable, index)
        for variable in operator.inputs
        for index in range(variable.type.shape[1] or estimator.n_features_in_)
    ]
    default_names = [f"x{index}" for index in range(estimator.n_features_in_)]
    return dict(zip(getattr(estimator, "feature_names_in_", default_names), columns, strict=True))


def _feature_tensor(graph: Graph, feature: Feature, variable: Any, index: int, opset: int) -> str:
    """Read one column of a variable, as doubles for a number or as codes for a category."""
    column = graph.pick(variable.full_name, index, axis=1)
    if isinstance(variable.type, StringTensorType):
        if feature.is_number:
            raise ExportError(f"{feature.name!r} is a number, and is given as text")
        return (category_codes if opset >= PATTERNS_OPSET else exact_codes)(graph, feature, column)
    numbers = graph.cast(column, np.float64)
    return numbers if feature.is_number else _codes_from_numbers(graph, feature, numbers)


def _codes_from_numbers(graph: Graph, feature: Feature, numbers: str) -> str:
    """Give the codes of `category_codes` to categories that arrive as numbers, such as bands."""
    missing, other = len(feature.categories), len(feature.categories) + 1
    is_missing = graph.op("IsNaN", numbers)
    codes = graph.op("Where", is_missing, graph.integers(missing), graph.integers(other))
    for position, category in enumerate(feature.categories):
        if not _spells_a_number(category):
            raise ExportError(f"{feature.name!r} holds text, and is given as a number")
        is_category = graph.op("Equal", numbers, graph.constant(float(category)))
        codes = graph.op("Where", is_category, graph.integers(position), codes)
    return codes


def _spells_a_number(category: str) -> bool:
    """Whether a number would be read as exactly this category. That is so of "7", but not "07"."""
    try:
        return number_text(float(category)) == category
    except ValueError:
        return False


def _copy_nodes(graph: Graph, wanted: list[str], container: Any) -> None:
    """Copy the nodes and constants that the `wanted` tensors depend on into the container."""
    nodes, constants = graph.needed_for(wanted)
    for tensor in constants:
        array = numpy_helper.to_array(tensor)
        flat = array.ravel()
        content = [text.encode() for text in flat] if array.dtype == object else flat
        container.add_initializer(tensor.name, tensor.data_type, list(array.shape), content)
    opset = min(PATTERNS_OPSET, container.target_opset)
    for node in nodes:
        container.add_node(
            node.op_type,
            list(node.input),
            list(node.output),
            op_domain=node.domain,
            op_version=ML_OPSET if node.domain else opset,
            name=node.output[0],
            **{entry.name: helper.get_attribute_value(entry) for entry in node.attribute},
        )
