"""Draws the report's charts as SVG images, each embedded in a data URL."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from loe_serve.evaluation.cut_offs import CutOff
from loe_serve.evaluation.estimates import Estimate
from loe_serve.evaluation.evaluation import Evaluation
from loe_serve.evaluation.league import MapPoint
from loe_serve.evaluation.scorecard import ScorecardEvaluation
from loe_serve.report.period_charts import draw_periods
from loe_serve.report.scorecard_charts import draw_characteristic, draw_distribution
from loe_serve.report.sections import KindSections
from loe_serve.report.svg import chart_label, data_url, figure_url

_MAX_BARS = 12

_Points = Sequence[tuple[float, Estimate]]


def draw_charts(evaluation: Evaluation, sections: KindSections) -> dict[str, str]:
    """The data URL of each chart that has something to show, by the name that the page uses."""
    charts = {"calibration": data_url(lambda axes: _calibration(axes, evaluation))}
    if evaluation.periods and evaluation.validation.overall.observed:
        is_rate = evaluation.bad_class is not None
        charts["periods"] = figure_url(partial(draw_periods, evaluation.periods.periods, is_rate))
    if sections.rule_set:
        charts |= _cut_off_chart(sections.rule_set.cut_offs)
    if sections.scorecard:
        charts |= _scorecard_charts(sections.scorecard)
    if league := sections.league:
        charts["importances"] = data_url(lambda axes: _importances(axes, league.importances))
        if league.map:
            charts["map"] = data_url(lambda axes: _territory_map(axes, league.map))
    return charts


def _cut_off_chart(cut_offs: Iterable[CutOff]) -> dict[str, str]:
    """The cut-off curve, or nothing if no cut-off approves anyone."""
    approved = [cut_off.approved for cut_off in cut_offs]
    points = [(each.share.value, each.observed) for each in approved if each.observed]
    return {"cut_offs": data_url(lambda axes: _cut_offs(axes, points))} if points else {}


def _scorecard_charts(scorecard: ScorecardEvaluation) -> dict[str, str]:
    charts = _cut_off_chart(scorecard.cut_offs.values())
    charts["distribution"] = figure_url(partial(draw_distribution, scorecard))
    for card in scorecard.cards:
        for own in card.characteristics:
            charts[f"{card.card.id} {own.feature}"] = figure_url(partial(draw_characteristic, own))
    return charts


def _calibration(axes: Axes, evaluation: Evaluation) -> None:
    points = [(point.predicted, point.observed) for point in evaluation.calibration]
    lowest = evaluation.calibration[0].predicted
    axes.axline((lowest, lowest), slope=1, color="grey", ls=":")
    _plot_with_intervals(axes, points, style="o")
    axes.set(xlabel="predicted", ylabel="observed")
    if evaluation.model.target.classes:
        _label_in_percent(axes)


def _cut_offs(axes: Axes, points: _Points) -> None:
    _plot_with_intervals(axes, points, style="o-")
    axes.set(xlabel="approval rate", ylabel="bad rate of the approved")
    _label_in_percent(axes)


def _importances(axes: Axes, importances: Mapping[str, float]) -> None:
    largest = sorted(importances, key=lambda name: importances[name])[-_MAX_BARS:]
    labels = [chart_label(name) for name in largest]
    axes.barh(range(len(largest)), [importances[name] for name in largest], tick_label=labels)
    axes.set(xlabel="share of importance")


def _territory_map(axes: Axes, points: Sequence[MapPoint]) -> None:
    x, y, experts = np.array(points).T
    for expert in np.unique(experts):
        rows = experts == expert
        axes.scatter(x[rows], y[rows], s=7, alpha=0.6, label=f"expert {expert:.0f}")
    axes.legend()
    axes.set(xlabel="first principal axis", ylabel="second principal axis")


def _plot_with_intervals(axes: Axes, points: _Points, style: str) -> None:
    """Plot estimates against x, with an error bar for each one that has an interval."""
    x, y, low, high = np.array([(x, e.value, e.low, e.high) for x, e in points], dtype=float).T
    axes.errorbar(x, y, np.abs([y - low, high - y]), fmt=style, ms=4, lw=1)


def _label_in_percent(axes: Axes) -> None:
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
