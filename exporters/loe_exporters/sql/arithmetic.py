"""The four arithmetic operators, with NULL for a zero divisor or a result that is not finite."""

from loe_exporters.sql.dialects import Dialect
from loe_exporters.sql.layout import When, case, chain, if_else
from loe_serve.model.expressions import Operator


def arithmetic(operator: Operator, left: str, right: str, dialect: Dialect) -> str:
    """An expression for `left operator right`. Each operand is a column or a constant."""
    if dialect.name == "postgres":
        return _guarded_beforehand(operator, left, right)
    if operator is Operator.DIVIDE:
        right = f"NULLIF({right}, 0)"
    result = f"{left} {operator} {right}"
    return if_else(f"ABS({result}) < {dialect.infinity}", result)


def _guarded_beforehand(operator: Operator, a: str, b: str) -> str:
    """The operation for PostgreSQL, which raises an error if it overflows or underflows to zero.

    The guards foresee both from operands that are scaled by powers of two, which is exact. Each
    scaling stands behind a test of its own operand's size, so that it cannot raise an error either.
    """
    result, size_a, size_b = f"{a} {operator} {b}", f"ABS({a})", f"ABS({b})"
    both_large = f"{size_a} > 1 AND {size_b} > 1"
    too_large = "A result too large for a double is missing. It would stop the query."
    too_small = "A result too small for a double is 0."
    if operator is Operator.DIVIDE:
        overflows = f"{size_a} >= {size_b} * 2^512 * 2^512"
        underflows = f"{size_a} * 2^537 * 2^538 <= {size_b}"
        guards = [
            When(f"{b} = 0", "NULL"),
            When(f"{size_b} < 1", if_else(overflows, "NULL", result), too_large),
            When(f"{size_a} < 2^(-51)", if_else(underflows, "0", result), too_small),
        ]
    elif operator is Operator.MULTIPLY:
        overflows = f"({size_a} / 2^512) * ({size_b} / 2^512) >= 1"
        underflows = f"({size_a} * 2^537) * ({size_b} * 2^538) <= 1"
        is_tiny = chain(
            "AND", [f"{size_a} < 1", f"{size_b} < 1", f"LEAST({size_a}, {size_b}) < 2^(-500)"]
        )
        guards = [
            When(both_large, if_else(overflows, "NULL", result), too_large),
            When(is_tiny, if_else(underflows, "0", result), too_small),
        ]
    else:
        overflows = f"ABS({a} / 2 {operator} {b} / 2) >= 2^1023"
        guards = [When(both_large, if_else(overflows, "NULL", result), too_large)]
    return case(guards, result)
