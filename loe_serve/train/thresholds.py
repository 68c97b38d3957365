"""Chooses thresholds that are easy to read and split the training rows as the learner did."""

from collections.abc import Sequence
from decimal import ROUND_CEILING, Decimal, localcontext
from typing import TypeVar

T = TypeVar("T")

FINEST_EXPONENT = -345
"""No float64 needs a decimal digit as small as ten to this power."""


def shortest_threshold(low: float, high: float) -> float:
    """The shortest decimal t with low <= t < high.

    Shortest means the fewest decimal places and, among whole numbers, the fewest significant
    digits. Of several that are equally short, the nearest to the midpoint wins, and then the lower.
    """
    with localcontext(prec=800):  # exact for the difference of any two float64 values
        start, stop = Decimal(repr(float(low))), Decimal(repr(float(high)))
        middle = (start + stop) / 2
        leading = abs(middle).adjusted()
        for exponent in range(max(leading, 0), FINEST_EXPONENT, -1):
            unit = Decimal(1).scaleb(exponent)
            above = (middle / unit).to_integral_value(ROUND_CEILING) * unit
            inside = [t for t in (above - unit, above) if low <= float(t) < high]
            if inside:  # adding 0.0 turns -0.0 into 0.0
                return float(min(inside, key=lambda t: abs(t - middle))) + 0.0
    # Between neighbouring floats, every decimal near the middle may round to `high`.
    return float(low)


def runs_of(ordered: Sequence[T], most: int) -> list[list[T]]:
    """Cut some ordered values into at most `most` runs of neighbours, each as short as can be."""
    length = max(1, -(-len(ordered) // most))
    return [list(ordered[start : start + length]) for start in range(0, len(ordered), length)]
