"""Ranked resolution with the partial-coverage fallback, for one row and for a table."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np

from loe_serve.model.cells import Cells
from loe_serve.model.clauses import Clause, all_hold, all_seen
from loe_serve.model.columns import Columns
from loe_serve.model.features import Feature
from loe_serve.model.values import Flags, Indices, Row


class Resolver:
    """Finds the rule that fires, given the clauses of each rule in rank order.

    The first rule whose clauses all hold fires. If there is none, the rule with the largest share
    of true clauses fires, and the earlier one wins a tie.

    The last rule may be an "otherwise" rule, which has no clauses. It is resolved as if it asked,
    of each feature that the other rules test, for a value that training saw. `rules` holds it in
    that form. It takes no part in the fallback, which chooses among the first `contenders` rules.

    A row's *truth* is an integer with one bit for each clause of each rule, in order. The bit is
    set if the clause holds. `masks` has the bits of each rule, and `offsets` the position of its
    first bit.
    """

    def __init__(self, rules: Sequence[Sequence[Clause]], features: Mapping[str, Feature]) -> None:
        used = {clause.feature for rule in rules for clause in rule}
        seen = tuple(all_seen(feature) for name, feature in features.items() if name in used)
        self.contenders = sum(map(bool, rules))
        self.rules = rules = [rule or seen for rule in rules]
        clauses = [clause for rule in rules for clause in rule]
        self.cells = {
            name: Cells.cut_by(feature, clauses)
            for name, feature in features.items()
            if name in used
        }
        truths = {name: [0] * len(cells) for name, cells in self.cells.items()}
        for bit, clause in enumerate(clauses):
            for cell in self.cells[clause.feature].holding(clause):
                truths[clause.feature][cell] |= 1 << bit
        self._lookups = [(name, cells.index, truths[name]) for name, cells in self.cells.items()]
        self.offsets = list(accumulate((len(rule) for rule in rules), initial=0))[:-1]
        self.masks = [
            ((1 << len(rule)) - 1) << offset
            for rule, offset in zip(rules, self.offsets, strict=True)
        ]

    def truth(self, row: Row) -> int:
        """The bits of the clauses that hold for a row."""
        truth = 0
        for name, cell_of, truths in self._lookups:
            truth |= truths[cell_of(row[name])]
        return truth

    def resolve(self, truth: int) -> tuple[int, bool]:
        """The position of the rule that fires, and whether the match is partial."""
        for index, mask in enumerate(self.masks):
            if truth & mask == mask:
                return index, False
        # Division rounds correctly, so equal fractions such as 1/2 and 2/4 tie exactly.
        masks = self.masks[: self.contenders]
        shares = [(truth & mask).bit_count() / mask.bit_count() for mask in masks]
        return shares.index(max(shares)), True

    def resolve_table(self, columns: Columns) -> tuple[Indices, Flags]:
        """For every row, the position of the rule that fires and whether the match is partial."""
        fired = self._first_full(columns)
        partial = fired == len(self.rules)
        if partial.any():
            gaps = np.flatnonzero(partial)
            fired[gaps] = self._best_partial(columns.take(gaps))
        return fired, partial

    def _first_full(self, columns: Columns) -> Indices:
        # The position of the first rule that holds is the number of rules that fail before it.
        # Counting those is quicker in numpy than assigning through a mask.
        failed = np.zeros(len(columns), dtype=np.min_scalar_type(len(self.rules)))
        undecided = np.ones(len(columns), dtype=bool)
        for rule in self.rules:
            undecided &= ~all_hold(rule, columns)
            failed += undecided.view(np.uint8)
        return failed.astype(np.intp)

    def _best_partial(self, columns: Columns) -> Indices:
        best = np.zeros(len(columns), dtype=np.intp)
        best_share = np.zeros(len(columns))
        for index, rule in enumerate(self.rules[: self.contenders]):
            share = sum(clause.mask(columns) for clause in rule) / len(rule)
            best[share > best_share] = index
            np.maximum(best_share, share, out=best_share)
        return best
