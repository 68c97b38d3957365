"""Lays out the map of a league's territories, for the League page's SVG."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from loe_serve.evaluation.league import MapPoint
from loe_serve.model.values import Floats

_WIDTH, _HEIGHT = 360, 210
_MARGIN = 12
# A few far rows would squeeze all the others together, so they are drawn on the edge.
_PERCENTILES = (0.5, 99.5)


@dataclass(frozen=True)
class TerritoryChart:
    """Two SVG paths. Each row is a line of no length, which its round ends turn into a dot."""

    chosen: str
    others: str
    width: int = _WIDTH
    height: int = _HEIGHT


def territory_chart(points: Sequence[MapPoint], expert: int) -> TerritoryChart | None:
    """Scale the points to the chart, with one expert's set apart. Without points there is none."""
    if not points:
        return None
    places = np.array([(point.x, -point.y) for point in points])
    low, high = np.percentile(places, _PERCENTILES, axis=0)
    shares = np.divide(places - low, high - low, out=np.full(places.shape, 0.5), where=high > low)
    places = _MARGIN + shares.clip(0, 1) * (np.array([_WIDTH, _HEIGHT]) - 2 * _MARGIN)
    is_chosen = np.array([point.expert == expert for point in points])
    return TerritoryChart(_dots(places[is_chosen]), _dots(places[~is_chosen]))


def _dots(places: Floats) -> str:
    return "".join(f"M{x:.1f} {y:.1f}h0" for x, y in places)
