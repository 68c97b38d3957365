"""The report's charts, drawn from its figures, as SVG in data URLs."""

import base64
import io
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from loe_serve.evaluation.measures import Figures

# No formula is read in users' text, the browser's fonts show any script, and the bytes repeat.
_STYLE: Any = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "loe-serve",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_MOST_BARS = 12
_LONGEST_NAME = 32


def pictures(figures: Figures) -> dict[str, str]:
    charts: dict[str, Callable[[Any, Figures], None]] = {"calibration": _calibration}
    if any(point["observed"] for point in figures.get("cut_offs", ())):
        charts["cut_offs"] = _cut_offs
    if league := figures.get("league"):
        charts |= {"importances": _importances} | ({"map": _map} if league["map"] else {})
    return {name: _drawn(chart, figures) for name, chart in charts.items()}


def _drawn(chart: Callable[[Any, Figures], None], figures: Figures) -> str:
    svg = io.BytesIO()
    with rc_context(_STYLE):
        figure = Figure(figsize=(4.8, 3.3), layout="constrained")
        chart(figure.add_subplot(), figures)
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _with_intervals(axes: Any, x: list[float], estimates: list[Figures], line: str) -> None:
    value, low, high = (
        np.array([e[k] for e in estimates], float) for k in ("value", "low", "high")
    )
    axes.errorbar(x, value, np.abs([value - low, high - value]), fmt=f"o{line}", ms=4, lw=1)


def _as_percent(axes: Any) -> None:
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))


def _calibration(axes: Any, figures: Figures) -> None:
    points = figures["calibration"]
    predicted = [point["predicted"] for point in points]
    axes.axline((predicted[0], predicted[0]), slope=1, color="grey", ls=":")
    _with_intervals(axes, predicted, [point["observed"] for point in points], "")
    axes.set(xlabel="predicted", ylabel="observed")
    if figures["model"]["classes"]:
        _as_percent(axes)


def _cut_offs(axes: Any, figures: Figures) -> None:
    points = [point for point in figures["cut_offs"] if point["observed"]]
    _with_intervals(
        axes, [p["share"]["value"] for p in points], [p["observed"] for p in points], "-"
    )
    axes.set(xlabel="approval rate", ylabel="bad rate of the approved")
    _as_percent(axes)


def _importances(axes: Any, figures: Figures) -> None:
    shares = sorted(figures["league"]["importances"].items(), key=lambda item: item[1])[
        -_MOST_BARS:
    ]
    names = ["".join(filter(str.isprintable, name))[:_LONGEST_NAME] for name, _ in shares]
    axes.barh(range(len(shares)), [share for _, share in shares], tick_label=names)
    axes.set(xlabel="share of importance")


def _map(axes: Any, figures: Figures) -> None:
    x, y, experts = np.array(figures["league"]["map"]).T
    for expert in np.unique(experts):
        own = experts == expert
        axes.scatter(x[own], y[own], s=7, alpha=0.6, label=f"expert {expert:.0f}")
    axes.legend()
    axes.set(xlabel="first principal axis", ylabel="second principal axis")
