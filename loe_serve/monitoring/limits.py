"""The thresholds of monitoring, and what a figure can be found to be."""

from dataclasses import dataclass, fields
from enum import StrEnum

from loe_serve.errors import DataError


class Status(StrEnum):
    OK = "ok"
    BREACH = "breach"
    TOO_FEW = "too_few"
    UNOBSERVED = "unobserved"
    NOT_JUDGED = "not_judged"
    """There is no threshold, or nothing to compare with."""

    @property
    def words(self) -> str:
        return self.replace("_", " ")


@dataclass(frozen=True)
class Limits:
    max_psi: float = 0.25
    max_fallback: float | None = None
    max_referral: float | None = None
    bad_rate_margin: float = 0.02
    mean_margin: float | None = None
    min_decisions: int = 100
    min_outcomes: int = 30

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            # Written so that NaN, which no figure would ever exceed, is refused too.
            if value is not None and not 0 <= value < float("inf"):
                flag = field.name.replace("_", "-")
                raise DataError(f"--{flag} takes a finite number from 0 up, not {value}")
