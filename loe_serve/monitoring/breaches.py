"""The three ways in which a model can be past a monitoring limit."""

from dataclasses import dataclass
from enum import StrEnum

from loe_serve.monitoring.performance import SegmentCheck


class RateKind(StrEnum):
    """The rates that are checked in each period."""

    FALLBACK = "fallback"
    REFERRAL = "referral"


@dataclass(frozen=True)
class StabilityBreach:
    """The PSI of a feature, or of the mix of segments, is above the limit."""

    name: str
    psi: float
    limit: float


@dataclass(frozen=True)
class RateBreach:
    """The fallback rate or the referral rate of one period is above the limit."""

    kind: RateKind
    period: str
    rate: float
    limit: float


@dataclass(frozen=True)
class OutcomeBreach:
    """A segment's observed bad rate or mean is too far from the expected figure."""

    segment: SegmentCheck
    bad_label: str | None
    """None for a regression, whose figures are means."""


Breach = StabilityBreach | RateBreach | OutcomeBreach
