"""The four arithmetic operators, with NULL for a zero divisor or a result that is not finite."""

import math
from typing import Any

from sqlglot import exp

from loe_exporters.sql.dialects import Dialect
from loe_exporters.sql.expressions import call, double, if_else
from loe_serve.model.expressions import ARITHMETIC, Operator


def arithmetic(operator: Operator, left: Any, right: Any, dialect: Dialect) -> Any:
    """An expression for `left operator right`. Each operand is a column or a constant."""
    if dialect.name == "postgres":
        return _guarded_beforehand(operator, left, right)
    if operator is Operator.DIVIDE:
        right = call("NULLIF", right, double(0.0))
    # Naming the result would double the subqueries, and Spark resolves only about fifty.
    result = ARITHMETIC[operator](left, right)
    return exp.case().when(call("ABS", result) < double(math.inf), result)


def _guarded_beforehand(operator: Operator, a: Any, b: Any) -> Any:
    """The operation for PostgreSQL, which raises an error if it overflows or underflows to zero.

    The guards foresee both from operands that are scaled by powers of two, which is exact. Each
    scaling stands behind a test of its own operand's size, so that it cannot raise an error either.
    """
    result, size_a, size_b = ARITHMETIC[operator](a, b), call("ABS", a), call("ABS", b)
    one, zero = _two_to(0), double(0.0)
    case = exp.case()
    if operator is Operator.DIVIDE:
        overflows = size_a >= size_b * _two_to(512) * _two_to(512)
        underflows = size_a * _two_to(537) * _two_to(538) <= size_b
        case = case.when(b.eq(zero), exp.null())
        case = case.when(size_b < one, if_else(overflows, exp.null(), result))
        case = case.when(size_a < _two_to(-51), if_else(underflows, zero, result))
    elif operator is Operator.MULTIPLY:
        overflows = (size_a * _two_to(-512)) * (size_b * _two_to(-512)) >= one
        underflows = (size_a * _two_to(537)) * (size_b * _two_to(538)) <= one
        is_tiny = exp.or_(size_a < _two_to(-500), size_b < _two_to(-500))
        case = case.when(
            exp.and_(size_a > one, size_b > one), if_else(overflows, exp.null(), result)
        )
        case = case.when(
            exp.and_(size_a < one, size_b < one, is_tiny), if_else(underflows, zero, result)
        )
    else:
        half = ARITHMETIC[operator](a * _two_to(-1), b * _two_to(-1))
        overflows = call("ABS", half) >= _two_to(1023)
        case = case.when(
            exp.and_(size_a > one, size_b > one), if_else(overflows, exp.null(), result)
        )
    return case.else_(result)


def _two_to(power: int) -> Any:
    return double(2.0**power)
