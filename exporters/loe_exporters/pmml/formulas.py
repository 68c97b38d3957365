"""The formula of a derived feature as derived fields, one for each step.

A test is the number 1 or 0. Engines differ on missing operands and on division by zero, so every
step tests for those first. An `if` with no second branch gives missing.
"""

import sys
from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element

from loe_exporters.pmml.elements import apply, expression, first_of, if_present, ref
from loe_exporters.pmml.fields import Fields
from loe_serve.model.expressions import ARITHMETIC, Expression, Operator
from loe_serve.model.features import Feature

_COMPARISONS = {
    Operator.LESS: "lessThan",
    Operator.AT_MOST: "lessOrEqual",
    Operator.GREATER: "greaterThan",
    Operator.AT_LEAST: "greaterOrEqual",
    Operator.EQUAL: "equal",
    Operator.NOT_EQUAL: "notEqual",
}
_FUNCTIONS = {
    Operator.ABS: "abs",
    Operator.MIN: "min",
    Operator.AND: "min",
    Operator.MAX: "max",
    Operator.OR: "max",
}


class FormulaWriter:
    """Writes formulas over `names`, which holds the field of each input."""

    def __init__(
        self, features: Mapping[str, Feature], names: Mapping[str, str], fields: Fields
    ) -> None:
        self._features = features
        self._names = names
        self._fields = fields
        self._steps: dict[Expression, Element] = {}

    def field(self, name: str, formula: Expression) -> str:
        """Add the field of a derived feature, and return its name."""
        value = self._value(formula)
        # Adding zero turns -0 into 0.
        return self._fields.derive(name, "double", if_present([value], apply("+", value, 0.0)))

    def _value(self, node: Expression) -> Element:
        """A constant, or a reference to the field that holds the node's value."""
        if node.operator is Operator.NUMBER:
            return expression(node.number)
        if node.operator is Operator.INPUT and not self._features[node.name].special_values:
            return ref(self._names[node.name])
        if node not in self._steps:
            value = self._leaf(node) if node.name else self._computed(node)
            wanted = f"{node.name} (ordinary)" if node.operator is Operator.INPUT else node.text
            self._steps[node] = ref(self._fields.derive(wanted, "double", value))
        return self._steps[node]

    def _leaf(self, node: Expression) -> Element:
        """An input's ordinary number, or the test of whether it is one category."""
        field = ref(self._names[node.name])
        if node.operator is Operator.IS_CATEGORY:
            return if_present([field], apply("if", apply("equal", field, node.category), 1.0, 0.0))
        is_ordinary = apply("isNotIn", field, *self._features[node.name].special_values)
        return if_present([field], apply("if", is_ordinary, field))

    def _computed(self, node: Expression) -> Element:
        values = [self._value(operand) for operand in node.operands]
        match node.operator:
            case Operator.COALESCE:
                cases = [(apply("isNotMissing", value), value) for value in values[:-1]]
                return first_of(cases, values[-1])
            case Operator.IF:
                test, chosen, other = values
                return if_present([test], apply("if", apply("equal", test, 1.0), chosen, other))
            case _:
                return if_present(values, _operation(node.operator, values))


def _operation(operator: Operator, values: Sequence[Element]) -> Element:
    """The result of an operator whose operands are all present."""
    if operator is Operator.NEGATE:
        return apply("-", 0.0, *values)
    if operator is Operator.NOT:
        return apply("-", 1.0, *values)
    if operator in _COMPARISONS:
        return apply("if", apply(_COMPARISONS[operator], *values), 1.0, 0.0)
    if operator not in ARITHMETIC:
        return apply(_FUNCTIONS[operator], *values)
    result = apply(operator.value, *values)
    finite = apply("if", apply("lessOrEqual", apply("abs", result), sys.float_info.max), result)
    if operator is Operator.DIVIDE:
        return apply("if", apply("greaterThan", apply("abs", values[1]), 0.0), finite)
    return finite
