"""Gives the reasons for every row of a table, exactly as the `Advisor` gives them for one."""

from collections import defaultdict
from itertools import count
from typing import NamedTuple

import numpy as np

from loe_serve.lending.reasons.advisor import Advisor
from loe_serve.lending.reasons.rankings import NO_ENTRY, Ranking, Steps, packed_left
from loe_serve.lending.reasons.results import Reason, ReasonBasis
from loe_serve.lending.reasons.wording import ReasonWording
from loe_serve.model.clauses import all_hold
from loe_serve.model.columns import Columns
from loe_serve.model.model import Model
from loe_serve.model.policy import Action
from loe_serve.model.results import ResultColumns
from loe_serve.model.values import Flags, Indices

BASES = (None, *ReasonBasis)
"""What each number in `ReasonTable.bases` stands for."""

_ROWS_RANKED_TOGETHER = 1024


class ReasonTable(NamedTuple):
    """Every reason of every row of a table."""

    reasons: list[Reason]
    """The distinct reasons. Some may belong to no row."""
    positions: Indices
    """Each row's positions in `reasons`, the most important first and then NO_ENTRY."""
    bases: Indices
    """Each row's position in BASES. An approval's is 0."""


class TableAdvisor(Advisor):
    """An advisor that also explains whole tables."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._model = model

    def table_reasons(self, columns: Columns, results: ResultColumns) -> Steps[ReasonTable]:
        """Find the reasons of a table that `Model.read` returned, and whose `results` are known.

        Most rows are ranked and worded together. The rest, such as those with a knock-out or an
        unseen value, are explained one by one.
        """
        table = _Builder(self._wording, len(columns))
        refused: Flags = np.asarray(results.actions != Action.APPROVE.value)
        plain = np.flatnonzero(refused & ~_is_exceptional(self._model, columns))
        for start in range(0, len(plain), _ROWS_RANKED_TOGETHER):
            rows = plain[start : start + _ROWS_RANKED_TOGETHER]
            own = columns.take(rows)
            ranking = yield from self._search.rank_table(own, results.decisions, rows)
            yield from table.add_ranked(rows, own, ranking)
        rest = np.flatnonzero(refused & (table.bases == 0))
        for at, row in zip(rest.tolist(), columns.rows(rest), strict=True):
            reasons, basis = self.reasons(self._model.decide_row(row))
            table.add(at, reasons)
            table.bases[at] = BASES.index(basis)
            yield
        return ReasonTable(list(table.numbers), table.positions, table.bases)


def _is_exceptional(model: Model, columns: Columns) -> Flags:
    """Which rows meet a knock-out or a referral, or have a value that the policy doubts."""
    engine = model.policy_engine
    policy = engine.policy
    flags = ~all_hold(list(engine.validity.values()), columns)
    for feature in model.used:
        flags |= columns.unseen(feature.name)
    for name in policy.tested:
        flags |= columns.missing(name)
    for clauses in (
        *(k.clauses for k in policy.knock_outs),
        *(r.clauses for r in policy.referrals),
    ):
        flags |= all_hold(clauses, columns)
    return flags


class _Builder:
    """Collects rows' reasons, and numbers the distinct ones."""

    def __init__(self, wording: ReasonWording, rows: int) -> None:
        self._wording = wording
        self.numbers: dict[Reason, int] = defaultdict(count().__next__)
        self.positions = np.full((rows, 1), NO_ENTRY)
        self.bases = np.zeros(rows, np.intp)

    def add(self, row: int, reasons: tuple[Reason, ...] | list[Reason]) -> None:
        self._widen(len(reasons))
        filling = [NO_ENTRY] * (self.positions.shape[1] - len(reasons))
        self.positions[row] = [*map(self.numbers.__getitem__, reasons), *filling]

    def add_ranked(self, rows: Indices, columns: Columns, ranking: Ranking) -> Steps[None]:
        """Word the ranked features. A row that this cannot settle keeps the basis 0."""
        if not ranking.names:
            return
        # The extra last column is the one that NO_ENTRY finds.
        worded = np.full((len(rows), len(ranking.names) + 1), NO_ENTRY)
        unsettled = np.zeros(len(rows), bool)
        for at, name in enumerate(ranking.names):
            usual, by_value, is_traced = self._wording.choices(name)
            worded[:, at] = self.numbers[usual]
            for value, reason in by_value.items():
                found = columns.missing(name) if value is None else columns[name] == value
                if found.any():
                    worded[found, at] = self.numbers[reason] if reason else NO_ENTRY
            if is_traced:
                unsettled |= columns.missing(name)
        ordered = np.take_along_axis(worded, ranking.order, axis=1)
        positions = packed_left(ordered, ordered != NO_ENTRY)
        settled = ~unsettled & (positions[:, 0] != NO_ENTRY)
        rows, positions = rows[settled], positions[settled]
        self._widen(positions.shape[1])
        self.positions[rows, : positions.shape[1]] = positions
        self.bases[rows] = BASES.index(ranking.basis)
        yield from self._merge_same_texts(rows, positions)

    def _merge_same_texts(self, rows: Indices, positions: Indices) -> Steps[None]:
        reasons = list(self.numbers)
        texts = {reason.text: number for number, reason in enumerate(reasons)}
        if len(texts) < len(reasons):
            same = np.array([*(texts[reason.text] for reason in reasons), NO_ENTRY])[positions]
            same.sort(axis=1)
            repeats = ((same[:, 1:] == same[:, :-1]) & (same[:, 1:] != NO_ENTRY)).any(axis=1)
            for row, own in zip(rows[repeats].tolist(), positions[repeats].tolist(), strict=True):
                self.add(row, self._wording.merged([reasons[at] for at in own if at != NO_ENTRY]))
                yield
        yield

    def _widen(self, width: int) -> None:
        if (extra := width - self.positions.shape[1]) > 0:
            filling = np.full((len(self.positions), extra), NO_ENTRY)
            self.positions = np.hstack([self.positions, filling])
