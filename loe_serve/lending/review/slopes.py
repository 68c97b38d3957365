"""Proves that a formula only rises, or only falls, as one of its inputs rises."""

from collections.abc import Iterable

from loe_serve.model.expressions import Expression, Operator
from loe_serve.model.policy import Policy

_KEEP_ORDER = (Operator.ADD, Operator.MIN, Operator.MAX, Operator.COALESCE)


def slope(node: Expression, name: str, policy: Policy | None) -> int | None:
    """1 if a formula never falls as an input rises, -1 if it never rises, and 0 if it ignores it.

    It holds for all valid inputs, and the input's rise then never makes the result missing. None
    means that there is no proof. The policy's valid ranges tell which inputs cannot be negative.
    """
    if name not in node.inputs:
        return 0
    if node.operator is Operator.INPUT:
        return 1
    slopes = [slope(operand, name, policy) for operand in node.operands]
    signs = [_least_sign(operand, policy) for operand in node.operands]
    match node.operator:
        case own if own in _KEEP_ORDER:
            return _shared(slopes)
        case Operator.NEGATE:
            return _opposite(slopes[0])
        case Operator.SUBTRACT:
            return _shared([slopes[0], _opposite(slopes[1])])
        case Operator.MULTIPLY | Operator.DIVIDE:
            first, second = slopes
            divides = node.operator is Operator.DIVIDE
            if (first and signs[1] < 0) or (second and signs[0] < 0):
                return None
            if divides and second and signs[1] < 1:  # the divisor could start or end at zero
                return None
            return _shared([first, _opposite(second) if divides else second])
        case Operator.IF if slopes[0] == 0:
            return _shared(slopes)
        case _:
            return None


def _least_sign(node: Expression, policy: Policy | None) -> int:
    """1 if a node is always positive, 0 if it is never negative, and otherwise -1."""
    if node.operator in (Operator.NUMBER, Operator.INPUT):
        least = (policy.of(node.name).minimum if policy else None) if node.name else node.number
        return -1 if least is None or least < 0 else int(least > 0)
    signs = [_least_sign(operand, policy) for operand in node.operands]
    match node.operator:
        case Operator.ADD:
            return max(signs) if min(signs) >= 0 else -1
        case Operator.MAX:
            return max(signs)
        case Operator.ABS:
            return max(signs[0], 0)
        case Operator.MULTIPLY | Operator.DIVIDE | Operator.MIN | Operator.COALESCE:
            return min(signs)
        case _:
            return -1


def _shared(slopes: Iterable[int | None]) -> int | None:
    distinct = set(slopes) - {0}
    return None if len(distinct) > 1 else next(iter(distinct), 0)


def _opposite(own: int | None) -> int | None:
    return None if own is None else -own
