"""The limits that monitoring checks its figures against, and the status that a check can have."""

from dataclasses import dataclass, fields
from enum import StrEnum

from loe_serve.errors import DataError
from loe_serve.evaluation.significance import FALSE_ALARM_RATE


class CheckStatus(StrEnum):
    """The result of checking one figure against its limit."""

    OK = "ok"
    BREACH = "breach"
    TOO_FEW = "too_few"
    """The figure rests on too few decisions or outcomes to be judged."""
    UNOBSERVED = "unobserved"
    """None of the segment's decisions has an outcome."""
    NOT_JUDGED = "not_judged"
    """No limit is set, or the model stores no training figure to compare with."""


@dataclass(frozen=True)
class MonitoringLimits:
    """When a figure is a breach, and how much data it needs. A limit of None is not checked."""

    max_psi: float = 0.25
    """The highest population stability index, of a feature or of the mix of segments."""
    max_fallback: float | None = None
    """The highest share of partial matches."""
    max_referral: float | None = None
    """The highest share of referrals."""
    bad_rate_margin: float = 0.0
    """What is added to a segment's expected bad rate before its outcomes are tested against it."""
    mean_margin: float | None = None
    """How far the interval of a regression's mean may lie from the expected mean, either way."""
    min_decisions: int = 100
    """The fewest decisions on which a stability index or a rate is judged."""
    min_outcomes: int = 30
    """The fewest outcomes on which a segment's bad rate or mean is judged."""
    false_alarm_rate: float = FALSE_ALARM_RATE
    """How often chance alone may give a breach among one model's bad rates, or among its PSIs."""

    def __post_init__(self) -> None:
        if not 0 < self.false_alarm_rate < 1:
            raise DataError(
                f"--false-alarm-rate takes a share above 0 and below 1, not {self.false_alarm_rate}"
            )
        for field in fields(self):
            value = getattr(self, field.name)
            # This form also refuses NaN. No figure exceeds NaN, so every check would pass.
            if value is not None and not 0 <= value < float("inf"):
                flag = field.name.replace("_", "-")
                raise DataError(f"--{flag} takes a finite number from 0 up, not {value}")
