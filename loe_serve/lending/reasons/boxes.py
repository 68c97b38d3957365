"""Describes groups of applicants as boxes, and intersects and subtracts them.

Each feature is cut into cells at the thresholds that the model uses, and each cell gets one bit.
A box is an integer whose set bits are the cells that it allows:

    feature              income                    home
    cell        <= 3000  > 3000  missing    missing  own  rent  other
    box            0        1       0          1      1     1     1      "income > 3000"

An applicant is in a box if each of their values is in an allowed cell. So a box that allows no cell
of some feature is empty. The functions here write an empty box as 0.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeAlias

from loe_serve.model.cells import Cells
from loe_serve.model.clauses import Clause
from loe_serve.model.model import Model
from loe_serve.model.policy import Policy
from loe_serve.model.values import Row, Value

MAX_STEPS = 300_000
"""The most boxes that one search may look at. A time limit would make the answers vary."""

search_checkpoint: ContextVar[Callable[[], None]] = ContextVar("checkpoint", default=lambda: None)
"""A function that a long search calls every few hundred steps. It may raise, to end the search."""
_STEPS_PER_CHECKPOINT = 500

Box: TypeAlias = int
"""A group of applicants, with a bit set for each cell that it allows."""

Conjunction: TypeAlias = Sequence[tuple[int, int]]
"""Clauses that must all hold. Each is a pair: the bits of all its feature's cells, and the bits of
the cells in which it holds."""


class CutShortError(Exception):
    """A search stopped at one of its limits, so its result would be incomplete."""


class StepBudget:
    """Counts the steps of one search, and stops it after `MAX_STEPS`."""

    def __init__(self) -> None:
        self._left = MAX_STEPS
        self._next_checkpoint = MAX_STEPS - _STEPS_PER_CHECKPOINT

    def spend(self, steps: int = 1) -> None:
        """Count some steps. Raise CutShortError if the budget is used up."""
        self._left -= steps
        if self._left < 0:
            raise CutShortError
        if self._left <= self._next_checkpoint:
            self._next_checkpoint = self._left - _STEPS_PER_CHECKPOINT
            search_checkpoint.get()()


@dataclass(frozen=True)
class AxisCell:
    """One cell of a feature, with its bit and a value that stands for it."""

    bit: int
    value: Value
    """A value in the cell. For a range, it is one that training saw, if there is any."""
    is_range: bool = False
    marks: tuple[float, ...] = ()
    """The training values in the range that the model stores, including the lowest and highest."""


class Axis:
    """Gives each of one feature's `Cells` a bit, counting up from `first_bit`."""

    def __init__(self, cells: Cells, first_bit: int) -> None:
        self.feature = cells.feature
        self.thresholds = cells.thresholds
        self._index = cells.index
        self.cells = [
            self._range_cell(1 << (first_bit + index), low, high)
            for index, (low, high) in enumerate(cells.ranges)
        ]
        self.cells += [
            AxisCell(1 << (first_bit + index), value) for value, index in cells.listed.items()
        ]
        self.bits = sum(cell.bit for cell in self.cells)

    def cell(self, value: Value) -> AxisCell:
        """The cell that holds a value."""
        return self.cells[self._index(value)]

    def where(self, test: Callable[[Value], bool]) -> int:
        """The bits of the cells whose value passes a test."""
        return sum(cell.bit for cell in self.cells if test(cell.value))

    def holding(self, clause: Clause) -> int:
        """The bits of the cells in which a clause holds."""
        # Test the cell's value rather than its bounds. A range that holds nothing but a special
        # code has no applicants, and this makes it act like the range below it.
        return self.where(lambda value: clause.holds(self.feature, value))

    def _range_cell(self, bit: int, low: float, high: float) -> AxisCell:
        marks = tuple(mark for mark in self.feature.profile.marks if low < mark <= high)
        value = marks[len(marks) // 2] if marks else self._ordinary_between(low, high)
        return AxisCell(bit, value, True, marks)

    def _ordinary_between(self, low: float, high: float) -> float:
        """A number that is not a special code, to stand for a range in which training saw none."""
        value = high if high < math.inf else max(low + 1, math.nextafter(low, high))
        while value in self.feature.special_values:
            value = math.nextafter(value, low)
        return value if math.isfinite(value) else 0.0


class ApplicantSpace:
    """Every possible applicant of one model, with an axis for each used feature.

    `with_optional` adds an axis for each feature that no condition tests, but that is read or
    computed. A derived feature has an axis like any other, as if it could take any value.

    Attributes
    ----------
    axes : dict of Axis
        The axes, by feature name.
    rules : list of Conjunction
        Each rule's clauses, in firing order.
    everything : Box
        All applicants.
    seen : Box
        The applicants whose values are all of a kind that training saw.
    valid : Box
        The applicants whose values are all within the policy's valid ranges.
    """

    def __init__(self, model: Model, *, with_optional: bool = False) -> None:
        rules, policy = model.predictor.conditions, model.policy
        optional = model.inputs.unscored if with_optional else ()
        features = (*model.used, *optional)
        ranges = model.policy_engine.validity if policy else {}
        validity = [ranges[feature.name] for feature in features if feature.name in ranges]
        overlays = _overlays(policy) if policy else []
        clauses = [clause for group in (*rules, *overlays, validity) for clause in group]
        self.axes: dict[str, Axis] = {}
        self.everything: Box = 0
        for feature in features:
            axis = Axis(Cells.cut_by(feature, clauses), first_bit=self.everything.bit_length())
            self.axes[feature.name] = axis
            self.everything |= axis.bits
        self.rules = [self.conjunction(rule) for rule in rules]
        self.seen: Box = sum(axis.where(axis.feature.was_seen) for axis in self.axes.values())
        for feature in optional:  # an unseen value of one of these changes no action
            self.seen |= self.axes[feature.name].bits
        self.valid: Box = intersect(self.everything, self.conjunction(validity))

    def barred(self, policy: Policy) -> tuple[list[Conjunction], list[Conjunction]]:
        """The conditions under which a policy approves nobody, whatever the risk.

        The first list holds the knock-outs and the referrals. The second holds a missing value in
        each feature that a knock-out tests.
        """
        missing = [self.conjunction([Clause(name, missing=True)]) for name in policy.tested]
        return [*map(self.conjunction, _overlays(policy))], missing

    def conjunction(self, clauses: Iterable[Clause]) -> Conjunction:
        """Translate clauses into bits."""
        return [(self.axes[c.feature].bits, self.axes[c.feature].holding(c)) for c in clauses]

    def is_empty(self, box: Box) -> bool:
        """Whether a box allows no cell of some feature, and so holds no applicant."""
        return not all(box & axis.bits for axis in self.axes.values())

    def example(self, box: Box) -> Row:
        """An applicant in the box. Each value is from the allowed cell that training saw most."""
        row = {}
        for name, axis in self.axes.items():
            rows = dict(zip(axis.feature.listed, axis.feature.profile.listed_rows, strict=True))
            allowed = [cell for cell in axis.cells if cell.bit & box]
            commonest = max(
                allowed, key=lambda c: (len(c.marks), rows.get(c.value or "", 0), c.is_range)
            )
            row[name] = commonest.value
        return row


def _overlays(policy: Policy) -> list[tuple[Clause, ...]]:
    """The clauses of each knock-out, and then of each referral."""
    return [rule.clauses for rule in policy.knock_outs] + [r.clauses for r in policy.referrals]


def intersect(box: Box, conjunction: Conjunction) -> Box:
    """The part of a box in which all the clauses hold, or 0 if there is none."""
    for feature_cells, holding in conjunction:
        if not box & holding:
            return 0
        box &= ~feature_cells | holding
    return box


def subtract(box: Box, conjunctions: Sequence[Conjunction], budget: StepBudget) -> Iterator[Box]:
    """Yield the part of a box in which no conjunction holds, as boxes that do not overlap.

    Taking away "a and b and c" leaves up to three boxes: "not a", "a and not b", and "a and b and
    not c". The remaining conjunctions are then taken away from each of those.
    """
    # Each entry is a box, and the number of conjunctions that were already taken away from it.
    pending = [(box, 0)] if box else []
    while pending:
        box, done = pending.pop()
        while done < len(conjunctions) and not intersect(box, conjunctions[done]):
            done += 1
        budget.spend()
        if done == len(conjunctions):
            yield box
            continue
        for feature_cells, holding in conjunctions[done]:
            if box & feature_cells & ~holding:
                pending.append((box & ~holding, done + 1))
            box &= ~feature_cells | holding
