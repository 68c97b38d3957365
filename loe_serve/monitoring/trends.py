"""A model's decisions, period by period. Trends are for reading, and never change the verdict."""

from dataclasses import dataclass

from loe_serve.monitoring.limits import CheckStatus
from loe_serve.monitoring.stability import StabilityCheck


@dataclass(frozen=True)
class PeriodStability:
    """The PSI of one period's decisions against training."""

    name: str
    psi: float | None
    """None if the period has too few decisions, or if the model has no training counts."""
    is_high: bool
    """Whether it would be a breach if this period were monitored alone."""

    @classmethod
    def of(cls, check: StabilityCheck) -> "PeriodStability":
        """Keep a check's result, without its bins."""
        return cls(check.name, check.psi, check.status is CheckStatus.BREACH)


@dataclass(frozen=True)
class PeriodTrend:
    """The decisions of one model in one period."""

    period: str
    first_day: str
    """The period's first day, such as 2026-03-02."""
    decisions: int
    approval_rate: float | None
    referral_rate: float | None
    decline_rate: float | None
    """The three rates are None if the model has no lending policy."""
    mean_pd: float | None
    """Over the decisions that have a PD, or None if none has."""
    mean_score: float | None
    """None unless the model is a scorecard."""
    stability: list[PeriodStability]
    """In the order of `MonitoredModel.stability`."""
