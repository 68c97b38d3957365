"""Finds an applicant's card and bins, and adds up the points, for one row and for a table."""

from collections.abc import Mapping, Sequence

import numpy as np

from loe_serve.model.cells import Cells
from loe_serve.model.clauses import all_hold
from loe_serve.model.columns import Column, Columns
from loe_serve.model.features import Feature
from loe_serve.model.scorecard.cards import Card, Characteristic
from loe_serve.model.values import Indices, Row

NO_BIN = -1
"""The position given to a value that no bin holds. It earns the characteristic's unseen points."""


class BinLookup:
    """The bin and the points of each cell of one characteristic."""

    def __init__(self, characteristic: Characteristic, feature: Feature) -> None:
        self.name = feature.name
        self.cells = Cells.cut_by(feature, (one.clause for one in characteristic.bins))
        self.bin_of_cell = [NO_BIN] * len(self.cells)
        for position, one in enumerate(characteristic.bins):
            for cell in self.cells.holding(one.clause):
                self.bin_of_cell[cell] = position
        self.points_of_bin = [
            *(b.points for b in characteristic.bins),
            characteristic.unseen_points,
        ]
        """The unseen points come last, so that NO_BIN finds them."""

    def bins(self, columns: Columns) -> Indices:
        """The position of each row's bin, or NO_BIN."""
        return np.array(self.bin_of_cell).take(self.cells.indices(columns[self.name]))

    def points(self, columns: Columns) -> Indices:
        """Each row's points."""
        return self.points_of(columns[self.name])

    def points_of(self, column: Column) -> Indices:
        """The points of each value in a column of this characteristic's feature."""
        by_cell = np.array(self.points_of_bin).take(self.bin_of_cell)
        return by_cell.take(self.cells.indices(column))


class Scorer:
    """Scores applicants by the first card whose routing clauses all hold."""

    def __init__(self, cards: Sequence[Card], features: Mapping[str, Feature]) -> None:
        self._cards = cards
        self._routes = [[(c, features[c.feature]) for c in card.clauses] for card in cards[:-1]]
        self.lookups = [
            [BinLookup(own, features[own.feature]) for own in card.characteristics]
            for card in cards
        ]
        """For each card, a look-up for each of its characteristics."""

    def route(self, row: Row) -> int:
        """The position of the card that scores one row."""
        for position, route in enumerate(self._routes):
            for clause, feature in route:
                if not clause.holds(feature, row[clause.feature]):
                    break
            else:
                return position
        return len(self._routes)

    def score(self, row: Row, card: int) -> tuple[int, list[int]]:
        """One row's score on a card, and the position of its bin in each characteristic."""
        score, bins = self._cards[card].base_points, []
        for lookup in self.lookups[card]:
            position = lookup.bin_of_cell[lookup.cells.index(row[lookup.name])]
            score += lookup.points_of_bin[position]
            bins.append(position)
        return score, bins

    def route_table(self, columns: Columns) -> Indices:
        """The position of the card that scores each row."""
        positions = np.zeros(len(columns), dtype=np.intp)
        unrouted = np.ones(len(columns), dtype=bool)
        for card in self._cards[:-1]:
            unrouted &= ~all_hold(card.clauses, columns)
            positions += unrouted
        return positions

    def score_table(self, columns: Columns) -> tuple[Indices, Indices]:
        """Each row's card and score."""
        positions = self.route_table(columns)
        scores = np.empty(len(columns), dtype=np.intp)
        for position, card in enumerate(self._cards):
            rows = np.flatnonzero(positions == position)
            chosen = slice(None) if len(rows) == len(columns) else rows
            points = (one.points_of(columns[one.name][chosen]) for one in self.lookups[position])
            scores[chosen] = card.base_points + sum(points)
        return positions, scores
