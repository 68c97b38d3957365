"""Finds the example applicants of a check.

A check treats a derived feature as if it could take any value, so a box may hold no real applicant.
Here inputs are drawn at random, with a fixed seed, until their derived features fall in the box.
"""

from collections.abc import Iterable
from itertools import islice
from typing import TypeAlias

import numpy as np

from loe_serve.lending.reasons.boxes import ApplicantSpace, Axis, Box
from loe_serve.lending.reasons.derived.trials import encoded, linked_inputs, value_at, variants
from loe_serve.model.cells import Cells
from loe_serve.model.columns import Column, Columns
from loe_serve.model.model import Model
from loe_serve.model.values import Flags, Row, Value

MAX_TRIES = 40
"""The most boxes in which a real applicant is looked for, for one finding."""
_DRAWS = 4_000
_PAIR_TRIES = 8

Pair: TypeAlias = tuple[Row, Row]


class Examples:
    """Gives applicants whose derived features truly follow from their inputs."""

    def __init__(self, model: Model, space: ApplicantSpace) -> None:
        self._model, self._space = model, space
        self.linked = linked_inputs(model)
        """The inputs that feed a derived feature. With none, every box has an applicant."""
        self._random = np.random.default_rng(0)

    def acts_through_formula(self, name: str) -> bool:
        """Whether an input feeds a derived feature that the rules or cards use."""
        used = self._model.predictor.used_features
        return any(name in own.inputs and own.name in used for own in self._model.inputs.derived)

    def within(self, box: Box) -> tuple[Row, ...]:
        """One applicant in a box, or none if none was found."""
        if not self.linked:
            return (self._space.example(box),)
        return tuple(self._rows(box, 1))

    def among(self, boxes: Iterable[Box], most: int = 1) -> tuple[Row, ...]:
        """Up to `most` applicants, each from a different box."""
        found = (row for box in islice(boxes, MAX_TRIES) for row in self.within(box))
        return tuple(islice(found, most))

    def pair(self, box: Box, axis: Axis, values: tuple[Value, Value]) -> Pair | None:
        """Two applicants who are alike within a box, except for one feature's two values.

        For a derived feature, they have values in the same cells as those two. They then differ in
        one of its inputs, and every other feature stays in its cell.
        """
        name = axis.feature.name
        below, above = (axis.cell(value).bit for value in values)
        start = box & ~axis.bits | below
        if not axis.feature.expression:
            for row in self.within(start):
                low, high = (self._model.inputs.feature_row(row | {name: own}) for own in values)
                return low, high
            return None
        for row in self._rows(start, _PAIR_TRIES):
            others = sum(a.cell(row[n]).bit for n, a in self._space.axes.items() if a is not axis)
            for moved in axis.feature.inputs:
                table = variants(self._model, row, {moved: self.values(moved, others)})
                for at in np.flatnonzero(self.inside(table, others | above))[:1]:
                    return row, self._model.inputs.feature_row(
                        row | {moved: value_at(table, moved, at)}
                    )
        return None

    def draw(self, box: Box, names: Iterable[str], count: int = _DRAWS) -> Columns:
        """Applicants whose inputs are in a box. Only the named inputs vary among them."""
        drawn = {name: self._random.choice(self.values(name, box), count) for name in names}
        return variants(self._model, self._space.example(box), drawn)

    def values(self, name: str, box: Box) -> Column:
        """An input's values in a box: those that training saw, if there are any."""
        axis = self._space.axes[name]
        cells = [cell for cell in axis.cells if cell.bit & box]
        seen = [cell for cell in cells if axis.feature.was_seen(cell.value)] or cells
        return encoded(axis.feature, [v for cell in seen for v in cell.marks or [cell.value]])

    def inside(self, table: Columns, box: Box) -> Flags:
        """Which rows have all their derived features in a box."""
        flags = np.ones(len(table), dtype=bool)
        for feature in self._model.inputs.derived:
            axis = self._space.axes[feature.name]
            allowed = np.array([bool(cell.bit & box) for cell in axis.cells])
            flags &= allowed[Cells(feature, axis.thresholds).indices(table[feature.name])]
        return flags

    def row(self, table: Columns, position: int) -> Row:
        """One applicant of a table."""
        return {name: value_at(table, name, position) for name in self._space.axes}

    def _rows(self, box: Box, most: int) -> list[Row]:
        if self._space.is_empty(box):
            return []
        table = self.draw(box, self.linked)
        found = np.flatnonzero(self.inside(table, box))[:most]
        base, varied = self._space.example(box), self.linked
        rows = (base | {name: value_at(table, name, at) for name in varied} for at in found)
        return [self._model.inputs.feature_row(row) for row in rows]


def values_of(pair: Pair, name: str) -> tuple[float, float]:
    """Two applicants' values of one number."""
    low, high = (float(row[name] or 0) for row in pair)
    return low, high
