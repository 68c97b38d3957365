"""Draws the charts that only a scorecard has."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from loe_serve.evaluation.cards import CharacteristicEvaluation, PartCounts
from loe_serve.evaluation.scorecard import ScorecardEvaluation

_TRAINING, _DATA, _BADS, _POINTS = "#8c959f", "#1f77b4", "#d95f02", "#444c56"
# In inches. They match the table beside the chart, so that a bin is level with its line there.
_BIN_HEIGHT, _TOP_MARGIN, _BOTTOM_MARGIN = 0.432, 0.55, 0.25


def draw_distribution(scorecard: ScorecardEvaluation, figure: Figure) -> None:
    """Draw the scores of the goods and of the bads, and a line at each cut-off."""
    figure.set_size_inches(9, 3)
    axes, intervals = figure.add_subplot(), scorecard.distribution
    edges = [*(each.from_score - 0.5 for each in intervals), intervals[-1].to_score + 0.5]
    for label, colour, shares in (
        ("goods", _DATA, [each.share_of_goods for each in intervals]),
        ("bads", _BADS, [each.share_of_bads for each in intervals]),
    ):
        axes.stairs(shares, edges, fill=True, alpha=0.5, color=colour, label=label)
    if (score := scorecard.decline_up_to_score) is not None:
        axes.axvline(score + 0.5, color="black", ls=":", lw=1.2, label=f"decline up to {score}")
    if (score := scorecard.approve_from_score) is not None:
        axes.axvline(score - 0.5, color="black", ls="--", lw=1.2, label=f"approve from {score}")
    figure.legend(loc="outside right upper", frameon=False)
    axes.set(xlabel="score", ylabel="share of the goods, or of the bads")
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def draw_characteristic(characteristic: CharacteristicEvaluation, figure: Figure) -> None:
    """Draw three panels with a line for each bin: its share of the rows, bad rate and points."""
    bins = characteristic.bins
    height = _TOP_MARGIN + _BIN_HEIGHT * len(bins) + _BOTTOM_MARGIN
    figure.set_size_inches(3.9, height)
    # Fixed margins keep the bins level with the table, and are much quicker to draw.
    figure.set_layout_engine("none")
    margins = {"top": 1 - _TOP_MARGIN / height, "bottom": _BOTTOM_MARGIN / height}
    grid = figure.add_gridspec(1, 3, left=0.06, right=0.96, wspace=0.3, **margins)
    rows, bad_rates, points = (figure.add_subplot(grid[at]) for at in range(3))
    numbers = range(1, len(bins) + 1)
    _draw_side(rows, bad_rates, [each.training for each in bins], -0.16, _TRAINING)
    _draw_side(rows, bad_rates, [each.data for each in bins], 0.16, _DATA)
    points.barh(numbers, [each.points for each in bins], height=0.5, color=_POINTS)
    for axes, title in ((rows, "share of rows"), (bad_rates, "bad rate"), (points, "points")):
        axes.set(ylim=(len(bins) + 0.5, 0.5), yticks=numbers if axes is rows else [])
        axes.tick_params(labelsize="small")
        axes.set_title(title, fontsize="medium", y=1)
        axes.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10], integer=axes is points))
    for axes in (rows, bad_rates):
        axes.set_xlim(left=0)
        axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")


def _draw_side(
    rows: Axes, bad_rates: Axes, parts: Sequence[PartCounts], offset: float, colour: str
) -> None:
    """Draw the bins' counts in training or in the data, `offset` below the middle of each line."""
    y = np.arange(1, len(parts) + 1) + offset
    rows.barh(y, [part.share or 0 for part in parts], height=0.3, color=colour)
    for at, part in zip(y, parts, strict=True):
        if observed := part.observed:
            bad_rates.plot(np.array([observed.low, observed.high]), [at, at], color=colour, lw=1)
            bad_rates.plot(observed.value, at, "o", color=colour, ms=4, clip_on=False)
