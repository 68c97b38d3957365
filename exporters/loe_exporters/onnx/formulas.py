"""The formula of a derived feature as ONNX nodes.

As in `loe_serve.model.expressions`, a missing number is NaN, and a test is 1, 0 or NaN.
"""

import math
from functools import reduce

import numpy as np

from loe_exporters.onnx.features import FeatureTensors
from loe_exporters.onnx.graph import Graph
from loe_serve.model.expressions import Expression, Operator

_ARITHMETIC = {
    Operator.ADD: "Add",
    Operator.SUBTRACT: "Sub",
    Operator.MULTIPLY: "Mul",
    Operator.DIVIDE: "Div",
}
_COMPARISONS = {
    Operator.LESS: "Less",
    Operator.AT_MOST: "LessOrEqual",
    Operator.GREATER: "Greater",
    Operator.AT_LEAST: "GreaterOrEqual",
    Operator.EQUAL: "Equal",
}
_EXTREMES = {Operator.MIN: "Min", Operator.AND: "Min", Operator.MAX: "Max", Operator.OR: "Max"}


def add_formula(expression: Expression, inputs: FeatureTensors) -> str:
    """Add the nodes that compute a formula, and return its tensor of shape [N]."""
    graph, value = inputs.graph, _value(expression, inputs)
    # This turns -0 into 0. Adding zero would too, but onnxruntime's optimiser may drop that node.
    zero = graph.constant(0.0)
    return graph.op("Where", graph.op("Equal", value, zero), zero, value)


def _value(node: Expression, inputs: FeatureTensors) -> str:
    graph, own = inputs.graph, node.operator
    if own is Operator.NUMBER:
        return graph.constant(node.number)
    if node.name:
        return _leaf(node, inputs)
    values = [_value(operand, inputs) for operand in node.operands]
    match own:
        case Operator.NEGATE:
            return graph.op("Neg", *values)
        case Operator.ABS:
            return graph.op("Abs", *values)
        case Operator.NOT:
            return graph.op("Sub", graph.constant(1.0), *values)
        case Operator.COALESCE:
            return reduce(lambda a, b: graph.op("Where", graph.op("IsNaN", a), b, a), values)
        case Operator.IF:
            holds = graph.op("Equal", values[0], graph.constant(1.0))
            return _unless_missing(graph, graph.op("Where", holds, *values[1:]), values[:1])
        case _ if own in _ARITHMETIC:
            for at, operand in enumerate(node.operands):
                if not operand.inputs:
                    values[at] = graph.for_each_row(values[at], values[1 - at])
            # A zero divisor gives infinity or NaN, so this guard covers it. Standing between two
            # operators, it also stops onnxruntime from rewriting (1 / b) * a as a / b.
            return _if_finite(graph, graph.op(_ARITHMETIC[own], *values))
        case Operator.NOT_EQUAL:
            result = graph.cast(graph.op("Not", graph.op("Equal", *values)), np.float64)
        case _ if own in _COMPARISONS:
            result = graph.cast(graph.op(_COMPARISONS[own], *values), np.float64)
        case _:
            result = graph.chain(_EXTREMES[own], values)
    return _unless_missing(graph, result, values)


def _leaf(node: Expression, inputs: FeatureTensors) -> str:
    """An input's ordinary number, or the test of whether it is one category."""
    graph, feature, value = inputs.graph, inputs.by_name[node.name], inputs.tensors[node.name]
    if node.operator is Operator.IS_CATEGORY:
        by_code = [*(own == node.category for own in feature.categories), math.nan, False]
        return graph.look_up_in_list(by_code, value)
    if codes := [graph.op("Equal", value, graph.constant(c)) for c in feature.special_values]:
        value = graph.op("Where", graph.chain("Or", codes), graph.constant(math.nan), value)
    return _if_finite(graph, value)


def _if_finite(graph: Graph, value: str) -> str:
    is_finite = graph.op("Less", graph.op("Abs", value), graph.constant(math.inf))
    return graph.op("Where", is_finite, value, graph.constant(math.nan))


def _unless_missing(graph: Graph, result: str, operands: list[str]) -> str:
    any_missing = graph.chain("Or", [graph.op("IsNaN", operand) for operand in operands])
    return graph.op("Where", any_missing, graph.constant(math.nan), result)
