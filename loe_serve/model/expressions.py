"""The formula of a derived feature: a typed tree, its text, and its value.

`Expression` in model.proto specifies the arithmetic. Here a missing number is NaN, and a test is 1
if it holds, 0 if it does not, and NaN if an operand is missing.
"""

import json
import keyword
import math
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property, reduce
from typing import Any

import numpy as np

from loe_serve.model.values import Floats, Value, number_text

MAX_DEPTH = 32
MAX_NODES = 200


class Operator(StrEnum):
    """What a node computes. Each value is the way that a formula writes it."""

    NUMBER = "number"
    INPUT = "input"
    IS_CATEGORY = "is category"
    ADD = "+"
    SUBTRACT = "-"
    MULTIPLY = "*"
    DIVIDE = "/"
    NEGATE = "negate"
    ABS = "abs"
    MIN = "min"
    MAX = "max"
    COALESCE = "coalesce"
    IF = "if"
    LESS = "<"
    AT_MOST = "<="
    GREATER = ">"
    AT_LEAST = ">="
    EQUAL = "=="
    NOT_EQUAL = "!="
    AND = "and"
    OR = "or"
    NOT = "not"


ARITHMETIC: dict[Operator, Callable[[Any, Any], Any]] = {
    Operator.ADD: operator.add,
    Operator.SUBTRACT: operator.sub,
    Operator.MULTIPLY: operator.mul,
    Operator.DIVIDE: operator.truediv,
}
COMPARISONS: dict[Operator, Callable[[Any, Any], Any]] = {
    Operator.LESS: operator.lt,
    Operator.AT_MOST: operator.le,
    Operator.GREATER: operator.gt,
    Operator.AT_LEAST: operator.ge,
    Operator.EQUAL: operator.eq,
    Operator.NOT_EQUAL: operator.ne,
}
CONNECTIVES = frozenset({Operator.AND, Operator.OR, Operator.NOT})
FUNCTIONS = (Operator.ABS, Operator.MIN, Operator.MAX, Operator.COALESCE)

# From the loosest binding to the tightest. All other nodes need no brackets.
_LEVELS = (
    {Operator.IF},
    {Operator.OR},
    {Operator.AND},
    {Operator.NOT},
    {*COMPARISONS, Operator.IS_CATEGORY},
    {Operator.ADD, Operator.SUBTRACT},
    {Operator.MULTIPLY, Operator.DIVIDE},
    {Operator.NEGATE},
)
_PRECEDENCE = {member: level for level, members in enumerate(_LEVELS) for member in members}


@dataclass(frozen=True)
class Expression:
    """One node of a formula, with the nodes below it.

    NUMBER has a `number`. INPUT has the `name` of a number input. IS_CATEGORY has the `name` of a
    category input, and a `category`. The operands of IF are a test, the value if it holds, and the
    value if it does not.
    """

    operator: Operator
    operands: tuple["Expression", ...] = ()
    number: float = 0.0
    name: str = ""
    category: str = ""

    @property
    def is_test(self) -> bool:
        """Whether it gives true or false, and not a number."""
        own = self.operator
        return own in COMPARISONS or own in CONNECTIVES or own is Operator.IS_CATEGORY

    @cached_property
    def size(self) -> int:
        """The number of nodes."""
        return 1 + sum(operand.size for operand in self.operands)

    @cached_property
    def depth(self) -> int:
        """The number of nodes on the longest path down."""
        return 1 + max((operand.depth for operand in self.operands), default=0)

    def nodes(self) -> Iterator["Expression"]:
        """This node and all below it."""
        yield self
        for operand in self.operands:
            yield from operand.nodes()

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The names of the inputs that it reads, each once."""
        return tuple(dict.fromkeys(node.name for node in self.nodes() if node.name))

    @property
    def text(self) -> str:
        """The formula as a policy file writes it. It parses back to the same tree."""
        own, operands = self.operator, self.operands
        level = _PRECEDENCE.get(own, 0)
        if own is Operator.NUMBER:
            return number_text(self.number)
        if own is Operator.INPUT:
            return _name_text(self.name)
        if own is Operator.IS_CATEGORY:
            return f"{_name_text(self.name)} == {json.dumps(self.category, ensure_ascii=False)}"
        if own in FUNCTIONS:
            return f"{own}({', '.join(operand.text for operand in operands)})"
        if own is Operator.IF:
            test, chosen, other = operands
            return f"{chosen._text_at(1)} if {test.text} else {other.text}"
        if own in (Operator.NEGATE, Operator.NOT):
            return ("-" if own is Operator.NEGATE else "not ") + operands[0]._text_at(level + 1)
        # Floating-point a + (b + c) is not (a + b) + c, so a right operand keeps its brackets.
        left = operands[0]._text_at(level + (own not in ARITHMETIC))
        return f" {own} ".join([left, *(right._text_at(level + 1) for right in operands[1:])])

    def _text_at(self, level: int) -> str:
        """The text, in brackets if this node binds more loosely than `level`."""
        return f"({self.text})" if _PRECEDENCE.get(self.operator, level) < level else self.text

    def value(self, operands: Mapping[str, Value]) -> float | None:
        """The result for one applicant. `operands` has None for a missing or special value."""
        # Adding zero turns -0 into 0, on which engines differ.
        result = _for_row(self, operands) + 0.0
        return None if math.isnan(result) else result

    def values(self, read_leaf: Callable[["Expression"], Floats], rows: int) -> Floats:
        """The result for each row of a table, with NaN for missing.

        `read_leaf` gives the column of an INPUT or an IS_CATEGORY node.
        """
        with np.errstate(all="ignore"):
            result: Floats = _for_table(self, read_leaf) + np.zeros(rows)
        return result


def _name_text(name: str) -> str:
    is_plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return name if is_plain else "`" + name.replace("`", "``") + "`"


def _for_row(node: Expression, row: Mapping[str, Value]) -> float:
    own = node.operator
    if own is Operator.NUMBER:
        return node.number
    if node.name:
        value = row[node.name]
        if value is None:
            return math.nan
        return float(value if own is Operator.INPUT else value == node.category)
    values = [_for_row(operand, row) for operand in node.operands]
    first = values[0]
    if own is Operator.COALESCE:
        return next((value for value in values if not math.isnan(value)), math.nan)
    if own is Operator.IF:
        return first if math.isnan(first) else values[1 if first else 2]
    if any(map(math.isnan, values)) or (own is Operator.DIVIDE and not values[1]):
        return math.nan
    result = float(_operation(own, min, max)(*values))
    return result if math.isfinite(result) else math.nan


def _for_table(node: Expression, read_leaf: Callable[[Expression], Floats]) -> Any:
    own = node.operator
    if own is Operator.NUMBER:
        return np.float64(node.number)
    if node.name:
        return read_leaf(node)
    values = [_for_table(operand, read_leaf) for operand in node.operands]
    first = values[0]
    if own is Operator.COALESCE:
        return reduce(lambda found, other: np.where(np.isnan(found), other, found), values)
    if own is Operator.IF:
        return np.where(np.isnan(first), np.nan, np.where(first, values[1], values[2]))
    result = _operation(own, np.minimum, np.maximum)(*values)
    is_missing = reduce(np.logical_or, map(np.isnan, values), ~np.isfinite(result))
    return np.where(is_missing, np.nan, result)


def _operation(
    own: Operator, smaller: Callable[[Any, Any], Any], larger: Callable[[Any, Any], Any]
) -> Callable[..., Any]:
    """The function of a node whose result is missing if any operand is."""
    match own:
        case Operator.NEGATE:
            return operator.neg
        case Operator.ABS:
            return abs
        case Operator.NOT:
            return lambda test: 1 - test
        case Operator.MIN | Operator.AND:
            return lambda *values: reduce(smaller, values)
        case Operator.MAX | Operator.OR:
            return lambda *values: reduce(larger, values)
        case _:
            return ARITHMETIC.get(own) or COMPARISONS[own]
