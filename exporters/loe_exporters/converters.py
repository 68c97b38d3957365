"""Lets skl2onnx convert the four estimators, alone or at the end of a Pipeline."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from skl2onnx import update_registered_converter
from skl2onnx.common.data_types import DoubleTensorType, Int64TensorType, StringTensorType

from loe_exporters.graph import OPSETS, Graph
from loe_exporters.inputs import Inputs, text_codes
from loe_exporters.onnx_models import fed_features, model_outputs, output_types
from loe_serve.errors import ExportError
from loe_serve.model.features import Feature
from loe_serve.model.values import number_text
from loe_serve.train.league.estimators import LoEClassifier, LoERegressor
from loe_serve.train.rules.estimators import RuleLoEClassifier, RuleLoERegressor

_TENSORS = {
    TensorProto.DOUBLE: DoubleTensorType,
    TensorProto.INT64: Int64TensorType,
    TensorProto.STRING: StringTensorType,
}


def register() -> None:
    for kind in (LoEClassifier, LoERegressor, RuleLoEClassifier, RuleLoERegressor):
        alias = f"LoeServe{kind.__name__}"
        # The outputs are always plain tensors, but callers habitually pass zipmap=False.
        options = {"zipmap": [False]}
        update_registered_converter(kind, alias, _shapes, _convert, parser=_parse, options=options)


def _output_names(estimator: Any) -> tuple[str, ...]:
    return ("label", "probabilities") if estimator.model_.target.classes else ("value",)


def _parse(scope: Any, estimator: Any, inputs: Any, custom_parsers: Any = None) -> Any:
    operator = scope.declare_local_operator(f"LoeServe{type(estimator).__name__}", estimator)
    operator.inputs = inputs
    types = output_types(estimator.model_.target)
    for name in _output_names(estimator):
        element, shape = types[name]
        tensor = _TENSORS[element]([None, *shape[1:]])  # type: ignore[index]
        operator.outputs.append(scope.declare_local_variable(name, tensor))
    return operator.outputs


def _shapes(operator: Any) -> None:
    """The parser gave the outputs their shapes, which leaves the inputs' width to check."""
    width = sum(variable.type.shape[1] or 0 for variable in operator.inputs)
    if width not in (0, expected := operator.raw_operator.n_features_in_):
        raise ExportError(f"the estimator was fitted on {expected} columns, and is given {width}")


def _convert(scope: Any, operator: Any, container: Any) -> None:
    estimator = operator.raw_operator
    model, graph = estimator.model_, Graph(prefix=scope.get_unique_variable_name("loe") + "_")
    places = [
        (variable, index)
        for variable in operator.inputs
        for index in range(variable.type.shape[1] or estimator.n_features_in_)
    ]
    default_names = [f"x{index}" for index in range(estimator.n_features_in_)]
    sources = dict(zip(getattr(estimator, "feature_names_in_", default_names), places, strict=True))
    values = {f.name: _value(graph, f, *sources[f.name]) for f in fed_features(model)}
    outputs = model_outputs(model, Inputs(graph, model.by_name, values))
    ends = [outputs[name] for name in _output_names(estimator)]
    nodes, constants = graph.needed_for(ends)
    for tensor in constants:
        array = numpy_helper.to_array(tensor)
        content = (
            [text.encode() for text in array.ravel()] if array.dtype == object else array.ravel()
        )
        container.add_initializer(tensor.name, tensor.data_type, list(array.shape), content)
    for node in nodes:
        container.add_node(
            node.op_type,
            list(node.input),
            list(node.output),
            op_domain=node.domain,
            op_version=2 if node.domain else min(OPSETS[""], container.target_opset),
            name=node.output[0],
            **{
                attribute.name: helper.get_attribute_value(attribute)
                for attribute in node.attribute
            },
        )
    for end, variable in zip(ends, operator.outputs, strict=True):
        container.add_node("Identity", [end], [variable.full_name], name=f"{end}_out")


def _value(graph: Graph, feature: Feature, variable: Any, index: int) -> str:
    column = graph.pick(variable.full_name, index, axis=1)
    if isinstance(variable.type, StringTensorType):
        if feature.is_number:
            raise ExportError(f"{feature.name!r} is a number, and is given as text")
        return text_codes(graph, feature, column)
    number = graph.cast(column, np.float64)
    if feature.is_number:
        return number
    count = len(feature.categories)
    code = graph.op(
        "Where", graph.op("IsNaN", number), graph.integers(count), graph.integers(count + 1)
    )
    for position, category in enumerate(feature.categories):
        try:
            is_number = number_text(float(category)) == category
        except ValueError:
            is_number = False
        if not is_number:
            raise ExportError(f"{feature.name!r} holds text, and is given as a number")
        is_it = graph.op("Equal", number, graph.constant(float(category)))
        code = graph.op("Where", is_it, graph.integers(position), code)
    return code
