"""Lays out a feature's histogram with a threshold that can be moved along it.

`templates/threshold.html` draws the result, and `static/threshold.js` moves the threshold. The
figures for every place where it can stop are counted here, so the script computes none.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

from loe_serve.evaluation.histogram import Histogram, Slice, multiples, round_step
from loe_serve.evaluation.scored import bad_class_of
from loe_serve.lending.review.thresholds import printed_threshold
from loe_serve.model.sample import Sample
from loe_serve.model.target import Target
from loe_serve.model.values import Flags, number_text

_MOST_BARS, _MOST_STOPS, _MOST_TICKS = 40, 200, 6
_FEWEST_ROWS_FOR_A_DOT = 10


class Bar(NamedTuple):
    """One bar. Its position, width and heights are percentages of the plot."""

    x: float
    width: float
    height: float
    dot: float | None
    """The height of the dot for the bar's outcome, if it has enough rows to show one."""
    text: str


class Stop(NamedTuple):
    """A value that the threshold can take, with the rows on each side of it in words."""

    value: str
    x: float
    below: str
    above: str


@dataclass(frozen=True)
class ThresholdControl:
    """All that the `threshold` macro draws."""

    feature: str
    printed: float
    """The threshold as people see it, which is what `MoveThreshold` takes as `old`."""
    bars: list[Bar]
    ticks: list[tuple[float, str]]
    others: list[float]
    """The positions of the feature's other thresholds."""
    stops: list[Stop]
    current: int
    """The position in `stops` of the threshold as it stands."""
    tallest: int
    outcome: str
    """What the dots measure, with the ends of their scale. It is empty if there are no dots."""
    rows_without_number: int


def threshold_control(
    sample: Sample,
    feature: str,
    threshold: float,
    among: Flags | None = None,
    others: Sequence[float] = (),
) -> ThresholdControl:
    """Lay out the control for a stored threshold, counting only the rows in `among`."""
    histogram, target = Histogram(sample, feature, among), sample.target
    printed = printed_threshold(threshold)
    low, high = histogram.span([printed])

    def step(most: int) -> Decimal:
        return round_step(max((high - low) / most, 1 if histogram.is_whole else 0))

    edges = multiples(step(_MOST_BARS), low, high)
    has_bar_per_value = histogram.is_whole and step(_MOST_BARS) == 1

    def position(value: float) -> float:
        inside = min(max(value, edges[0]), edges[-1])
        return round(100 * ((inside - edges[0]) / (edges[-1] - edges[0])), 3)

    def cut_position(stored: float) -> float:
        # Among whole numbers, "at most 2.5" is "at most 2", so its line runs between two bars.
        return position(math.floor(stored) if has_bar_per_value else stored)

    def stop(value: float) -> Stop:
        is_exclusive, text = printed != threshold, number_text(value)
        cut = math.nextafter(value, -math.inf) if is_exclusive else value
        sides = ("Below {}", "{} or more") if is_exclusive else ("Up to {}", "Above {}")
        parts = histogram.between(high=cut), histogram.between(low=cut)
        below, above = (
            f"{side.format(_grouped(value))}: {_slice_text(part, target)}"
            for side, part in zip(sides, parts, strict=True)
        )
        return Stop(text, cut_position(cut), below, above)

    grid = multiples(step(_MOST_STOPS), edges[0], edges[-1])
    values = sorted({printed, *(value for value in grid if edges[0] < value <= edges[-1])})
    slices = [histogram.between(*ends) for ends in pairwise((-math.inf, *edges[1:-1], math.inf))]
    dots, outcome = _dots(slices, target)
    return ThresholdControl(
        feature,
        printed,
        _bars(edges, slices, dots, position, target),
        [
            (position(value - 0.5 if has_bar_per_value else value), _grouped(value))
            for value in multiples(step(_MOST_TICKS), edges[0], edges[-1])
            if edges[0] < value <= edges[-1]
        ],
        [cut_position(own) for own in others if own != threshold and edges[0] < own < edges[-1]],
        [stop(value) for value in values],
        values.index(printed),
        max(part.rows for part in slices),
        outcome,
        histogram.rows_without_number,
    )


def outcome_name(target: Target) -> str:
    """What is observed of some rows: the bad rate, the share of the rarer class, or the mean."""
    if not target.classes:
        return f"mean {target.names[0]}"
    if target.bad_class is None and (rarer := bad_class_of(target)) is not None:
        return f"share of {target.classes[rarer]}"
    return "bad rate"


def outcome_text(value: float, target: Target) -> str:
    """A rate as a percentage, or a regression's mean to four significant digits."""
    return f"{value:.1%}" if target.classes else _grouped(float(f"{value:.4g}"))


def _bars(
    edges: Sequence[float],
    slices: Sequence[Slice],
    dots: Sequence[float | None],
    position: Callable[[float], float],
    target: Target,
) -> list[Bar]:
    """The bars between the edges. The first and the last also hold the rows beyond the plot."""
    inner = [_grouped(edge) for edge in edges[1:-1]]
    names = ["Any number"]
    if inner:
        between = (f"Above {low}, up to {high}" for low, high in pairwise(inner))
        names = [f"Up to {inner[0]}", *between, f"Above {inner[-1]}"]
    tallest = max(1, *(part.rows for part in slices))
    return [
        Bar(
            position(low),
            position(high) - position(low),
            100 * part.rows / tallest,
            dot,
            f"{name}: {_slice_text(part, target)}",
        )
        for (low, high), part, dot, name in zip(pairwise(edges), slices, dots, names, strict=True)
    ]


def _dots(slices: Sequence[Slice], target: Target) -> tuple[list[float | None], str]:
    """The height of each bar's dot, and what the dots measure. A rate's scale starts at 0."""
    outcomes = [own.observed if own.rows >= _FEWEST_ROWS_FOR_A_DOT else None for own in slices]
    if not (shown := [value for value in outcomes if value is not None]):
        return outcomes, ""
    low, high = 0.0 if target.classes else min(shown), max(shown)
    heights = [None if own is None else 100 * (own - low) / (high - low or 1) for own in outcomes]
    ends = f"{outcome_text(low, target)} to {outcome_text(high, target)}"
    return heights, f"{outcome_name(target)}, {ends}"


def _slice_text(part: Slice, target: Target) -> str:
    rows = f"{part.rows:,} row{'' if part.rows == 1 else 's'}"
    if part.observed is None:
        return rows
    return f"{rows}, {outcome_name(target)} {outcome_text(part.observed, target)}"


def _grouped(value: float) -> str:
    return f"{value:,.10g}"
