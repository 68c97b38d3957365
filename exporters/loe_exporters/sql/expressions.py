"""Small SQL expressions that are the same in every dialect."""

from collections.abc import Sequence
from typing import Any

from sqlglot import exp


def double(value: float) -> Any:
    """An expression whose value is exactly this double.

    It is cast from text. A bare 0.1 would be a decimal, which may round to a different double.
    """
    text = repr(value).replace("nan", "NaN").replace("inf", "Infinity")
    return exp.cast(exp.Literal.string(text), "double")


def call(function: str, *arguments: Any) -> Any:
    """A call that is written as it stands. SQLGlot would rewrite some of the functions it knows."""
    return exp.Anonymous(this=function, expressions=[argument.copy() for argument in arguments])


def look_up(values: Sequence[Any], position: Any) -> Any:
    """A CASE expression that computes `values[position]`, counting from 0."""
    case = exp.case(position)
    for index, value in enumerate(values):
        case = case.when(exp.convert(index), value)
    return case


def if_else(test: Any, then: Any, otherwise: Any) -> Any:
    """A CASE expression that gives `then` if the test is true, and `otherwise` if false or NULL."""
    return exp.case().when(test, then).else_(otherwise)
