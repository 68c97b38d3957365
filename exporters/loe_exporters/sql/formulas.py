"""The formulas of derived features as SQL.

A missing number is NULL. A test is the integer 1 or 0, or NULL if any operand is missing. SQL's own
AND and OR would not do, because they can give an answer when an operand is NULL.
"""

from collections.abc import Mapping

from loe_exporters.sql.arithmetic import arithmetic
from loe_exporters.sql.layout import chain, if_else
from loe_exporters.sql.steps import Levels, Steps
from loe_serve.model.expressions import ARITHMETIC, COMPARISONS, Expression, Operator
from loe_serve.model.features import Feature

_SIGNS = {Operator.EQUAL: "=", Operator.NOT_EQUAL: "<>"}


class FormulaWriter:
    """Gives each part of a formula a column, which is named by that part's text.

    A guard reads its operands several times. If it repeated their SQL instead of their names, a
    query would grow exponentially with the depth of a formula.
    """

    def __init__(self, features: Mapping[str, Feature], steps: Steps) -> None:
        self._features = features
        self._steps, self._dialect = steps, steps.dialect
        note = "Derived features. A missing operand, a special code or a zero divisor gives NULL."
        self._levels = Levels(steps, "derived", note)
        self._columns: dict[str, str] = {}

    def add(self, feature: Feature) -> None:
        """Add a derived feature's column, under the feature's name."""
        assert feature.expression
        column, note = self._dialect.quoted(feature.name), feature.expression.text
        self._levels.add(column, *self._computed(feature.expression), f"{feature.name} = {note}")

    def _value(self, node: Expression) -> str:
        """A column or a constant that holds the node's value."""
        if node.operator is Operator.NUMBER:
            return self._dialect.double(node.number)
        if node.text not in self._columns:
            name = f"{node.name} (operand)" if node.operator is Operator.INPUT else node.text
            computed = self._computed(node)
            self._columns[node.text] = self._levels.add(self._steps.name(name), *computed)
        return self._columns[node.text]

    def _computed(self, node: Expression) -> tuple[str, list[str]]:
        """The expression of a node, and the operands that it reads."""
        values = [self._value(operand) for operand in node.operands]
        return self._leaf(node) if node.name else self._operation(node, values), values

    def _leaf(self, node: Expression) -> str:
        """An input's ordinary number, or the test of whether it is one category."""
        dialect, column = self._dialect, self._dialect.quoted(node.name)
        if node.operator is Operator.IS_CATEGORY:
            return f"CAST({column} = {dialect.text(node.category)} AS INT)"
        codes = self._features[node.name].special_values
        tests = [f"{column} <> {dialect.number(code)}" for code in codes]
        return if_else(chain("AND", [f"ABS({column}) < {dialect.infinity}", *tests]), column)

    def _operation(self, node: Expression, values: list[str]) -> str:
        match own := node.operator:
            case Operator.NUMBER:
                return self._dialect.double(node.number)
            case Operator.NEGATE:
                return f"-({values[0]})"
            case Operator.NOT:
                return f"CAST({values[0]} = 0 AS INT)"
            case Operator.ABS | Operator.COALESCE:
                return f"{own.upper()}({', '.join(values)})"
            case Operator.IF:
                return f"CASE {values[0]} WHEN 1 THEN {values[1]} WHEN 0 THEN {values[2]} END"
            case _ if own in ARITHMETIC:
                return arithmetic(own, values[0], values[1], self._dialect)
            case _ if own in COMPARISONS:
                return f"CAST({values[0]} {_SIGNS.get(own, own)} {values[1]} AS INT)"
            case _:
                # LEAST and GREATEST would skip a NULL.
                present = chain("AND", [f"{value} IS NOT NULL" for value in values])
                function = "LEAST" if own in (Operator.MIN, Operator.AND) else "GREATEST"
                return if_else(present, self._dialect.extreme(function, values))
