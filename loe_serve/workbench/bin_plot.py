"""Lays out the plot of one characteristic, which `templates/bin_plot.html` draws.

Each bin is a column. Its points are a bar in the upper half. Its rows are a bar in the lower half,
behind a dot for its bad rate and a line for that rate's interval.
"""

from dataclasses import dataclass
from typing import NamedTuple

from loe_serve.evaluation.cards import BinEvaluation, CharacteristicEvaluation
from loe_serve.lending.review.scorecard.chosen_bins import ChosenCharacteristic
from loe_serve.lending.review.thresholds import printed_threshold
from loe_serve.model.values import number_text
from loe_serve.workbench.formats import count, percent

WIDTH, HEIGHT = 232, 112
_LEFT = 32
_POINTS_TOP, _POINTS_BOTTOM = 12, 44
_RATES_TOP, _RATES_BOTTOM = 54, 97
_CHARACTER_WIDTH = 5.4
_RATE_SCALES = (0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0)


class Span(NamedTuple):
    """A stretch of the plot's height. As in SVG, `y` is measured down from the top."""

    y: float
    height: float


class BinColumn(NamedTuple):
    """The marks of one bin."""

    centre: float
    points: Span
    points_text: str
    """It is empty where the column is too narrow for it."""
    rows: Span
    rate_y: float | None
    interval: Span | None
    """This and `rate_y` are None if the bin has no rows."""
    title: str


@dataclass(frozen=True)
class BinPlot:
    """All that the `bin_plot` macro draws."""

    columns: list[BinColumn]
    bar_width: float
    labels: list[tuple[float, str]]
    """The text under the columns: thresholds between the ranges, and the other bins' values."""
    zero_y: float
    """The height of 0 points."""
    top_rate: float
    """The bad rate at the top of the lower half."""
    width: int = WIDTH
    height: int = HEIGHT
    left: int = _LEFT
    rates_top: int = _RATES_TOP
    rates_bottom: int = _RATES_BOTTOM


def bin_plot(
    chosen: ChosenCharacteristic, counted: CharacteristicEvaluation, points_span: tuple[int, int]
) -> BinPlot:
    """Lay out a characteristic. Plots with the same `points_span` share a scale of points."""
    lines, (fewest, most) = counted.bins, points_span
    step = (WIDTH - _LEFT) / len(lines)
    rates = [line.data.observed for line in lines]
    # The scale follows the rates and not their intervals, which are very wide in a small bin.
    highest_rate = max((rate.value for rate in rates if rate), default=0.0)
    top_rate = next(top for top in _RATE_SCALES if top >= min(1.1 * highest_rate, 1))
    most_rows = max(1, *(line.data.rows for line in lines))

    def points_y(points: int) -> float:
        return _y((points - fewest) / (most - fewest or 1), _POINTS_TOP, _POINTS_BOTTOM)

    def lower_y(share: float) -> float:
        return _y(min(share, 1), _RATES_TOP, _RATES_BOTTOM)

    def column(position: int, line: BinEvaluation) -> BinColumn:
        rate, rate_y, interval = line.data.observed, None, None
        if rate and rate.low is not None and rate.high is not None:
            rate_y = lower_y(rate.value / top_rate)
            interval = _between(lower_y(rate.low / top_rate), lower_y(rate.high / top_rate))
        return BinColumn(
            round(_LEFT + step * (position + 0.5), 1),
            _between(points_y(0), points_y(line.points)),
            _if_it_fits(count(line.points), step),
            _between(lower_y(0), lower_y(line.data.rows / most_rows)),
            rate_y,
            interval,
            f"{line.text}: {line.points} points, {count(line.data.rows)} rows, "
            f"bad rate {percent(rate.value if rate else None)}",
        )

    columns = [column(position, line) for position, line in enumerate(lines)]
    labels = _labels(chosen, len(lines), step)
    return BinPlot(columns, round(min(0.72 * step, 34), 2), labels, points_y(0), top_rate)


def _labels(chosen: ChosenCharacteristic, lines: int, step: float) -> list[tuple[float, str]]:
    """The labels from left to right, less those that would run into the one before."""
    bins = chosen.characteristic.bins
    wanted = [
        (_LEFT + step * boundary.above, _short(printed_threshold(boundary.threshold)))
        for boundary in chosen.boundaries
        if boundary.above == boundary.below + 1
    ]
    for position in range(lines):
        clause = bins[position].clause if position < len(bins) else None
        if clause is None:
            text = "other"
        elif clause.range:
            continue
        else:
            names = [own if isinstance(own, str) else number_text(own) for own in clause.values]
            text = ", ".join([*names, *["missing"] * clause.missing])
        wanted.append((_LEFT + step * (position + 0.5), _cut_to(text, step)))
    labels, free_from = [], 0.0
    for x, text in sorted(wanted):
        half = len(text) * _CHARACTER_WIDTH / 2
        if text and x - half >= free_from:
            labels.append((round(x, 1), text))
            free_from = x + half
    return labels


def _short(threshold: float) -> str:
    """A threshold to three significant digits, with thousands and millions as k and M."""
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if 1000 * size > abs(threshold) >= size:
            return f"{threshold / size:.3g}{suffix}"
    return f"{threshold:.3g}"


def _cut_to(text: str, width: float) -> str:
    room = int(width / _CHARACTER_WIDTH)
    if len(text) <= room:
        return text
    return text[: room - 1] + "\N{HORIZONTAL ELLIPSIS}" if room > 2 else ""


def _if_it_fits(text: str, width: float) -> str:
    return text if len(text) * _CHARACTER_WIDTH <= width else ""


def _y(share: float, top: float, bottom: float) -> float:
    return round(bottom - share * (bottom - top), 1)


def _between(one: float, other: float) -> Span:
    return Span(min(one, other), round(abs(one - other), 1))
