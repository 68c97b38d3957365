"""Draws the results of each period."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from loe_serve.evaluation.estimates import Estimate
from loe_serve.evaluation.parts import Period
from loe_serve.evaluation.periods import NO_DATE

_MOST_LABELS = 9


def draw_periods(periods: Sequence[Period], is_rate: bool, figure: Figure) -> None:
    """Draw the observed and the predicted outcome by period and, for a bad rate, the Gini."""
    figure.set_size_inches(9, 2.8)
    periods = [period for period in periods if period.part.name != NO_DATE]
    parts = [period.part for period in periods]
    outcomes = figure.add_subplot(1, 2 if is_rate else 1, 1)
    _draw_series(outcomes, periods, [part.observed for part in parts], "observed")
    predicted = np.array([part.predicted for part in parts], dtype=float)
    outcomes.plot(predicted, "_", ms=12, c="#d95f02", label="predicted")
    outcomes.set(ylabel="bad rate" if is_rate else "mean")
    figure.legend(loc="outside upper left", frameon=False, ncols=3)
    if is_rate:
        outcomes.yaxis.set_major_formatter(PercentFormatter(1))
        ranking = figure.add_subplot(1, 2, 2)
        _draw_series(ranking, periods, [part.discrimination.gini for part in parts], "")
        ranking.set(ylabel="Gini")


def _draw_series(
    axes: Axes, periods: Sequence[Period], estimates: Sequence[Estimate | None], label: str
) -> None:
    """Plot an estimate for each period that has one, on grey where the rows are training rows."""
    figures = [(e.value, e.low, e.high) if e else (None,) * 3 for e in estimates]
    y, low, high = np.array(figures, dtype=float).T
    axes.errorbar(range(len(y)), y, np.abs([y - low, high - y]), fmt="o-", ms=4, lw=1, label=label)
    for count, at in enumerate(np.flatnonzero([period.is_training for period in periods])):
        name = "" if count else "training rows"
        axes.axvspan(at - 0.5, at + 0.5, color="#eaeef2", lw=0, zorder=0, label=name)
    shown = range(0, len(periods), math.ceil(len(periods) / _MOST_LABELS))
    axes.set_xticks(shown, [periods[at].part.name for at in shown], rotation=30, ha="right")
