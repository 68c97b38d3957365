"""Turns a drawing into an SVG image that a page can embed as a data URL."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_STYLE: Any = {
    "text.parse_math": False,  # dollar signs in users' text must not start a formula
    "svg.fonttype": "none",  # the browser draws the text, so that any alphabet shows
    "svg.hashsalt": "loe-serve",  # the same figures give the same bytes
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_MAX_NAME_LENGTH = 32


def data_url(draw: Callable[[Axes], None]) -> str:
    """Let `draw` fill the only axes of a new figure, and return the figure as an SVG data URL."""
    return figure_url(lambda figure: draw(figure.add_subplot()))


def figure_url(draw: Callable[[Figure], None]) -> str:
    """Let `draw` fill a new figure, and return the figure as an SVG data URL."""
    svg = io.BytesIO()
    with rc_context(_STYLE), warnings.catch_warnings():
        # A glyph that matplotlib's font lacks does no harm, because the browser draws the text.
        warnings.filterwarnings("ignore", "Glyph")
        figure = Figure(figsize=(4.8, 3.3), layout="constrained")
        draw(figure)
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def chart_label(name: str) -> str:
    """A user's name for something, cut short and without the characters that SVG forbids."""
    return "".join(filter(str.isprintable, name))[:_MAX_NAME_LENGTH]
