"""The space of all applicants, cut into the cells that no clause tells apart.

A *box* picks some cells of every feature, and is an integer with a bit for each cell.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from loe_serve.model.clauses import Clause
from loe_serve.model.features import Feature
from loe_serve.model.model import Model
from loe_serve.model.values import Row, Value

MAX_STEPS = 300_000
"""The bound on one search, in boxes looked at. It is a count, so no answer depends on the clock."""

Conjunction = Sequence[tuple[int, int]]
"""For each clause, all cells of its feature and the cells in which it holds."""


class CutShortError(Exception):
    """A search reached its bound."""


@dataclass(frozen=True)
class Cell:
    bit: int
    value: Value
    """Some value in the cell: for a range, one that training saw if there is any."""
    is_range: bool = False
    seen: tuple[float, ...] = ()
    """A range's marks: training values, among them its lowest and highest."""


class Axis:
    """One feature's cells: its ranges in order, then missing, the listed values and any other."""

    def __init__(self, feature: Feature, thresholds: Iterable[float], first_bit: int) -> None:
        self.feature = feature
        self.thresholds = sorted(set(thresholds))
        self.cells: list[Cell] = []
        low = -math.inf
        for high in (*self.thresholds, math.inf) if feature.is_number else ():
            seen = tuple(mark for mark in feature.profile.marks if low < mark <= high)
            inside = seen[len(seen) // 2] if seen else self._ordinary_between(low, high)
            self.cells.append(Cell(1 << (first_bit + len(self.cells)), inside, True, seen))
            low = high
        self._positions: dict[Value, int] = {}
        # No category is empty text, so it stands for every one that the model does not know.
        for value in (None, *feature.listed, *(() if feature.is_number else ("",))):
            self._positions[value] = len(self.cells)
            self.cells.append(Cell(1 << (first_bit + len(self.cells)), value))
        self.bits = self.where(lambda _: True)

    def cell(self, value: Value) -> Cell:
        if value in self._positions:
            return self.cells[self._positions[value]]
        return self.cells[bisect_left(self.thresholds, value) if isinstance(value, float) else -1]

    def where(self, test: Callable[[Cell], bool]) -> int:
        return sum(cell.bit for cell in self.cells if test(cell))

    def holding(self, clause: Clause) -> int:
        return self.where(lambda cell: clause.holds(self.feature, cell.value))

    def _ordinary_between(self, low: float, high: float) -> float:
        value = high if high < math.inf else max(low + 1, math.nextafter(low, high))
        while value in self.feature.special_values:
            value = math.nextafter(value, low)
        return value if math.isfinite(value) else 0.0


class Space:
    """The cells of a rule set's required features."""

    def __init__(self, model: Model) -> None:
        self.model = model
        clauses = [clause for rule in model.rules for clause in rule.clauses]
        if model.policy:
            clauses += [clause for rule in model.policy.knock_outs for clause in rule.clauses]
            clauses += model.policy_engine.validity.values()
        self.axes: dict[str, Axis] = {}
        self.everything = 0
        for feature in model.required:
            bounds = (t for c in clauses if c.feature == feature.name for t in c.thresholds)
            self.axes[feature.name] = Axis(feature, bounds, self.everything.bit_length())
            self.everything |= self.axes[feature.name].bits
        self.rules = [self.conjunction(rule.clauses) for rule in model.rules]
        self.seen = sum(
            axis.where(lambda cell, own=axis.feature: own.was_seen(cell.value))  # type: ignore[misc]
            for axis in self.axes.values()
        )
        validity = self.conjunction(model.policy_engine.validity.values() if model.policy else ())
        self.valid = narrowed(self.everything, validity)

    def conjunction(self, clauses: Iterable[Clause]) -> Conjunction:
        return [(self.axes[c.feature].bits, self.axes[c.feature].holding(c)) for c in clauses]

    def example(self, box: int) -> Row:
        """An applicant in the box, with values as usual as it allows."""
        row = {}
        for name, axis in self.axes.items():
            rows = dict(zip(axis.feature.listed, axis.feature.profile.listed_rows, strict=True))
            inside = [cell for cell in axis.cells if cell.bit & box]
            usual = max(inside, key=lambda c: (len(c.seen), rows.get(c.value or "", 0), c.is_range))
            row[name] = usual.value
        return row


class Budget:
    def __init__(self) -> None:
        self._left = MAX_STEPS

    def spend(self, steps: int = 1) -> None:
        self._left -= steps
        if self._left < 0:
            raise CutShortError


def narrowed(box: int, conjunction: Conjunction) -> int:
    """The part of a box in which all clauses hold, or 0."""
    for feature_cells, holding in conjunction:
        if not box & holding:
            return 0
        box &= ~feature_cells | holding
    return box


def without(box: int, conjunctions: Sequence[Conjunction], budget: Budget) -> Iterator[int]:
    """Disjoint boxes that cover the part of a box in which no conjunction holds."""
    pending = [(box, 0)] if box else []
    while pending:
        box, done = pending.pop()
        while done < len(conjunctions) and not narrowed(box, conjunctions[done]):
            done += 1
        budget.spend()
        if done == len(conjunctions):
            yield box
            continue
        for feature_cells, holding in conjunctions[done]:
            if box & feature_cells & ~holding:
                pending.append((box & ~holding, done + 1))
            box &= ~feature_cells | holding
