"""Keeps a card's bins complete when the data, the special values or the routes change."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from loe_serve.lending.review.scorecard.bins import range_positions, with_bins
from loe_serve.model.cells import Cells
from loe_serve.model.clauses import Clause
from loe_serve.model.features import Feature
from loe_serve.model.scorecard.cards import Bin, Card, Characteristic, cells_to_cover

Routes = Sequence[Sequence[Clause]]
"""The routing clauses of each card, up to and including the one in hand."""


def with_new_codes(card: Card, new_codes: Mapping[str, Sequence[float]]) -> Card:
    """Keep the route and the points of numbers that have just been declared special.

    A special code is in no range. So a route whose range held it now lists it, and it gets a bin of
    its own with the points of the range that held it.
    """

    def once_held(clause: Clause) -> list[float]:
        span, codes = clause.range, new_codes[clause.feature]
        return [code for code in codes if span and span.low < code <= span.high]

    route = tuple(replace(c, codes=tuple(sorted([*c.codes, *once_held(c)]))) for c in card.clauses)
    characteristics = []
    for own in card.characteristics:
        added = [
            Bin(Clause(own.feature, codes=(code,)), one.points)
            for one in own.bins
            for code in once_held(one.clause)
        ]
        characteristics.append(replace(own, bins=(*own.bins, *added)))
    return replace(card, clauses=route, characteristics=tuple(characteristics))


def uncovered(own: Characteristic, feature: Feature, routes: Routes) -> list[Clause]:
    """The values that the data has and that can reach the card, but that no bin holds.

    There is a clause for each gap in the ranges, for missing and for each code, and one for all
    such categories together.
    """
    clauses = [one.clause for one in own.bins]
    cells = Cells.cut_by(feature, [*clauses, *(clause for route in routes for clause in route)])
    covered = {cell for clause in clauses for cell in cells.holding(clause)}
    lacking = cells_to_cover(routes, cells) - covered
    runs = groupby(range(len(cells.ranges)), covered.__contains__)
    groups = [[cell for cell in run if cell in lacking] for _, run in runs]
    listed = {value: cell for value, cell in cells.listed.items() if cell in lacking}
    groups += [[cell] for value, cell in listed.items() if not isinstance(value, str)]
    groups.append([cell for value, cell in listed.items() if isinstance(value, str)])
    return [cells.clause(group) for group in groups if group]


def completed(own: Characteristic, feature: Feature, routes: Routes) -> Characteristic:
    """Give a bin to every value that lacks one.

    A new bin earns the unseen points, as its values did before. The exception is a range that a
    changed route has brought to the card: the bin next to it grows to hold it.
    """
    gaps = uncovered(own, feature, routes)
    if not gaps:
        return own
    bins = list(own.bins)
    for gap in gaps:
        for at in range_positions(own) if gap.range else ():
            if wider := bins[at].clause.union(gap):
                bins[at] = replace(bins[at], clause=wider)
                break
        else:
            bins.append(Bin(gap, own.unseen_points))
    return with_bins(own, bins)
