"""Works out which values of an input one applicant may be advised to move to."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from loe_serve.lending.reasons.derived.ladders import ladder, percentiles
from loe_serve.lending.reasons.derived.trials import encoded, variants
from loe_serve.lending.reasons.moves import LONGEST_DISTANCE
from loe_serve.model.cells import Cells
from loe_serve.model.columns import Column, Columns
from loe_serve.model.decisions import Decision
from loe_serve.model.features import Feature
from loe_serve.model.model import Model
from loe_serve.model.values import Flags, Floats, Row, Value

# Among moves that all count as the longest, this small weight prefers the most typical value.
_TIE_BREAK = 1e-6


class Choices(NamedTuple):
    """The values that one input may move to, the nearest first, and the distance to each."""

    values: Column
    distances: Floats


class Advice:
    """The allowed moves of the named inputs of one model."""

    def __init__(self, model: Model, names: Collection[str]) -> None:
        self._model, self._engine = model, model.policy_engine
        self._trends = {own.feature: own.trend for own in self._engine.policy.evidence}
        self._values = {name: self._destinations(model.by_name[name]) for name in names}

    def choices(self, decision: Decision, name: str) -> Choices:
        """The moves of one input that go against no direction."""
        feature, row, values = self._model.by_name[name], decision.row, self._values[name]
        if name not in row or row[name] in self._engine.policy.favourable.get(name, ()):
            values = values[:0]
        values = values[values != encoded(feature, [row.get(name)])[0]]
        if not len(values):
            return Choices(values, np.zeros(0))
        values = values[self._is_advisable(decision, feature, values)]
        distances = self.distances(decision, feature, values)
        order = np.argsort(distances, kind="stable")
        return Choices(values[order], distances[order])

    def distances(self, decision: Decision, feature: Feature, values: Column) -> Floats:
        """The training percentiles between an applicant's value and each of some others."""
        if not feature.is_number:
            rows: Floats = np.array(feature.profile.listed_rows, dtype=float)[values]
            return LONGEST_DISTANCE + _TIE_BREAK / (1 + rows)
        ends, start = percentiles(feature, values), decision.row.get(feature.name)
        if not _is_quantity(feature, start) or feature.name in decision.invalid:
            return LONGEST_DISTANCE + _TIE_BREAK * np.abs(ends - 50)
        return np.abs(ends - percentiles(feature, np.array([start])))

    def is_plausible(self, row: Row, table: Columns) -> Flags:
        """Which variants move no derived feature to missing, or out beyond what training saw."""
        flags = np.ones(len(table), dtype=bool)
        for feature in self._model.inputs.derived:
            column, start = table[feature.name], row[feature.name]
            seen = [*feature.profile.marks, *([start] if isinstance(start, float) else [])]
            is_inside = (min(seen, default=np.inf) <= column) & (column <= max(seen, default=0))
            flags &= is_inside | (np.isnan(column) & (start is None))
        return flags

    def _destinations(self, feature: Feature) -> Column:
        """An input's valid round numbers, or the categories that training saw."""
        if not feature.is_number:
            return encoded(feature, [own for own in feature.categories if feature.was_seen(own)])
        values = ladder(Cells.cut_by(feature, self._model.clauses))
        valid = self._engine.validity.get(feature.name)
        return values[valid.mask(Columns([feature], [values], len(values)))] if valid else values

    def _is_advisable(self, decision: Decision, feature: Feature, values: Column) -> Flags:
        """Which moves keep to the input's own direction, and to those of the features it feeds.

        A move may worsen one of those if it improves another. Declared directions come before
        trends: in a book where large loans go to the safest borrowers, the amount's trend must not
        advise borrowing more against a ratio that the lender says should be low.
        """
        row, name = decision.row, feature.name
        if name in decision.invalid:
            return np.ones(len(values), dtype=bool)
        table = variants(self._model, row, {name: values})
        touched = [feature, *(f for f in self._model.inputs.derived if name in f.inputs)]
        rises = np.array([_rises(own, row[own.name], table[own.name]) for own in touched])
        declared = rises * np.array([[own.direction] for own in touched])
        trends = rises * np.array([[self._trends.get(own.name, 0)] for own in touched])
        if self._barring_features(decision).intersection(own.name for own in touched[1:]):
            trends[:] = 0  # the lender's own limit says which way to go
        effects = np.where(declared.any(axis=0), declared, trends)
        flags: Flags = (declared[0] <= 0) & ((effects < 0).any(axis=0) | ~effects.any(axis=0))
        return flags

    def _barring_features(self, decision: Decision) -> set[str]:
        """The features that are invalid, or in a knock-out or referral that holds."""
        engine, row = self._engine, decision.row
        names = {c.feature for rule in engine.knocked_out(row, ()) for c in rule.clauses}
        names |= {c.feature for rule in engine.referred(row) for c in rule.clauses}
        return names.union(decision.invalid)


def _is_quantity(feature: Feature, value: Value) -> bool:
    return isinstance(value, float) and value not in feature.special_values


def _rises(feature: Feature, start: Value, column: Column) -> Floats:
    """1 for each value above `start`, -1 for each below, and 0 if they have no order."""
    if _is_quantity(feature, start):
        return np.nan_to_num(np.sign(column - start))
    if isinstance(start, str) and start in feature.order:
        places = np.array([feature.order.index(own) for own in feature.categories], dtype=float)
        signs: Floats = np.sign(places[column] - feature.order.index(start))
        return signs
    return np.zeros(len(column))
