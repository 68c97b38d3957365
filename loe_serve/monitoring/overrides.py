"""Measures how often the lender's final decision differed from the model's action."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from loe_serve.monitoring.rates import ALL_PERIODS
from loe_serve.v1.model_pb2 import ACTION_APPROVE, ACTION_DECLINE, ACTION_REFER, Action

_Counts = Counter[tuple[Action.ValueType, Action.ValueType | None]]
"""Decisions by the model's action and the final one, which is None if none was recorded."""


@dataclass(frozen=True)
class ActionReview:
    """What was finally done with the applications to which the model gave one action."""

    decisions: int
    approved: int
    declined: int


@dataclass(frozen=True)
class OverrideRates:
    """The final decisions of one period. A rate is None if it would be a share of nothing."""

    period: str
    approvals: ActionReview
    referrals: ActionReview
    declines: ActionReview
    override_rate: float | None
    """The share of the model's approvals and declines that were reversed."""
    high_side_rate: float | None
    """The share of the model's approvals that were finally declined."""
    low_side_rate: float | None
    """The share of the model's declines that were finally approved."""
    referral_approval_rate: float | None
    """The share approved, of the referrals that have a final decision."""


class OverrideCounts:
    """Running counts of one model's actions against the final ones."""

    def __init__(self) -> None:
        self._by_period: defaultdict[str, _Counts] = defaultdict(Counter)

    def add(self, period: str, action: Action.ValueType, final: Action.ValueType | None) -> None:
        """Count one decision. One without an action cannot be overridden, so it is left out."""
        if action:
            self._by_period[period][action, final] += 1

    def rates(self) -> list[OverrideRates]:
        """The rates of each period and then of all. It is empty if nothing has a final decision."""
        overall: _Counts = sum(self._by_period.values(), Counter())
        if all(final is None for _, final in overall):
            return []
        periods = [*sorted(self._by_period.items()), (ALL_PERIODS, overall)]
        return [_rates(period, counts) for period, counts in periods]


def _rates(period: str, counts: _Counts) -> OverrideRates:
    approvals, referrals, declines = (
        ActionReview(
            decisions=sum(count for (own, _), count in counts.items() if own == action),
            approved=counts[action, ACTION_APPROVE],
            declined=counts[action, ACTION_DECLINE],
        )
        for action in (ACTION_APPROVE, ACTION_REFER, ACTION_DECLINE)
    )
    reversed_count = approvals.declined + declines.approved
    return OverrideRates(
        period,
        approvals,
        referrals,
        declines,
        override_rate=_share(reversed_count, approvals.decisions + declines.decisions),
        high_side_rate=_share(approvals.declined, approvals.decisions),
        low_side_rate=_share(declines.approved, declines.decisions),
        referral_approval_rate=_share(referrals.approved, referrals.approved + referrals.declined),
    )


def _share(count: int, total: int) -> float | None:
    return count / total if total else None
