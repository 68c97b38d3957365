"""Picks out of a comparison of groups what a person should look at."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from loe_serve.errors import DataError
from loe_serve.evaluation.estimates import Estimate
from loe_serve.evaluation.fairness.results import Fairness, GroupFairness
from loe_serve.evaluation.fairness.splitting import group_name
from loe_serve.evaluation.significance import FALSE_ALARM_RATE

STRONG_PROXY_AUC = 0.65
"""A proxy is a concern if the whole interval of its AUC is above this."""


class ConcernKind(StrEnum):
    """The kinds of concern, from the most to the least serious."""

    GROUP_READ = "group-read"
    IMPACT_RATIO = "impact-ratio"
    APPROVAL_GAP = "approval-gap"
    CALIBRATION = "group-calibration"
    PROXY = "proxy"


@dataclass(frozen=True)
class Concern:
    """Something about a group column that a person should look at."""

    kind: ConcernKind
    column: str
    group: GroupFairness | None
    """The group and its figures, unless the concern is about the whole column."""
    text: str


def check_min_ratio(min_ratio: float | None) -> None:
    """Raise a DataError unless the limit is None or can be an impact ratio's."""
    if min_ratio is not None and not 0 < min_ratio <= 1:
        raise DataError(f"--min-impact-ratio must be above 0 and at most 1, not {min_ratio:g}")


def concerns(fairness: Fairness, min_ratio: float | None = None) -> tuple[Concern, ...]:
    """The concerns about one column, the most serious first.

    `min_ratio` is the lender's own limit on impact ratios. With or without one, a gap in approval
    rates that chance does not explain is a concern.
    """
    check_min_ratio(min_ratio)
    column, found = fairness.column, []
    if fairness.read_through:
        through = [name for name in fairness.read_through if name.casefold() != column.casefold()]
        how = f" (through {', '.join(through)})" if through else ""
        text = f"the model reads {column}{how}, so an applicant's group can change the decision"
        found.append(Concern(ConcernKind.GROUP_READ, column, None, text))
    for group in fairness.groups:
        if not group.is_reference:
            found += [
                Concern(kind, column, group, f"{column}: {text}")
                for kind, text in _of_group(fairness, group, min_ratio)
            ]
    return tuple(sorted(found, key=lambda concern: list(ConcernKind).index(concern.kind)))


def _of_group(
    fairness: Fairness, group: GroupFairness, min_ratio: float | None
) -> Iterator[tuple[ConcernKind, str]]:
    name, reference = repr(group_name(group.value)), repr(group_name(fairness.reference.value))
    if group.impact and (gap := _approval_gap(fairness, group, min_ratio)):
        yield gap
    outcomes = group.outcomes
    if outcomes and _is_significant(outcomes.p_value) and (excess := outcomes.excess_bad_rate):
        yield (
            ConcernKind.CALIBRATION,
            f"at the same predicted risk, the bad rate of {name} is {100 * abs(excess):.1f} "
            f"percentage points {'above' if excess > 0 else 'below'} that of {reference}",
        )
    if group.proxies:
        strong = [
            f"{proxy.feature} (AUC {proxy.auc.value:.2f})"
            for proxy in group.proxies.features
            if is_strong_proxy(proxy.auc) and proxy.feature not in fairness.read_through
        ]
        if not strong and not fairness.read_through and is_strong_proxy(group.proxies.together):
            strong = [f"the features together (AUC {group.proxies.together.value:.2f})"]
        if strong:
            yield ConcernKind.PROXY, f"{name} can be told from {reference} by {', '.join(strong)}"


def is_strong_proxy(auc: Estimate) -> bool:
    """Whether the whole interval of an AUC is above `STRONG_PROXY_AUC`."""
    return auc.low is not None and auc.low > STRONG_PROXY_AUC


def _approval_gap(
    fairness: Fairness, group: GroupFairness, min_ratio: float | None
) -> tuple[ConcernKind, str] | None:
    """The concern about a group's approval rate, worded from the side of the less approved."""
    reference = fairness.reference
    assert group.impact
    assert reference.impact
    (low, low_name), (high, high_name) = sorted(
        (impact.approval_rate.value, group_name(impact.value))
        for impact in (group.impact, reference.impact)
    )
    if low == high:
        return None
    text = (
        f"{low:.1%} of {low_name!r} are approved against {high:.1%} of {high_name!r}, "
        f"a ratio of {low / high:.3f}"
    )
    is_significant = _is_significant(group.impact.p_value)
    # The largest group may itself be the less approved, which must not pass unnoticed.
    is_judged = low == group.impact.approval_rate.value or not fairness.is_reference_chosen
    is_certain = is_significant or not (group.is_small or reference.is_small)
    is_below = min_ratio is not None and round(low / high, 12) < min_ratio
    if is_below and is_judged and is_certain and group.value is not None:
        return ConcernKind.IMPACT_RATIO, f"{text}, which is below the limit of {min_ratio:g}"
    return (ConcernKind.APPROVAL_GAP, text) if is_significant else None


def _is_significant(p_value: float | None) -> bool:
    return p_value is not None and p_value < FALSE_ALARM_RATE
