"""Moving and rounding thresholds, which an edit does to rule sets and to scorecards alike."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import ROUND_HALF_UP, Decimal

from loe_serve.errors import DataError
from loe_serve.model.clauses import Clause, Origin, Range
from loe_serve.model.values import number_text


@dataclass(frozen=True)
class MoveThreshold:
    """Move a feature's threshold from `old` to `new`.

    It moves in every rule, bin and route that has it, so that neighbouring ranges still meet. Give
    `rule_id` to move it in one rule alone, or on one card of a scorecard.
    """

    feature: str
    old: float
    new: float
    rule_id: str | None = None

    def __post_init__(self) -> None:
        if not math.isfinite(self.new):
            raise DataError(f"a threshold of {self.feature!r} must be finite, not {self.new}")


@dataclass(frozen=True)
class RoundThresholds:
    """Round each threshold of a feature to a multiple of `step`. Halves round away from zero.

    Give `card` to round them on one card of a scorecard alone.
    """

    feature: str
    step: float
    card: str | None = None

    def __post_init__(self) -> None:
        if not 0 < self.step < math.inf:
            raise DataError(f"rounding needs a finite step above 0, not {self.step}")


def rounded(threshold: float, step: float) -> float:
    """The nearest multiple of `step`. Decimal arithmetic makes 3 steps of 0.1 exactly 0.3."""
    unit = Decimal(str(step))
    steps = (Decimal(str(threshold)) / unit).to_integral_value(ROUND_HALF_UP)
    return float(steps * unit) + 0.0  # adding zero turns -0.0 into 0.0


def as_printed(new_value: Callable[[float], float]) -> Callable[[float], float]:
    """Apply `new_value` to a threshold as it is printed.

    A condition's "below 18" is stored as "at most the float just under 18". It is moved by giving
    18, and it stays a "below".
    """

    def on_stored(stored: float) -> float:
        printed = printed_threshold(stored)
        if printed != stored:
            return math.nextafter(new_value(printed), -math.inf)
        return new_value(stored)

    return on_stored


def printed_threshold(stored: float) -> float:
    """The number that people see for a stored threshold. For "below 18" it is 18."""
    next_up = math.nextafter(stored, math.inf)
    return next_up if len(number_text(next_up)) + 4 < len(number_text(stored)) else stored


def with_thresholds(clause: Clause, new_value: Callable[[float], float]) -> Clause:
    """The clause with its bounds passed through `new_value`, marked as edited if any moved."""
    if clause.range is None:
        return clause
    bounds = (clause.range.above, clause.range.at_most)
    span = Range(*(None if bound is None else new_value(bound) for bound in bounds))
    return clause if span == clause.range else replace(clause, range=span, origin=Origin.EDITED)
