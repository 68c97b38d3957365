"""The headings and tables that compare shadows and challengers with their champions."""

from collections.abc import Iterator
from typing import NamedTuple

from loe_serve.monitoring.report import MonitoringReport
from loe_serve.monitoring.shadows import PairedMeasure, ShadowComparison
from loe_serve.monitoring.splits import SplitComparison
from loe_serve.report.monitoring.wording import TextTable, measure

# Each measure's title, and the format of its figures.
_MEASURES = {
    "approval_rate": ("Approval rate", ".1%"),
    "mean_pd": ("Mean PD", ".1%"),
    "mean_value": ("Mean prediction", ".4g"),
    "accuracy": ("Accuracy", ".1%"),
    "mean_absolute_error": ("Mean absolute error", ".4g"),
    "gini": ("Gini", ".3f"),
}


class TrialSection(NamedTuple):
    """One comparison as plain text, not yet escaped."""

    heading: str
    lines: list[str]
    tables: list[TextTable]


def trial_sections(report: MonitoringReport) -> Iterator[TrialSection]:
    """A section for each shadow, and then for each challenger."""
    yield from map(_shadow_section, report.shadows)
    yield from map(_split_section, report.splits)


def _shadow_section(one: ShadowComparison) -> TrialSection:
    heading = f"Shadow {one.shadow} {one.shadow_digest[:12]}"
    heading += f" of {one.champion} {one.champion_digest[:12]}"
    line = f"{one.compared:,} compared, {one.failed:,} failed"
    if one.agreement is not None:
        line += f"; the same answer for {one.agreement:.1%}"
    figures = TextTable(
        ["Measure", "Decisions", "Champion", "Shadow", "Difference", "95% interval"],
        [_measure_row(own) for own in one.measures],
    )
    swaps = TextTable(
        ["Champion", "Shadow", "Decisions", "Outcomes", "Bad rate"],
        [
            [
                own.champion,
                own.shadow,
                f"{own.decisions:,}",
                f"{own.outcomes:,}",
                _text(own.bad_rate),
            ]
            for own in one.swap_sets
        ],
    )
    return TrialSection(heading, [line], [table for table in (figures, swaps) if table.rows])


def _measure_row(one: PairedMeasure) -> list[str]:
    title, form = _MEASURES[one.name]
    interval = " to ".join(f"{end:+z{form}}" for end in one.difference_interval or ())
    figures = f"{one.champion:{form}}", f"{one.shadow:{form}}"
    return [
        title,
        f"{one.decisions:,}",
        *figures,
        f"{one.shadow - one.champion:+z{form}}",
        interval,
    ]


def _split_section(split: SplitComparison) -> TrialSection:
    headings = ["Arm", "Decisions", "Approved", "Referred", "Declined", "Mean PD"]
    rows = []
    for arm in split.arms:
        rates = arm.approval_rate, arm.referral_rate, arm.decline_rate, arm.mean_pd
        rows.append([arm.arm, f"{arm.decisions:,}", *map(_text, rates)])
    if any(arm.outcomes for arm in split.arms):
        headings += ["Outcomes", measure(split.bad_label).capitalize()]
        form = ".4g" if split.bad_label is None else ".1%"
        for row, arm in zip(rows, split.arms, strict=True):
            row += [f"{arm.outcomes:,}", _text(arm.observed, form)]
    lines = [
        f"{title}, challenger less champion: {gap.difference:+z.1%} "
        f"(95% interval {gap.interval[0]:+z.1%} to {gap.interval[1]:+z.1%})"
        for title, gap in (("Approval rate", split.approval_gap), ("Bad rate", split.bad_rate_gap))
        if gap
    ]
    heading = f"Challenger {split.challenger} of {split.champion}"
    return TrialSection(heading, lines, [TextTable(headings, rows)])


def _text(figure: float | None, form: str = ".1%") -> str:
    return "-" if figure is None else format(figure, form)
