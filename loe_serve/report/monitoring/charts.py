"""Draws one model's trends. Every chart has the periods along its x axis."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from loe_serve.model.values import Floats
from loe_serve.monitoring.limits import MonitoringLimits
from loe_serve.monitoring.performance import OutcomeChecks
from loe_serve.monitoring.report import MonitoredModel
from loe_serve.report.monitoring.wording import measure
from loe_serve.report.svg import chart_label, data_url

_MOST_INDEXES_DRAWN = 5
_MOST_TICKS = 5

_Series = Sequence[float | None]


def draw_trends(model: MonitoredModel, limits: MonitoringLimits) -> dict[str, str]:
    """The data URL of each chart that has something to show, by its title."""
    trends, checks = model.trends, model.performance
    drawings: dict[str, Callable[[Axes, Floats], None]] = {}
    if checks and any(period.outcomes for period in checks.periods):
        drawings[f"Observed {measure(checks.bad_label)}"] = partial(_outcomes, checks)
    if indexes := _highest_indexes(model):
        drawings["Highest stability indexes (PSI)"] = partial(_stability, indexes, limits.max_psi)
    if rates := _rates(model):
        drawings["Shares of the decisions"] = partial(_shares, rates)
    if any(trend.mean_pd is not None for trend in trends):
        pds = {"mean PD": [trend.mean_pd for trend in trends]}
        drawings["Mean PD of the applicants"] = partial(_shares, pds)
    if trends[0].mean_score is not None:
        drawings["Mean score"] = partial(_scores, model)
    drawings["Decisions"] = partial(_volume, model)
    return {title: data_url(partial(_over_time, model, draw)) for title, draw in drawings.items()}


def _over_time(model: MonitoredModel, draw: Callable[[Axes, Floats], None], axes: Axes) -> None:
    """Place the periods by date, so that a time without decisions shows as a gap."""
    days = np.array([date.fromisoformat(one.first_day).toordinal() for one in model.trends], float)
    draw(axes, days)
    ticks: list[int] = []
    for at, day in enumerate(days):
        if not ticks or day - days[ticks[-1]] >= np.ptp(days) / (_MOST_TICKS - 0.5):
            ticks.append(at)
    axes.set_xticks(days[ticks], [model.trends[at].period for at in ticks])
    axes.set_xlim(days[0] - _spacing(days), days[-1] + _spacing(days))
    axes.grid(axis="y", alpha=0.3)


def _spacing(days: Floats) -> float:
    return float(np.diff(days).min()) if len(days) > 1 else 1.0


def _highest_indexes(model: MonitoredModel) -> list[tuple[str, _Series]]:
    """The name and the PSIs of each of the indexes that rose highest in any period."""
    indexes = [
        (check.name, [trend.stability[at].psi for trend in model.trends])
        for at, check in enumerate(model.stability)
    ]
    measured = [index for index in indexes if any(psi is not None for psi in index[1])]
    measured.sort(key=lambda index: -max(psi or 0 for psi in index[1]))
    return list(measured[:_MOST_INDEXES_DRAWN])


def _rates(model: MonitoredModel) -> dict[str, _Series]:
    rates: dict[str, _Series] = {
        "approved": [trend.approval_rate for trend in model.trends],
        "referred": [trend.referral_rate for trend in model.trends],
        "declined": [trend.decline_rate for trend in model.trends],
        "fallback": [one.fallback.rate if one.fallback else None for one in model.periods[:-1]],
    }
    return {name: series for name, series in rates.items() if series[0] is not None}


def _outcomes(checks: OutcomeChecks, axes: Axes, days: Floats) -> None:
    observed = np.array([period.observed for period in checks.periods], float)
    low, high = np.array([period.interval or (None, None) for period in checks.periods], float).T
    errors = np.abs([observed - low, high - observed])
    axes.errorbar(days, observed, errors, fmt="o", ms=4, lw=1, label="observed, 95% interval")
    expected = np.array([period.expected for period in checks.periods], float)
    if not np.isnan(expected).all():
        axes.plot(days, expected, "_:", color="black", label="expected")
    if checks.bad_label is not None:
        _percent_from_zero(axes)
    _legend(axes)


def _stability(
    indexes: Sequence[tuple[str, _Series]], limit: float, axes: Axes, days: Floats
) -> None:
    for name, series in indexes:
        # The space keeps matplotlib from hiding a name that starts with an underscore.
        _line(axes, days, series, f" {chart_label(name)}")
    axes.axhline(limit, color="black", ls=":", label=" limit")
    axes.set_ylim(bottom=0)
    _legend(axes)


def _shares(shares: Mapping[str, _Series], axes: Axes, days: Floats) -> None:
    for name, series in shares.items():
        _line(axes, days, series, name)
    _percent_from_zero(axes)
    _legend(axes)


def _scores(model: MonitoredModel, axes: Axes, days: Floats) -> None:
    _line(axes, days, [trend.mean_score for trend in model.trends], "live")
    if model.score_shift:
        axes.axhline(model.score_shift.training_mean, color="black", ls=":", label="training")
    _legend(axes)


def _volume(model: MonitoredModel, axes: Axes, days: Floats) -> None:
    axes.bar(days, [trend.decisions for trend in model.trends], width=0.8 * _spacing(days))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))


def _line(axes: Axes, days: Floats, series: _Series, label: str) -> None:
    axes.plot(days, np.array(series, float), "o-", ms=3, lw=1.2, label=label)


def _percent_from_zero(axes: Axes) -> None:
    axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def _legend(axes: Axes) -> None:
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.1), ncols=2, frameon=False)
