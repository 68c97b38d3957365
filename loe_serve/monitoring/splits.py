"""Compares the arms of traffic that was split between a champion and a challenger."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from loe_serve.audit.arms import Arm
from loe_serve.evaluation.intervals import Interval, wilson_interval
from loe_serve.monitoring.performance import Observation
from loe_serve.v1.audit_pb2 import RecordHeader
from loe_serve.v1.model_pb2 import ACTION_APPROVE, ACTION_DECLINE, ACTION_REFER


@dataclass(frozen=True)
class ArmFigures:
    """The decisions of one arm. A figure that does not apply to its model is None."""

    arm: str
    digests: list[str]
    """The versions of the model that answered."""
    decisions: int
    approval_rate: float | None
    referral_rate: float | None
    decline_rate: float | None
    mean_pd: float | None
    outcomes: int
    observed: float | None
    """The bad rate, or a regression's mean outcome."""


@dataclass(frozen=True)
class RateGap:
    """The challenger's rate less the champion's, with Newcombe's 95% interval."""

    difference: float
    interval: Interval


@dataclass(frozen=True)
class SplitComparison:
    """The arms of one champion and one challenger."""

    champion: str
    challenger: str
    bad_label: str | None
    """None for a regression, or if there are no outcomes."""
    arms: list[ArmFigures]
    approval_gap: RateGap | None
    bad_rate_gap: RateGap | None


@dataclass
class _ArmCounts:
    digests: set[str] = field(default_factory=set)
    by_action: Counter[int] = field(default_factory=Counter)
    with_pd: int = 0
    total_pd: float = 0.0
    outcomes: int = 0
    total_observed: float = 0.0

    def figures(self, arm: str) -> ArmFigures:
        decisions = self.by_action.total()
        with_action = decisions - self.by_action[0]
        approved, referred, declined = (
            self.by_action[action] / with_action if with_action else None
            for action in (ACTION_APPROVE, ACTION_REFER, ACTION_DECLINE)
        )
        return ArmFigures(
            arm=arm,
            digests=sorted(self.digests),
            decisions=decisions,
            approval_rate=approved,
            referral_rate=referred,
            decline_rate=declined,
            mean_pd=self.total_pd / self.with_pd if self.with_pd else None,
            outcomes=self.outcomes,
            observed=self.total_observed / self.outcomes if self.outcomes else None,
        )


class SplitCounts:
    """Running counts of one split. Add every decision, then any outcomes, and then compare."""

    def __init__(self) -> None:
        self._by_arm: defaultdict[str, _ArmCounts] = defaultdict(_ArmCounts)
        self._bad_labels: set[str | None] = set()

    def add(self, header: RecordHeader) -> None:
        """Count one decision."""
        outcome = header.outcome
        counts = self._by_arm[outcome.arm]
        counts.digests.add(header.model_digest)
        counts.by_action[outcome.action] += 1
        counts.with_pd += outcome.HasField("pd")
        counts.total_pd += outcome.pd

    def add_outcome(self, arm: str, seen: Observation) -> None:
        """Count one loan's outcome."""
        self._bad_labels.add(seen.bad_label)
        self._by_arm[arm].outcomes += 1
        self._by_arm[arm].total_observed += seen.value

    def compare(self, champion: str, challenger: str) -> SplitComparison:
        """Sum up each arm, and the gaps between the two that subjects were assigned to."""
        arms = {arm: self._by_arm[arm].figures(arm) for arm in Arm if arm in self._by_arm}
        bad_label = min(filter(None, self._bad_labels), default=None)
        old, new = arms.get(Arm.CHAMPION), arms.get(Arm.CHALLENGER)
        approval = bad_rate = None
        if old and new:
            approval = _gap(new.approval_rate, new.decisions, old.approval_rate, old.decisions)
            if self._bad_labels == {bad_label} and bad_label is not None:
                bad_rate = _gap(new.observed, new.outcomes, old.observed, old.outcomes)
        return SplitComparison(
            champion, challenger, bad_label, list(arms.values()), approval, bad_rate
        )


def _gap(rate: float | None, rows: int, base: float | None, base_rows: int) -> RateGap | None:
    if rate is None or base is None:
        return None
    low, high = wilson_interval(rate, rows)
    base_low, base_high = wilson_interval(base, base_rows)
    below = math.hypot(rate - low, base_high - base)
    above = math.hypot(high - rate, base - base_low)
    return RateGap(rate - base, (rate - base - below, rate - base + above))
