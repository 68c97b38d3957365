"""Searches for recourse when some changeable inputs are linked.

For each set of linked inputs, it tries a grid of their values and groups the variants by the cells
that their features fall in. The model treats a whole group alike, so only its nearest variant goes
on. If that is not approved, the exact search adds changes of the free inputs.

All of this work waits in one queue, ordered by the fewest changes and the shortest distance that it
could lead to. So the best options come out first, and the rest of the work is never done.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from heapq import heappop, heappush
from itertools import combinations, count
from typing import Protocol

import numpy as np

from loe_serve.lending.reasons.boxes import CutShortError, search_checkpoint
from loe_serve.lending.reasons.derived.advice import Advice, Choices
from loe_serve.lending.reasons.derived.trials import encoded, value_at, variants
from loe_serve.lending.reasons.results import Recourse, RecourseOption
from loe_serve.model.cells import Cells
from loe_serve.model.columns import Columns
from loe_serve.model.decisions import Decision
from loe_serve.model.model import Model
from loe_serve.model.policy import Action
from loe_serve.model.values import Flags, Row

MAX_GRID_ROWS = 20_000
MAX_GRIDS = 128
MAX_EXACT_SEARCHES = 2_000


class ExactSearch(Protocol):
    """The search of one kind of model, which moves each feature alone."""

    def fixes(self, row: Row, changeable: Collection[str]) -> Iterator[Row]:
        """Yield the new values of each minimal fix, the best first. May raise CutShortError."""

    def verified(self, decision: Decision, changes: Row) -> RecourseOption:
        """The option for some changes. A ModelError is raised unless the model approves them."""


class LinkedRecourse:
    """Finds recourse under one model, whose changeable inputs are `linked` or `free`."""

    def __init__(
        self, model: Model, exact: ExactSearch, linked: Sequence[str], free: Collection[str]
    ) -> None:
        self.model, self.exact, self.linked = model, exact, linked
        read = (*model.inputs.required, *model.inputs.optional)
        self.free = [feature.name for feature in read if feature.name in free]
        self.advice = Advice(model, [*linked, *self.free])
        moved = [*linked, *(feature.name for feature in model.inputs.derived)]
        self.cells = [Cells.cut_by(model.by_name[name], model.clauses) for name in moved]

    def recourse(self, decision: Decision, max_options: int) -> Recourse:
        """The best options that the search finds, by size, distance and then name."""
        search = _Search(self, decision)
        options = tuple(self.exact.verified(decision, fix) for fix in search.run(max_options))
        return Recourse(options, search.cut_short, approximate=True)


class _Search:
    """One applicant's search."""

    def __init__(self, shared: LinkedRecourse, decision: Decision) -> None:
        self._shared, self._decision, self._row = shared, decision, decision.row
        self._model, self._advice = shared.model, shared.advice
        choices = {name: self._advice.choices(decision, name) for name in shared.linked}
        self._choices = {name: own for name, own in choices.items() if len(own.values)}
        self._queue: list[tuple[int, float, int, Collection[str], Callable[[], None]]] = []
        self._arrival, self._grids, self._exact_searches = count(), count(), count()
        self._found: list[Row] = []
        self.cut_short = False

    def run(self, wanted: int) -> list[Row]:
        """The changes of the best options."""
        self._add(1, 0.0, (), partial(self._start_exact_search, {}))
        self._add(1, 0.0, (), partial(self._add_grids, 1))
        while self._queue and len(self._found) < wanted:
            *_, names, work = heappop(self._queue)
            if not self._holds_a_fix(names):
                search_checkpoint.get()()
                try:
                    work()
                except CutShortError:
                    self.cut_short = True
        return sorted(self._found, key=lambda fix: (len(fix), self._distance(fix), sorted(fix)))

    def _add(
        self, size: int, distance: float, names: Collection[str], work: Callable[[], None]
    ) -> None:
        """Queue work whose options change `names`, and have at least this size and distance."""
        heappush(self._queue, (size, distance, next(self._arrival), names, work))

    def _holds_a_fix(self, names: Collection[str]) -> bool:
        return any(all(name in names for name in fix) for fix in self._found)

    def _add_grids(self, size: int) -> None:
        for names in combinations(self._choices, size):
            if next(self._grids) >= MAX_GRIDS:
                raise CutShortError
            self._add(size, 0.0, names, partial(self._try_grid, names))
        if size < len(self._choices):
            self._add(size + 1, 0.0, (), partial(self._add_grids, size + 1))

    def _try_grid(self, names: Sequence[str]) -> None:
        """Change all of these linked inputs, and queue the nearest variant of each group."""
        axes = _thinned([self._choices[name] for name in names])
        picks = np.indices([len(axis.values) for axis in axes]).reshape(len(axes), -1)
        columns = [axis.values[own] for axis, own in zip(axes, picks, strict=True)]
        distances = np.sum([a.distances[own] for a, own in zip(axes, picks, strict=True)], axis=0)
        table = variants(self._model, self._row, dict(zip(names, columns, strict=True)))
        order = np.argsort(distances, kind="stable")
        order = order[self._advice.is_plausible(self._row, table)[order]]
        groups = np.zeros(len(order), dtype=np.intp)
        for cells in self._shared.cells:
            finer = groups * len(cells) + cells.indices(table[cells.feature.name][order])
            groups = np.unique(finer, return_inverse=True)[1]
        nearest = order[np.unique(groups, return_index=True)[1]]
        for at, is_approved in zip(nearest, self._approved(table.take(nearest)), strict=True):
            changes = {name: value_at(table, name, at) for name in names}
            if is_approved:
                self._add(len(names), distances[at], names, partial(self._keep, changes))
            elif self._shared.free:
                work = partial(self._start_exact_search, changes)
                self._add(len(names) + 1, distances[at], names, work)

    def _start_exact_search(self, linked: Row) -> None:
        if not self._shared.free:
            return
        if next(self._exact_searches) >= MAX_EXACT_SEARCHES:
            raise CutShortError
        row = self._model.inputs.feature_row(self._row | linked)
        self._add_next_fix(linked, self._shared.exact.fixes(row, self._shared.free))

    def _add_next_fix(self, linked: Row, fixes: Iterator[Row]) -> None:
        """Queue the next fix that the free inputs add to some changes of the linked ones."""
        if (fix := next(fixes, None)) is not None:
            changes = linked | fix
            size, distance = len(changes), self._distance(changes)
            self._add(size, distance, changes, partial(self._keep, changes))
            self._add(size, distance, linked, partial(self._add_next_fix, linked, fixes))

    def _keep(self, changes: Row) -> None:
        """Keep an approved set of changes, after making each as small and round as it can be."""
        before = None
        while changes != before:
            before = changes
            for name in before:
                changes = self._eased(changes, name)
        if not self._holds_a_fix(changes):
            self._found = [fix for fix in self._found if not fix.keys() >= changes.keys()]
            self._found.append({n: changes[n] for n in self._model.by_name if n in changes})

    def _eased(self, changes: Row, name: str) -> Row:
        """Move one input back to its nearest value that is still approved, or leave it alone."""
        start = encoded(self._model.by_name[name], [self._row[name]])
        choices = self._choices.get(name) or self._advice.choices(self._decision, name)
        values = np.r_[start, choices.values]
        table = variants(self._model, self._row | changes, {name: values})
        is_option = self._approved(table) & self._advice.is_plausible(self._row, table)
        if not is_option[at := int(is_option.argmax())]:
            return changes
        others = {other: value for other, value in changes.items() if other != name}
        return others | {name: value_at(table, name, at)} if at else others

    def _approved(self, table: Columns) -> Flags:
        flags: Flags = self._model.actions(table) == Action.APPROVE.value
        return flags

    def _distance(self, changes: Row) -> float:
        features = [self._model.by_name[name] for name in changes]
        return sum(
            float(self._advice.distances(self._decision, own, encoded(own, [changes[own.name]]))[0])
            for own in features
        )


def _thinned(axes: Sequence[Choices]) -> list[Choices]:
    """Keep evenly spaced values of each input, so that their grid fits `MAX_GRID_ROWS`."""
    thinned, room = list(axes), float(MAX_GRID_ROWS)
    shortest_first = sorted(range(len(axes)), key=lambda at: len(axes[at].values))
    for done, at in enumerate(shortest_first):
        values, distances = axes[at]
        size = min(len(values), max(2, int(room ** (1 / (len(axes) - done)))))
        kept = np.argsort(values)[np.linspace(0, len(values) - 1, size).round().astype(int)]
        thinned[at], room = Choices(values[kept], distances[kept]), room / size
    return thinned
