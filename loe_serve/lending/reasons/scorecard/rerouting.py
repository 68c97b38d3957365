"""Finds the routing features whose change alone would get an applicant approved on another card.

Which other cards an applicant can move to depends only on the features that the routes, knock-outs
and referrals test, and only on which side of each threshold those lie. Many applicants have that in
common, so it is cached. What remains for each applicant is to add up their points on those cards.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from loe_serve.lending.reasons.scorecard.shortfalls import Shortfall
from loe_serve.lending.reasons.scorecard.space import points_of
from loe_serve.model.cells import Cells
from loe_serve.model.columns import Columns, distinct_rows
from loe_serve.model.decisions import Decision
from loe_serve.model.model import Model
from loe_serve.model.scorecard.predictor import ScorecardPredictor
from loe_serve.model.scorecard.scoring import BinLookup
from loe_serve.model.values import Floats, Indices, Row, Value

_MAX_CACHED_GROUPS = 8_192


class _PointsTable(NamedTuple):
    """One characteristic's points, in the form that is quickest to look up."""

    name: str
    by_listed_value: dict[Value, int]
    thresholds: list[float]
    by_range: list[int]
    unseen: int

    @classmethod
    def of(cls, lookup: BinLookup) -> "_PointsTable":
        cells, points = lookup.cells, [lookup.points_of_bin[at] for at in lookup.bin_of_cell]
        listed = {value: points[cell] for value, cell in cells.listed.items()}
        return cls(lookup.name, listed, cells.thresholds, points, lookup.points_of_bin[-1])


class _Reroute(NamedTuple):
    """A change of one feature that sends an applicant to another card."""

    name: str
    points: int
    """That card's base points, plus the most that the changed feature can earn there."""
    others: Sequence[_PointsTable]
    """That card's other characteristics."""
    card: int


class Rerouter:
    """Tries each routing feature at the other values that training saw."""

    def __init__(self, model: Model, predictor: ScorecardPredictor, approval_score: int) -> None:
        self._predictor, self._approval_score = predictor, approval_score
        self._engine = engine = model.policy_engine
        self._tables = [[*map(_PointsTable.of, own)] for own in predictor.scorer.lookups]
        tests = [clause for card in predictor.cards for clause in card.clauses]
        tests += [clause for rule in engine.policy.knock_outs for clause in rule.clauses]
        tests += [clause for rule in engine.policy.referrals for clause in rule.clauses]
        names = sorted({clause.feature for clause in tests})
        tests += engine.validity.values()
        self._cells = {name: Cells.cut_by(model.by_name[name], tests) for name in names}
        self._destinations = {
            name: self._seen_values_by_cell(name) for name in sorted(predictor.routing_features)
        }
        self._cached_reroutes = lru_cache(_MAX_CACHED_GROUPS)(self._reroutes)

    def shortfalls(
        self, decision: Decision, score: int, doubtful: Sequence[str]
    ) -> list[Shortfall]:
        """The points that each such feature costs an applicant, whose own score is `score`.

        `doubtful` names the values that prevent approval on any card.
        """
        row, found = decision.row, []
        group = tuple([cells.index(row[name]) for name, cells in self._cells.items()])
        for name, total, others, _ in self._cached_reroutes(group):
            if doubtful and any(other != name for other in doubtful):
                continue
            for other, by_listed_value, thresholds, by_range, unseen in others:
                value = row[other]
                if value in by_listed_value:
                    total += by_listed_value[value]
                elif isinstance(value, float):
                    total += by_range[bisect_left(thresholds, value)]
                else:
                    total += unseen
            if total >= self._approval_score:
                found.append((float(score - total), name))
        return found

    def table_shortfalls(self, columns: Columns, scores: Indices) -> dict[str, Floats]:
        """Each such feature's largest shortfall in every row, or infinity where it has none.

        No row may have a doubtful value.
        """
        cells = np.column_stack([own.indices(columns[name]) for name, own in self._cells.items()])
        first, group_of_row = distinct_rows(cells)
        best: dict[tuple[str, int], Floats] = defaultdict(lambda: np.full(len(first), -np.inf))
        for at, group in enumerate(cells[first].tolist()):
            for name, points, _, card in self._cached_reroutes(tuple(group)):
                best[name, card][at] = points
        lookups = self._predictor.scorer.lookups
        earned = {
            card: {lookup.name: lookup.points(columns) for lookup in lookups[card]}
            for card in {card for _, card in best}
        }
        found: dict[str, Floats] = {}
        for (name, card), by_group in best.items():
            others = sum(own for other, own in earned[card].items() if other != name)
            totals = by_group[group_of_row] + others
            lost = np.where(totals >= self._approval_score, scores - totals, np.inf)
            found[name] = np.minimum(lost, found.get(name, np.inf))
        return found

    def _seen_values_by_cell(self, name: str) -> dict[int, list[Value]]:
        """The values that a feature may move to: valid ordinary numbers, or categories."""
        cells, valid = self._cells[name], self._engine.validity.get(name)
        feature = cells.feature
        by_cell: dict[int, list[Value]] = {}
        candidates: list[Value] = [*feature.profile.marks, *feature.categories]
        for value in candidates:
            if feature.was_seen(value) and (valid is None or valid.holds(feature, value)):
                by_cell.setdefault(cells.index(value), []).append(value)
        return by_cell

    def _reroutes(self, group: tuple[int, ...]) -> list[_Reroute]:
        """The best change of each feature onto each other card, for applicants in these cells."""
        starts = dict(zip(self._cells, group, strict=True))
        row = {name: _value_in(self._cells[name], cell) for name, cell in starts.items()}
        own_card = self._predictor.scorer.route(row)
        best: dict[tuple[str, int], int] = {}
        for name in self._destinations:
            for values in self._allowed_moves(name, starts[name], row):
                changed = row | {name: values[0]}
                card = self._predictor.scorer.route(changed)
                is_barred = self._engine.knocked_out(changed, ()) or self._engine.referred(changed)
                if card != own_card and not is_barred:
                    points = self._most_points(card, name, values)
                    best[name, card] = max(points, best.get((name, card), points))
        return [
            _Reroute(
                name, points, [table for table in self._tables[card] if table.name != name], card
            )
            for (name, card), points in best.items()
        ]

    def _allowed_moves(self, name: str, start: int, row: Row) -> Iterator[list[Value]]:
        """Yield the values of each cell that the feature's direction lets it move to."""
        cells, valid = self._cells[name], self._engine.validity.get(name)
        is_valid = valid is None or valid.holds(cells.feature, row[name])
        direction = cells.feature.direction if is_valid and start < len(cells.ranges) else 0
        for cell, values in self._destinations[name].items():
            if (cell - start) * direction <= 0:
                yield values

    def _most_points(self, card: int, name: str, values: Sequence[Value]) -> int:
        """A card's base points, plus the most that one of these values of a feature earns."""
        return self._predictor.cards[card].base_points + sum(
            max(points_of(lookup, value) for value in values)
            for lookup in self._predictor.scorer.lookups[card]
            if lookup.name == name
        )


def _value_in(cells: Cells, cell: int) -> Value:
    """Any value that lies in a cell."""
    if cell >= len(cells.ranges):
        return next(value for value, own in cells.listed.items() if own == cell)
    value = cells.ranges[cell][1]
    while value in cells.listed:
        value = math.nextafter(value, -math.inf)
    return value
