"""Writes a model's figures beside the original's, for the strip and the Impact page."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from loe_serve.evaluation.before_after import GroupResult, PopulationFigures, Results
from loe_serve.evaluation.fairness.splitting import group_name
from loe_serve.evaluation.intervals import Estimate
from loe_serve.workbench.formats import count, decimal, percent, signed, significant

Verdict = Literal["same", "moved", "better", "worse"]


@dataclass(frozen=True)
class Figure:
    """One measure of the original and of the current model, in words."""

    key: str
    label: str
    was: str
    now: str
    interval: str
    """The 95% interval of `now`, if it has one."""
    change: str
    verdict: Verdict
    rose: bool
    note: str = ""
    """Whom the figure is about, or how to get it if it is unknown."""


@dataclass(frozen=True)
class _Unit:
    value: Callable[[float | None], str]
    change: Callable[[float], str]


_RATE = _Unit(percent, lambda change: f"{signed(100 * change, 1)} pp")
_RATIO = _Unit(decimal, lambda change: signed(change, 3))
_MONEY = _Unit(count, signed)
_QUANTITY = _Unit(significant, lambda change: "+" * (change > 0) + significant(change))
_ONLY_IN_DETAIL = ("referral-rate", "decline-rate")


def strip_figures(figures: PopulationFigures) -> list[Figure]:
    """The few figures that every page shows."""
    shown = [own for own in all_figures(figures) if own.key not in _ONLY_IN_DETAIL]
    if figures.current.approval_rate is None:
        return shown
    return [*(own for own in shown if own.key != "accuracy"), _lowest_impact_ratio(figures)]


def all_figures(figures: PopulationFigures) -> list[Figure]:
    """Every figure that the current model gives, apart from those of groups."""
    was, now = figures.original, figures.current
    if now.mae is not None:
        return [_figure("mae", "Mean absolute error", was.mae, now.mae, _QUANTITY, "lower")]
    accuracy = _figure("accuracy", "Accuracy", was.accuracy, now.accuracy, _RATE, "higher")
    if now.approval_rate is None:
        return [accuracy]
    rates = [_figure("approval-rate", "Approval rate", was.approval_rate, now.approval_rate, _RATE)]
    if now.referral_rate is not None:
        rates += [
            _figure("referral-rate", "Referral rate", was.referral_rate, now.referral_rate, _RATE),
            _figure("decline-rate", "Decline rate", was.decline_rate, now.decline_rate, _RATE),
        ]
    profit = _figure("profit", "Profit", was.profit, now.profit, _MONEY, "higher")
    if was.profit is None and now.profit is None:
        profit = replace(profit, note="needs --gain and --loss")
    return [
        _figure("gini", "Gini", was.gini, now.gini, _RATIO, "higher"),
        *rates,
        _figure("bad-rate", "Bad rate of approved", was.bad_rate, now.bad_rate, _RATE, "lower"),
        profit,
        accuracy,
    ]


@dataclass(frozen=True)
class GroupFigures:
    """One group's approval rate and impact ratio."""

    name: str
    rows: int
    is_reference: bool
    approval_rate: Figure
    impact_ratio: Figure


def group_figures(figures: PopulationFigures) -> dict[str, list[GroupFigures]]:
    """The figures of each group, by the column that defines the groups."""
    return {
        results.column: [_group(figures.original, results.column, own) for own in results.groups]
        for results in figures.current.impacts
    }


def _group(original: Results, column: str, now: GroupResult) -> GroupFigures:
    # The original has no groups if it had no bad label.
    earlier = {(own.column, one.value): one for own in original.impacts for one in own.groups}
    was = earlier.get((column, now.value))
    rate, ratio = (was.approval_rate, was.impact_ratio) if was else (None, None)
    return GroupFigures(
        group_name(now.value),
        now.rows,
        now.is_reference,
        _figure("approval-rate", "Approval rate", rate, now.approval_rate, _RATE),
        _figure("impact-ratio", "Impact ratio", ratio, now.impact_ratio, _RATIO),
    )


def _lowest_impact_ratio(figures: PopulationFigures) -> Figure:
    """Each model's lowest ratio, whichever group has it. The note names the current one's."""
    (was, _), (now, group) = _lowest(figures.original), _lowest(figures.current)
    if now is None:
        note = "no groups to compare" if figures.current.impacts else "needs --group"
        return replace(_figure("impact-ratio", "Impact ratio", None, None, _RATIO), note=note)
    return replace(_figure("impact-ratio", "Lowest impact ratio", was, now, _RATIO), note=group)


def _lowest(results: Results) -> tuple[float | None, str]:
    """The lowest impact ratio in any column, and the name of its group."""
    ratios = (
        (group.impact_ratio.value, f"{own.column}: {group_name(group.value)}")
        for own in results.impacts
        if (group := own.lowest) and group.impact_ratio
    )
    return min(ratios, default=(None, ""))


def _figure(
    key: str,
    label: str,
    was: Estimate | float | None,
    now: Estimate | float | None,
    unit: _Unit,
    best: Literal["higher", "lower"] | None = None,
) -> Figure:
    interval = ""
    if isinstance(now, Estimate) and now.low is not None:
        interval = f"{unit.value(now.low)} to {unit.value(now.high)}"
    before, after = (own.value if isinstance(own, Estimate) else own for own in (was, now))
    texts = unit.value(before), unit.value(after)
    if texts[0] == texts[1]:
        return Figure(key, label, *texts, interval, "", "same", rose=False)
    if before is None or after is None:
        return Figure(key, label, *texts, interval, "", "moved", rose=False)
    verdict: Verdict = "moved"
    if best:
        verdict = "better" if (after > before) == (best == "higher") else "worse"
    return Figure(
        key, label, *texts, interval, unit.change(after - before), verdict, after > before
    )
