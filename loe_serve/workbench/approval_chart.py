"""Lays out the approval curve, and lists the stops of the two cut-offs that move along it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypedDict

from loe_serve.evaluation.approval_curve import ApprovalCurve, CurveStop
from loe_serve.evaluation.strategy import StrategyPoint
from loe_serve.model.model import Model
from loe_serve.workbench.cut_off_fields import cut_off_texts
from loe_serve.workbench.formats import count, percent

_LEFT, _RIGHT = 70, 718
_TOP, _BOTTOM, _GAP, _PROFIT_HEIGHT = 62, 272, 26, 70
_FEW_APPROVED = 0.05
"""Below this approval rate a bad rate rests on too few rows to set the height of the plot."""


class Stop(TypedDict):
    """One place of a handle, as `static/policy.js` reads it. Each pair starts with approval."""

    x: tuple[float, float]
    fields: tuple[str, str]
    figures: dict[str, str]


@dataclass(frozen=True)
class Handle:
    """The stops of one cut-off from left to right, and the position of the one that it is at."""

    stops: list[Stop]
    start: int


@dataclass(frozen=True)
class Plot:
    """One figure against the approval rate, in the chart's coordinates."""

    title: str
    top: float
    ticks: list[tuple[float, str]]
    line: list[tuple[float, float]]
    band: list[tuple[float, float]]
    peak: tuple[float, float] | None = None


@dataclass(frozen=True)
class ApprovalChart:
    """All that templates/policy.html needs to draw the curve."""

    plots: list[Plot]
    handles: list[Handle]
    """The approval cut-off's and, if the model has cut-offs, the decline cut-off's."""
    shown: Stop
    """The model's own cut-offs or, if it has none, a pair to start from."""
    left: float = _LEFT
    right: float = _RIGHT
    top: float = _TOP
    bottom: float = _BOTTOM


def approval_chart(model: Model, curve: ApprovalCurve) -> ApprovalChart | None:
    """Lay out a curve. There is none if no cut-off approves anyone more than another."""
    if not (stops := curve.approval_stops()):
        return None
    points, best = [stop.point for stop in stops], curve.strategy.most_profitable
    if points[0].approved.profit is None:
        plots = [_bad_rate_plot(points, _BOTTOM)]
    else:
        plots = [
            _bad_rate_plot(points, _BOTTOM - _PROFIT_HEIGHT - _GAP),
            _profit_plot(points, best),
        ]
    current = curve.current
    shown = _stop(model, current or min(stops, key=lambda s: abs(s.point.approval_rate - 0.5)))
    lists = (stops, curve.decline_stops()) if current else (stops,)
    handles = [
        _handle([_stop(model, stop) for stop in own], shown, which)
        for which, own in enumerate(lists)
    ]
    return ApprovalChart(plots, handles, shown)


def _handle(stops: list[Stop], shown: Stop, which: int) -> Handle:
    before = [stop for stop in stops if stop["x"][which] < shown["x"][which]]
    after = [stop for stop in stops if stop["x"][which] > shown["x"][which]]
    return Handle([*before, shown, *after], len(before))


def _stop(model: Model, stop: CurveStop) -> Stop:
    point, bad_rate = stop.point, stop.point.approved.bad_rate
    figures = {
        "Approved": percent(point.approval_rate),
        "Referred": percent(point.referral_rate),
        "Declined": percent(point.decline_rate),
        "Bad rate": percent(bad_rate.value if bad_rate else None),
    }
    if point.approved.profit is not None:
        figures["Profit"] = count(point.approved.profit)
    return Stop(
        x=(_x(point.approval_rate), _x(stop.decline_place)),
        fields=cut_off_texts(model, point.cut_offs),
        figures=figures,
    )


def _bad_rate_plot(points: Sequence[StrategyPoint], bottom: float) -> Plot:
    rates = [(p.approval_rate, rate) for p in points if (rate := p.approved.bad_rate)]
    firm = [rate for share, rate in rates if share >= _FEW_APPROVED] or [r for _, r in rates]
    ticks = _round_ticks(0, min(1.1 * max((rate.value for rate in firm), default=0), 1) or 0.01, 5)
    y = _vertical_scale(ticks, _TOP, bottom)
    lows = [(_x(share), y(rate.low or 0)) for share, rate in rates]
    highs = [(_x(share), y(rate.high or 0)) for share, rate in rates]
    return Plot(
        "Bad rate of the approved, with its 95% interval",
        _TOP,
        [(y(tick), f"{100 * tick:g}%") for tick in ticks],
        [(_x(share), y(rate.value)) for share, rate in rates],
        lows + highs[::-1],
    )


def _profit_plot(points: Sequence[StrategyPoint], best: StrategyPoint | None) -> Plot:
    drawn = sorted([*points, best] if best else points, key=lambda point: point.approval_rate)
    profits = [point.approved.profit or 0 for point in drawn]
    ticks, top = _round_ticks(min(0, *profits), max(0, *profits), 3), _BOTTOM - _PROFIT_HEIGHT
    y = _vertical_scale(ticks, top, _BOTTOM)
    line = [(_x(p.approval_rate), y(profit)) for p, profit in zip(drawn, profits, strict=True)]
    peak = line[drawn.index(best)] if best else None
    return Plot("Profit", top, [(y(tick), _short_amount(tick)) for tick in ticks], line, [], peak)


def _x(approval_rate: float) -> float:
    return round(_LEFT + approval_rate * (_RIGHT - _LEFT), 4)


def _vertical_scale(ticks: list[float], top: float, bottom: float) -> Callable[[float], float]:
    """Map the first tick to the bottom and the last to the top. Higher values stay at the top."""
    low, high = ticks[0], ticks[-1]
    return lambda value: round(bottom - (min(value, high) - low) / (high - low) * (bottom - top), 1)


def _round_ticks(low: float, high: float, steps: int) -> list[float]:
    """Round numbers that span a range in about this many steps."""
    high = high if high > low else low + 1
    unit = 10.0 ** math.floor(math.log10((high - low) / steps))
    step = next(unit * own for own in (1, 2, 2.5, 5, 10, 20) if unit * own * steps >= high - low)
    return [step * own for own in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _short_amount(amount: float) -> str:
    units = ((1e9, "bn"), (1e6, "m"), (1e3, "k"))
    size, suffix = next((own for own in units if abs(amount) >= own[0]), (1, ""))
    return f"{amount / size:g}{suffix}".replace("-", "\N{MINUS SIGN}")
