"""Fallback and referral rates over time."""

from dataclasses import dataclass
from datetime import date

from loe_serve.model.model import Model
from loe_serve.monitoring.limits import Limits, Status

PERIOD_FORMATS = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m"}
WHOLE_SPAN = "all"


@dataclass(frozen=True)
class Rate:
    count: int
    rate: float
    status: Status


@dataclass(frozen=True)
class PeriodRates:
    period: str
    decisions: int
    fallback: Rate | None
    """None for a league."""
    referral: Rate | None
    """None without a policy."""


@dataclass
class PeriodCounts:
    decisions: int = 0
    fallbacks: int = 0
    referrals: int = 0

    def rates(self, period: str, model: Model, limits: Limits) -> PeriodRates:
        def rate(count: int, limit: float | None) -> Rate:
            share = count / self.decisions
            if limit is None:
                return Rate(count, share, Status.NOT_JUDGED)
            if self.decisions < limits.min_decisions:
                return Rate(count, share, Status.TOO_FEW)
            return Rate(count, share, Status.BREACH if share > limit else Status.OK)

        return PeriodRates(
            period,
            self.decisions,
            rate(self.fallbacks, limits.max_fallback) if model.rules else None,
            rate(self.referrals, limits.max_referral) if model.policy else None,
        )


def period_name(day: date, period: str) -> str:
    return day.strftime(PERIOD_FORMATS[period])
