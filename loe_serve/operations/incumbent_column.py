"""Reads a column of the lender's present scores or decisions."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from loe_serve.errors import DataError
from loe_serve.evaluation.book import Book
from loe_serve.evaluation.incumbent import Higher, Incumbent
from loe_serve.model.columns import Column
from loe_serve.model.features import Feature, Kind
from loe_serve.model.model import Model
from loe_serve.model.policy import Action
from loe_serve.model.values import Flags, Floats
from loe_serve.operations.reading import read_whole_column
from loe_serve.tables.options import ReadOptions

_WORDS = {
    Action.APPROVE: ("approve", "approved", "accept", "accepted", "granted"),
    Action.REFER: ("refer", "referred", "review"),
    Action.DECLINE: ("decline", "declined", "reject", "rejected", "deny", "denied", "refused"),
}
_ACTIONS = {word: action for action, words in _WORDS.items() for word in words}
_MOST_LISTED = 8


@dataclass(frozen=True)
class IncumbentColumn:
    """Names the incumbent's column, and says how to read it."""

    name: str
    higher: Higher | None = None
    """The direction of a score. By default the outcomes must show it."""
    cut_off: float | None = None
    """The worst score that the incumbent approves."""
    approves: tuple[str, ...] = ()
    """The values that mean an approval. They make the column one of decisions."""
    declined_have_outcomes: bool = False
    """Whether the outcomes of declined applicants are real. By default they count as unknown."""


@dataclass(frozen=True)
class IncumbentValues:
    """The column's values. It holds either `scores` or the three masks of decisions."""

    column: IncumbentColumn
    scores: Floats | None
    judged: Flags
    approved: Flags
    never_lent: Flags
    """The applicants who were declined, so that no outcome can have been observed."""

    def incumbent(self, rows: Flags, book: Book) -> Incumbent:
        """The incumbent of some of the rows, whose outcomes are in `book`."""
        own = self.column
        if self.scores is None:
            return Incumbent.of_decisions(own.name, self.approved[rows], self.judged[rows])
        return Incumbent.of_scores(own.name, self.scores[rows], book, own.higher, own.cut_off)


def read_incumbent(
    column: IncumbentColumn, model: Model, data: Path, reading: ReadOptions
) -> IncumbentValues:
    """Read the column as decisions if it holds words or `approves` is given, else as scores."""
    name = column.name
    if name.casefold() in map(str.casefold, model.target.names):
        raise DataError(f"--incumbent {name!r} is the outcome; name another column")
    known = Feature(name, Kind.CATEGORY, categories=column.approves)
    cells = read_whole_column(known, data, reading, "--incumbent")
    values = sorted(set(cells.tolist()) - {None})
    if not values:
        raise DataError(f"the incumbent {name!r} is missing in every row")
    if column.approves or not any(character.isdigit() for v in values for character in v):
        return _decisions(column, cells, values)
    if len(values) <= 2 and not column.higher:
        raise _unclear(name, values)
    if column.declined_have_outcomes:
        raise DataError(f"--declined-have-outcomes is for decisions, but {name!r} holds scores")
    if column.cut_off is not None and not math.isfinite(column.cut_off):
        raise DataError("--incumbent-cut-off must be a finite number")
    scores = read_numbers(name, model, data, reading, "--incumbent")
    nobody = np.zeros(len(scores), bool)
    return IncumbentValues(column, scores, ~np.isnan(scores), nobody, nobody)


def read_numbers(name: str, model: Model, data: Path, reading: ReadOptions, flag: str) -> Floats:
    """Read a column of quantities. If the model has it too, its special codes count as missing."""
    own = (f for f in model.inputs.accepted if f.is_number and f.name.casefold() == name.casefold())
    feature = next(own, Feature(name, Kind.NUMBER))
    numbers = read_whole_column(feature, data, reading, flag)
    return np.where(feature.ordinary(numbers), numbers, np.nan)


def _decisions(column: IncumbentColumn, cells: Column, values: list[str]) -> IncumbentValues:
    name = column.name
    if column.higher or column.cut_off is not None:
        flag = "--incumbent-higher" if column.higher else "--incumbent-cut-off"
        raise DataError(f"{flag} is for a score, but {name!r} is read as decisions")
    actions = {value: _ACTIONS.get(value.casefold()) for value in values}
    if column.approves:
        if absent := set(column.approves) - set(values):
            raise DataError(
                f"--incumbent-approves names {min(absent)!r}, but {name!r} holds {_listed(values)}"
            )
        for value, action in actions.items():
            otherwise = Action.REFER if action is Action.REFER else Action.DECLINE
            actions[value] = Action.APPROVE if value in column.approves else otherwise
    elif None in actions.values():
        raise _unclear(name, values)
    taken = np.array([actions.get(cell) or "" for cell in cells.tolist()])
    never_lent = (taken == Action.DECLINE.value) & (not column.declined_have_outcomes)
    return IncumbentValues(column, None, taken != "", taken == Action.APPROVE.value, never_lent)


def _unclear(name: str, values: list[str]) -> DataError:
    return DataError(
        f"the incumbent {name!r} holds {_listed(values)}; "
        "name each value that means an approval with --incumbent-approves"
    )


def _listed(values: list[str]) -> str:
    shown = ", ".join(repr(value[:40]) for value in values[:_MOST_LISTED])
    return f"{shown} and more" if values[_MOST_LISTED:] else shown
