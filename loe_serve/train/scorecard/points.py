"""Rounds a card's effects to whole points."""

from itertools import groupby

import numpy as np

from loe_serve.model.cells import Cells
from loe_serve.model.clauses import Clause
from loe_serve.model.scorecard.cards import Bin, Characteristic, cells_to_cover
from loe_serve.model.scorecard.scale import Scale
from loe_serve.model.values import Floats
from loe_serve.train.additive.prebins import Prebins


def characteristic(
    prebins: Prebins, effects: Floats, scale: Scale, routes: list[tuple[Clause, ...]]
) -> Characteristic:
    """One feature's bins and points, given the effect of each of its prebins.

    The riskiest bin gets 0 points. Neighbours that round to the same points become one bin, unless
    the lender fixed the cut between them. Values that `routes` keep from the card are left out.
    """
    # Prebins of one bin have equal effects but for the last bits, which must not round apart.
    points = np.round(np.round((effects.max() - effects) * scale.factor, 6)).astype(int).tolist()
    groups = [[prebin] for prebin in range(prebins.ranges)]
    if not prebins.is_fixed:
        groups = [list(run) for _, run in groupby(range(prebins.ranges), points.__getitem__)]
    for prebin in sorted(range(prebins.ranges, len(prebins)), key=points.__getitem__):
        equal = next((group for group in groups if points[group[0]] == points[prebin]), None)
        if equal is None:
            groups.append([prebin])
        else:
            equal.append(prebin)
    bins = [Bin(prebins.clause(group), points[group[0]]) for group in groups]
    return Characteristic(prebins.feature.name, _reachable(bins, prebins, routes))


def _reachable(
    bins: list[Bin], prebins: Prebins, routes: list[tuple[Clause, ...]]
) -> tuple[Bin, ...]:
    """The bins without the listed values, or whole ranges, that the routing keeps from the card."""
    clauses = [*(one.clause for one in bins), *(clause for route in routes for clause in route)]
    cells = Cells.cut_by(prebins.feature, clauses)
    needed, kept = cells_to_cover(routes, cells), []
    for one in bins:
        own = set(cells.holding(one.clause))
        ranges = {cell for cell in own if cell < len(cells.ranges)}
        if reached := (own & needed) | (ranges if ranges & needed else set()):
            kept.append(Bin(cells.clause(reached), one.points))
    lowest = min(one.points for one in kept)
    return tuple(Bin(one.clause, one.points - lowest) for one in kept)
