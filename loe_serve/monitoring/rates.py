"""Fallback and referral rates for each day, week or month."""

from dataclasses import dataclass
from datetime import date, timedelta
from enum import StrEnum

from loe_serve.monitoring.limits import CheckStatus, MonitoringLimits

ALL_PERIODS = "all"
"""The name of the period that holds every decision."""


class Period(StrEnum):
    """The length of time that each rate covers."""

    DAY = "day"
    WEEK = "week"
    MONTH = "month"

    def name_for(self, day: date) -> str:
        """The name of the period that holds a day: 2026-03-02, 2026-W10 or 2026-03."""
        return day.strftime(_NAME_FORMATS[self])

    def first_day(self, day: date) -> date:
        """The first day of the period that holds a day."""
        earlier = {Period.DAY: 0, Period.WEEK: day.weekday(), Period.MONTH: day.day - 1}
        return day - timedelta(days=earlier[self])


_NAME_FORMATS = {Period.DAY: "%Y-%m-%d", Period.WEEK: "%G-W%V", Period.MONTH: "%Y-%m"}


@dataclass(frozen=True)
class RateCheck:
    """The number and the share of a period's decisions that fell back, or that were referred."""

    count: int
    rate: float
    status: CheckStatus


@dataclass(frozen=True)
class PeriodRates:
    """The rates of one model in one period."""

    period: str
    decisions: int
    fallback: RateCheck | None
    """None if the model's kind has no partial matches."""
    referral: RateCheck | None
    """None if the model has no lending policy."""


def check_rate(
    count: int, decisions: int, highest: float | None, limits: MonitoringLimits
) -> RateCheck:
    """Check the rate `count / decisions` against the `highest` that is allowed."""
    rate = count / decisions
    if highest is None:
        return RateCheck(count, rate, CheckStatus.NOT_JUDGED)
    if decisions < limits.min_decisions:
        return RateCheck(count, rate, CheckStatus.TOO_FEW)
    return RateCheck(count, rate, CheckStatus.BREACH if rate > highest else CheckStatus.OK)
