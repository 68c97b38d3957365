"""Counts the swap sets of two models: the applicants who go from each answer to each other one.

The answer is the action if both models have a policy, and otherwise the predicted label. For two
regressions the old answer is always "value", and the new one is "higher", "lower" or "value".
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loe_serve.errors import DataError
from loe_serve.model.columns import Column, Columns
from loe_serve.model.model import Model
from loe_serve.model.recounting import outcomes


@dataclass(frozen=True)
class SwapSet:
    """The rows that get the answer `old` from one model and `new` from the other, unweighted."""

    old: str
    new: str
    rows: int
    rows_with_outcome: int
    bad_rows: int

    @property
    def bad_rate(self) -> float | None:
        """The share of bad rows among those that have an outcome, or None if none has."""
        return self.bad_rows / self.rows_with_outcome if self.rows_with_outcome else None


@dataclass(frozen=True)
class SwapTable:
    """Every row of a table, counted by its answers under two models."""

    sets: tuple[SwapSet, ...]
    """The sets in which the answer changes, and then those in which it stays."""
    unseen_rows: Mapping[str, int]
    """For each feature, the rows whose value one model or the other never saw in training."""
    score_shifts: Mapping[int, int] = field(default_factory=dict)
    """For two scorecards, the number of rows by their new score minus their old score."""
    pd_changed_rows: int = 0
    """The rows whose PD changes, if both models give one."""

    @property
    def total_rows(self) -> int:
        return sum(swap.rows for swap in self.sets)

    @property
    def moved_rows(self) -> int:
        """The rows whose answer changes."""
        return sum(swap.rows for swap in self.sets if swap.old != swap.new)


class SwapCounter:
    """Builds a `SwapTable` one chunk of rows at a time, so that a large file fits in memory."""

    def __init__(self, old: Model, new: Model) -> None:
        if bool(old.target.classes) != bool(new.target.classes):
            raise DataError("one model predicts classes and the other numbers, so no row compares")
        self._old, self._new = old, new
        self.target = next((m.target for m in (new, old) if m.target.bad_class is not None), None)
        """The target whose bad label is counted: the new model's, or else the old one's."""
        self._rows: Counter[tuple[str, str]] = Counter()
        self._with_outcome: Counter[tuple[str, str]] = Counter()
        self._bad: Counter[tuple[str, str]] = Counter()
        self._unseen: Counter[str] = Counter()
        self._score_shifts: Counter[int] = Counter()
        self._pd_changed_rows = 0

    def add(self, old_table: Mapping[str, Column], new_table: Mapping[str, Column]) -> None:
        """Count some rows. The two tables hold the same rows, each typed for its own model.

        `old_table` may also hold the outcome, as label text with None where it is unknown.
        """
        old, new = self._old.read(old_table), self._new.read(new_table)
        unseen = [
            columns.count_unseen([feature.name for feature in model.inputs.unscored])
            for model, columns in ((self._old, old), (self._new, new))
        ]
        self._unseen += unseen[0] | unseen[1]
        was, now = self._answers(old, new)
        self._rows.update(zip(was.tolist(), now.tolist(), strict=True))
        if self._old.scorecard and self._new.scorecard:
            before, after = self._old.decide_table(old).scores, self._new.decide_table(new).scores
            assert before is not None
            assert after is not None
            self._score_shifts.update((after - before).tolist())
        if self._old.gives_pd and self._new.gives_pd:
            pds = self._old.decide_table(old).risks, self._new.decide_table(new).risks
            is_same = np.isclose(*pds, rtol=0, atol=0, equal_nan=True)
            self._pd_changed_rows += int(np.count_nonzero(~is_same))
        if self.target and (name := self.target.names[0]) in old_table:
            known = np.flatnonzero(self.target.classes_of(old_table[name]).astype(bool))
            is_bad = outcomes(self.target, {name: old_table[name][known]}) == self.target.bad_class
            for counts, rows in ((self._with_outcome, known), (self._bad, known[is_bad])):
                counts.update(zip(was[rows].tolist(), now[rows].tolist(), strict=True))

    def result(self) -> SwapTable:
        """The counts of all the rows added so far."""
        sets = (
            SwapSet(*pair, self._rows[pair], self._with_outcome[pair], self._bad[pair])
            for pair in sorted(self._rows, key=lambda pair: (pair[0] == pair[1], pair))
        )
        return SwapTable(
            tuple(sets), dict(self._unseen), dict(self._score_shifts), self._pd_changed_rows
        )

    def _answers(self, old: Columns, new: Columns) -> list[NDArray[Any]]:
        """Each row's answer under the old model, and under the new one."""
        runs = ((self._old, old), (self._new, new))
        if self._old.policy and self._new.policy:
            return [model.actions(columns) for model, columns in runs]
        if self._old.target.classes:
            return [
                np.array(model.target.classes)[model.decide_table(columns).classes]
                for model, columns in runs
            ]
        before, after = (model.decide_table(columns).outputs[:, 0] for model, columns in runs)
        moved = np.select([after > before, after < before], ["higher", "lower"], "value")
        return [np.full(len(before), "value"), moved]
