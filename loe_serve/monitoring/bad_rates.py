"""Tests whether the segments of one model have more bad loans than their PDs allow."""

from collections.abc import Sequence
from dataclasses import dataclass

from loe_serve.evaluation.significance import holm
from loe_serve.evaluation.tails import beta_binomial_tail, binomial_tail
from loe_serve.monitoring.limits import MonitoringLimits

# A bad rate of this many times the PD is never put down to error in the PD's estimate.
_NEVER_EXCUSED = 2


@dataclass(frozen=True)
class BadCount:
    """The outcomes of one segment, and what the model expected of them."""

    bads: int
    outcomes: int
    expected: float
    training_rows: int


@dataclass(frozen=True)
class BadRateTest:
    """The one-sided exact binomial test of one segment."""

    p_value: float
    adjusted_p_value: float
    """Raised by Holm's method, to allow for the number of segments tested."""
    is_breach: bool


def judge_bad_rates(counts: Sequence[BadCount], limits: MonitoringLimits) -> list[BadRateTest]:
    """Test the segments together. If no PD is too low, a breach has at most the false-alarm rate.

    A breach needs a significant binomial test. But a PD is an estimate, and on new loans like the
    training rows that test alone fails far too often. So a bad rate of less than twice the PD must
    also fail the beta-binomial test, which allows for the error of the estimate.
    """
    level = limits.false_alarm_rate
    rated = [(count, _highest_rate(count, limits)) for count in counts]
    p_values = [binomial_tail(count.bads, count.outcomes, rate) for count, rate in rated]
    # The allowance shrinks once the outcomes outnumber the training rows. Otherwise no number of
    # loans could prove the PD of a small segment wrong.
    lenient = [
        beta_binomial_tail(one.bads, one.outcomes, rate, max(one.training_rows, one.outcomes))
        for one, rate in rated
    ]
    tests = []
    figures = zip(rated, p_values, holm(p_values), holm(lenient), strict=True)
    for (count, rate), p_value, adjusted, adjusted_lenient in figures:
        is_far_above = count.bads >= _NEVER_EXCUSED * rate * count.outcomes
        is_breach = adjusted < level and (is_far_above or adjusted_lenient < level)
        tests.append(BadRateTest(p_value, adjusted, is_breach))
    return tests


def _highest_rate(count: BadCount, limits: MonitoringLimits) -> float:
    """The bad rate that the outcomes are tested against."""
    # Against a rate of 0, a single bad loan would be a breach. Laplace's rule replaces it.
    expected = count.expected or 1 / ((count.training_rows or count.outcomes) + 2)
    return expected + limits.bad_rate_margin
