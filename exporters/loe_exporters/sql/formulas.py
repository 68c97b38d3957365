"""The formula of a derived feature as an SQL expression.

A missing number is NULL. A test is the integer 1 or 0, or NULL if any operand is missing. SQL's own
AND and OR would not do, because they can give an answer when an operand is NULL.
"""

import math
from collections.abc import Mapping
from typing import Any

from sqlglot import exp

from loe_exporters.sql.arithmetic import arithmetic
from loe_exporters.sql.expressions import call, double
from loe_exporters.sql.steps import Steps
from loe_serve.model.expressions import ARITHMETIC, Expression, Operator
from loe_serve.model.features import Feature

_COMPARISONS = {
    Operator.LESS: exp.LT,
    Operator.AT_MOST: exp.LTE,
    Operator.GREATER: exp.GT,
    Operator.AT_LEAST: exp.GTE,
    Operator.EQUAL: exp.EQ,
    Operator.NOT_EQUAL: exp.NEQ,
}
_EXTREMES = {
    Operator.MIN: "LEAST",
    Operator.AND: "LEAST",
    Operator.MAX: "GREATEST",
    Operator.OR: "GREATEST",
}


class FormulaWriter:
    """Writes formulas over `columns`, which holds the column of each input by its name."""

    def __init__(
        self, features: Mapping[str, Feature], columns: Mapping[str, Any], steps: Steps
    ) -> None:
        self._features = features
        self._columns = columns
        self._steps = steps

    def column(self, expression: Expression) -> Any:
        """The column that holds a formula's value."""
        # Adding zero turns -0 into 0.
        return self._steps.named(self._value(expression) + double(0.0))

    def _value(self, node: Expression) -> Any:
        """A column or a constant that holds the node's value."""
        return self._steps.named(self._leaf(node) if node.name else self._computed(node))

    def _leaf(self, node: Expression) -> Any:
        """An input's ordinary number, or the test of whether it is one category."""
        column = self._columns[node.name]
        if node.operator is Operator.IS_CATEGORY:
            return exp.cast(column.eq(self._steps.dialect.text(node.category)), "int")
        tests = [column.neq(double(code)) for code in self._features[node.name].special_values]
        return exp.case().when(exp.and_(call("ABS", column) < double(math.inf), *tests), column)

    def _computed(self, node: Expression) -> Any:
        own, values = node.operator, [self._value(operand) for operand in node.operands]
        match own:
            case Operator.NUMBER:
                return double(node.number)
            case Operator.NEGATE:
                return -values[0]
            case Operator.NOT:
                return 1 - values[0]
            case Operator.ABS | Operator.COALESCE:
                return call(own.upper(), *values)
            case Operator.IF:
                return exp.case(values[0]).when("1", values[1]).when("0", values[2])
            case _ if own in ARITHMETIC:
                return arithmetic(own, values[0], values[1], self._steps.dialect)
            case _ if own in _COMPARISONS:
                left, right = (value.copy() for value in values)
                return exp.cast(_COMPARISONS[own](this=left, expression=right), "int")
            case _:
                # LEAST and GREATEST would skip a NULL.
                present = [value.is_(exp.null()).not_() for value in values]
                return exp.case().when(exp.and_(*present), call(_EXTREMES[own], *values))
