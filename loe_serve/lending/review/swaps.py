"""Counts the swap sets of two models: the applicants who go from each answer to each other one.

The answer is the action if both models have a policy, and otherwise the predicted label. For two
regressions the old answer is always "value", and the new one is "higher", "lower" or "value".
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from loe_serve.errors import DataError
from loe_serve.model.columns import Column, Columns
from loe_serve.model.model import Model
from loe_serve.model.policy import Action
from loe_serve.model.recounting import outcomes
from loe_serve.model.values import Flags, Floats, Indices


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


class Answers:
    """One model's answers for some rows."""

    def __init__(self, model: Model, columns: Columns) -> None:
        self.model = model
        self.decisions = decisions = model.decide_table(columns)
        self.actions: Indices | None = None
        """Each row's position in `Action`, if the model has a policy."""
        if model.policy:
            self.actions = model.policy_engine.positions(
                columns, decisions.risks, decisions.partial, decisions.fixed_actions
            )


def swaps_between(old: Answers, new: Answers, bad: Floats, rows: Flags) -> SwapTable:
    """Count the chosen `rows` by their two answers. `bad` is 1, 0, or NaN if it is unknown."""
    (old_names, was), (new_names, now) = _comparable(old, new)
    pairs = was.astype(np.intp) * len(new_names) + now
    counts = (
        np.bincount(pairs, counted, len(old_names) * len(new_names)).astype(int).tolist()
        for counted in (rows, rows & ~np.isnan(bad), rows & (bad == 1))
    )
    sets = (
        SwapSet(*pair, *own)
        for pair, *own in zip(product(old_names, new_names), *counts, strict=True)
        if own[0]
    )
    before, after = old.decisions, new.decisions
    score_shifts, pd_changed_rows = {}, 0
    if before.scores is not None and after.scores is not None:
        moves = (after.scores - before.scores).compress(rows)
        shifts, shifted = np.unique(moves, return_counts=True)
        score_shifts = dict(zip(shifts.tolist(), shifted.tolist(), strict=True))
    if old.model.gives_pd and new.model.gives_pd:
        old_pds, new_pds = before.risks, after.risks
        has_neither = np.isnan(old_pds) & np.isnan(new_pds)
        pd_changed_rows = int(np.count_nonzero((old_pds != new_pds) & ~has_neither & rows))
    return SwapTable(_in_order(sets), {}, score_shifts, pd_changed_rows)


def rows_in_swap_set(old: Answers, new: Answers, old_answer: str, new_answer: str) -> Flags:
    """Which rows go from one answer to another. The answers are named as in a `SwapSet`."""
    was, now = (
        np.array([name == wanted for name in names])[positions]
        for (names, positions), wanted in zip(
            _comparable(old, new), (old_answer, new_answer), strict=True
        )
    )
    return np.asarray(was & now)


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
        bad = np.full(len(old), np.nan)
        if self.target and (name := self.target.names[0]) in old_table:
            known = self.target.classes_of(old_table[name]).astype(bool)
            labels = {name: old_table[name][known]}
            bad[known] = outcomes(self.target, labels) == self.target.bad_class
        answers = Answers(self._old, old), Answers(self._new, new)
        chunk = swaps_between(*answers, bad, np.ones(len(bad), bool))
        for swap in chunk.sets:
            self._rows[swap.old, swap.new] += swap.rows
            self._with_outcome[swap.old, swap.new] += swap.rows_with_outcome
            self._bad[swap.old, swap.new] += swap.bad_rows
        self._score_shifts.update(chunk.score_shifts)
        self._pd_changed_rows += chunk.pd_changed_rows

    def result(self) -> SwapTable:
        """The counts of all the rows added so far."""
        sets = (
            SwapSet(*pair, rows, self._with_outcome[pair], self._bad[pair])
            for pair, rows in self._rows.items()
        )
        return SwapTable(
            _in_order(sets), dict(self._unseen), dict(self._score_shifts), self._pd_changed_rows
        )


def _in_order(sets: Iterable[SwapSet]) -> tuple[SwapSet, ...]:
    return tuple(sorted(sets, key=lambda swap: (swap.old == swap.new, swap.old, swap.new)))


def _comparable(old: Answers, new: Answers) -> list[tuple[Sequence[str], Indices]]:
    """For each model, the names of its answers and each row's position among them."""
    if old.actions is not None and new.actions is not None:
        names = [action.value for action in Action]
        return [(names, old.actions), (names, new.actions)]
    if old.model.target.classes:
        return [(own.model.target.classes, own.decisions.classes) for own in (old, new)]
    before, after = (own.decisions.outputs[:, 0] for own in (old, new))
    moved = np.select([after > before, after < before], [1, 2], 0)
    return [(["value"], np.zeros_like(moved)), (["value", "higher", "lower"], moved)]
