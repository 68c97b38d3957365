"""Reads a whole file for training, and decides the kind of each column."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loe_serve.errors import DataError
from loe_serve.model.notation import Notation
from loe_serve.model.spellings import Spellings
from loe_serve.model.statuses import DeclaredStatuses, LoanStatus, StatusRole, status_classes
from loe_serve.model.values import Flags, text_form
from loe_serve.tables.categories import (
    CategoryMatcher,
    learn_categories,
    match_spellings,
    missing_spellings,
)
from loe_serve.tables.mistakes import doubtful_label, refuse_totals
from loe_serve.tables.numeric import NumberParser, missing_among_numbers
from loe_serve.tables.options import ReadOptions
from loe_serve.tables.raw import Block, RawColumn, is_blank, matches
from loe_serve.tables.screening import LOOKS_LIKE_AN_ID, reason_to_leave_out
from loe_serve.tables.spelling import category_text
from loe_serve.tables.table import TableFile


@dataclass(frozen=True)
class TrainingTable:
    """A file's features, target and weights, ready for training.

    `columns` holds the features in file order. Numbers are float64 with NaN for missing, and
    categories are object arrays of str or None. `target` is int64 for whole numbers, float64 for
    other numbers, bool, or an object array of str. `warnings` says what was left out or looked
    doubtful.
    """

    columns: dict[str, np.ndarray]
    target: np.ndarray
    weights: np.ndarray | None
    warnings: list[str]
    left_out: list[str]
    """The names of the file's columns that are not features, including the target."""
    statuses: tuple[LoanStatus, ...] = field(default=(), kw_only=True)
    """The target's values in the file, if `target` holds their classes, "bad" and "good"."""
    identifiers: tuple[str, ...] = field(default=(), kw_only=True)
    """The columns that were left out because they look like IDs."""
    notations: dict[str, Notation] = field(default_factory=dict, kw_only=True)
    """How the file writes each feature that is a percentage or an amount of money."""
    row_statuses: np.ndarray | None = field(default=None, kw_only=True)
    """Each row's value in the file, if there are `statuses`."""
    dates: np.ndarray | None = field(default=None, kw_only=True)
    """Each row's cell in the date column, if one was named."""

    def take(self, rows: Flags) -> "TrainingTable":
        """The table with only the chosen rows, and its bad and good statuses counted on those."""
        if rows.all():
            return self
        weights, labels, dates = (
            None if column is None else column[rows]
            for column in (self.weights, self.row_statuses, self.dates)
        )
        counts = Counter(() if labels is None else map(text_form, labels.tolist()))
        return replace(
            self,
            columns={name: column[rows] for name, column in self.columns.items()},
            target=self.target[rows],
            weights=weights,
            statuses=tuple(
                own if own.role is StatusRole.UNRESOLVED else replace(own, rows=counts[own.name])
                for own in self.statuses
            ),
            row_statuses=labels,
            dates=dates,
        )

    @property
    def number_columns(self) -> dict[str, np.ndarray]:
        """The features that hold numbers."""
        return {name: column for name, column in self.columns.items() if column.dtype != object}


def read_training_table(
    path: str | Path,
    options: ReadOptions,
    *,
    target: str,
    weight: str | None = None,
    ignore: Collection[str] = (),
    keep: Collection[str] = (),
    categories: Mapping[str, Sequence[str]] | None = None,
    statuses: DeclaredStatuses | None = None,
    date: str | None = None,
) -> TrainingTable:
    """Read a whole file, with every column but `target`, `weight` and `ignore` as a feature.

    Rows with no target are left out. So are columns with no name, and columns that are empty or
    look like IDs or dates unless `keep` names them. `categories` lists the categories of some
    columns. Those are read as a trained model reads them, even if they hold numbers.
    `statuses` may pool the target's values into bad and good, and leave out unresolved rows.
    `date` names a column that is read as text into `dates`, and is never a feature.
    """
    table = TableFile(path, options)
    table.require_header()
    target_at = table.position(target, "--target")
    weight_at = None if weight is None else table.position(weight, "--weight")
    if weight_at == target_at:
        raise DataError(f"--target and --weight both name column {target!r}")
    kept = {table.require(name, "--keep") for name in keep}
    unused = {"", table.names[target_at], *(table.require(name, "--ignore") for name in ignore)}
    date_at = None if date is None else table.position(date, "--date")
    if date_at is not None:
        if date_at in (target_at, weight_at) or table.names[date_at] in kept:
            raise DataError(
                f"{date!r} is the --date, so --target, --weight and --keep cannot name it"
            )
        unused.add(table.names[date_at])
    features = [
        table.position(name, "the header")
        for position, name in enumerate(table.names)
        if name not in unused and position != weight_at
    ]
    reader = _ColumnReader(table, options, target_at, features, (weight_at, date_at))
    reader.warnings += [
        f"--keep has no effect on {name!r}, which --ignore, --target or --weight also names"
        for name in sorted(kept - {table.names[position] for position in features})
    ]
    labels, found = reader.outcomes(target_at, statuses or DeclaredStatuses())
    weights = None if weight_at is None else reader.weights(weight_at)
    columns = {}
    for position in features:
        name = table.names[position]
        if categories and name in categories:
            columns[name] = reader.matched(position, categories[name])
            continue
        values = reader.feature(position, is_kept=name in kept)
        if values is not None:
            columns[name] = values
    if not columns:
        raise DataError("; ".join(["no column is left to learn from", *reader.warnings[:3]]))
    refuse_totals([labels, *columns.values()], reader.rows[-1])
    left_out = [name for name in table.names if name not in columns]
    return TrainingTable(
        columns,
        labels,
        weights,
        reader.warnings,
        left_out,
        statuses=found,
        notations=reader.notations,
        identifiers=tuple(reader.identifiers),
        row_statuses=reader.row_statuses,
        dates=None if date_at is None else reader.texts(date_at),
    )


class _ColumnReader:
    """Holds the rows that have a target, and converts their columns one at a time."""

    def __init__(
        self,
        table: TableFile,
        options: ReadOptions,
        target_at: int,
        features: list[int],
        others: Collection[int | None],
    ) -> None:
        self.row_statuses: np.ndarray | None = None
        self.warnings: list[str] = []
        self.identifiers: list[str] = []
        self._table = table
        self._options = options
        self._has_one_feature = len(features) == 1
        unnamed = (position for position, name in enumerate(table.names) if not name)
        needed = {target_at, *features, *unnamed, *(at for at in others if at is not None)}
        self._blocks = self._rows_with_target(list(table.blocks(needed)), target_at)
        self.rows = np.concatenate([block.rows for block in self._blocks])
        sample = [
            table.column(self._blocks[0], position)
            for position in (target_at, *features)
            if not table.is_text(position) and _is_string(self._blocks[0].columns[position])
        ]
        self._numbers = NumberParser(options, table.delimiter, sample)
        self.notations = self._numbers.notations
        for position, name in enumerate(table.names):
            if not name and not is_blank(self._column(position).text()).all():
                self.warnings.append(
                    f"column {position + 1} has no name and is left out; "
                    f"--rename {position + 1}=NAME keeps it"
                )

    def feature(self, position: int, *, is_kept: bool) -> np.ndarray | None:
        """A feature's values, or None, with a warning, if the column is left out."""
        column = self._column(position)
        reason = reason_to_leave_out(column, is_only_feature=self._has_one_feature)
        if reason and not is_kept:
            if reason == LOOKS_LIKE_AN_ID:
                self.identifiers.append(column.name)
            self.warnings.append(
                f"column {column.name!r} {reason} and is left out; --keep {column.name!r} keeps it"
            )
            return None
        return self._typed(column, position, is_feature=True)

    def matched(self, position: int, categories: Sequence[str]) -> np.ndarray:
        """A feature's values as categories, spelt as in `categories` wherever they match one."""
        return match_spellings(self._column(position), Spellings(categories), self._options)

    def outcomes(
        self, position: int, declared: DeclaredStatuses
    ) -> tuple[np.ndarray, tuple[LoanStatus, ...]]:
        """The target's values, and its statuses if they are pooled. Unresolved rows are dropped."""
        column, labels = self._column(position), self._target(position)
        statuses = declared.found_in(labels, column.name)
        if not statuses:
            if labels.dtype == object and (doubt := doubtful_label(column, labels)):
                self.warnings.append(doubt)
            return labels, ()
        classes = status_classes(statuses, labels)
        is_resolved = classes.astype(bool)
        self._blocks, self.rows = _where(self._blocks, is_resolved), self.rows[is_resolved]
        self.row_statuses = labels[is_resolved]
        return classes[is_resolved], statuses

    def texts(self, position: int) -> np.ndarray:
        """A column's cells as text, with None for missing."""
        missing = missing_spellings(self._options, is_text=False)
        return CategoryMatcher((), missing).match(self._column(position))

    def _target(self, position: int) -> np.ndarray:
        """The target's values, in the narrowest of the types that `TrainingTable` lists."""
        column = self._column(position)
        values = self._typed(column, position)
        if values.dtype == object:
            return np.asarray(values == "true") if set(values) <= {"true", "false"} else values
        if np.isnan(values).any():
            raise column.error(int(np.isnan(values).argmax()), "is not a number")
        is_whole = (values == np.rint(values)).all() and np.abs(values).max() <= 2**53
        return values.astype(np.int64) if is_whole else values

    def weights(self, position: int) -> np.ndarray:
        """The sample weights. Each must be a number from 0 up, and at least one above 0."""
        column = self._column(position)
        values = self._numbers.parse(column)
        unusable = ~(values >= 0)
        if unusable.any():
            raise column.error(
                int(unusable.argmax()), "cannot be a --weight, which is a number from 0 up"
            )
        if not values.any():
            raise DataError(f"column {column.name!r}: every --weight is 0")
        return values

    def _column(self, position: int) -> RawColumn:
        """One column's cells from all of the blocks."""
        return self._table.whole_column(self._blocks, position)

    def _typed(self, column: RawColumn, position: int, *, is_feature: bool = False) -> np.ndarray:
        """Read a column as numbers if it holds them, and otherwise as categories."""
        is_text = self._table.is_text(position)
        parse = self._numbers.learn if is_feature else self._numbers.parse_if_numbers
        values = None if is_text else parse(column)
        if values is None:
            return learn_categories(
                column, self._options, self.warnings, is_text=is_text, is_feature=is_feature
            )
        if _is_string(column.cells):
            zeros = column.cells.filter(pc.starts_with(column.cells, "0")).slice(0, 10_000)
            if (padded := matches(zeros, r"0\d+")).any():
                self.warnings.append(
                    f"column {column.name!r}: {zeros[int(padded.argmax())].as_py()!r} is read as "
                    f"a number; if it is a code, use --text {column.name!r}"
                )
        return values

    def _rows_with_target(self, blocks: list[Block], position: int) -> list[Block]:
        """Drop the rows that have no target from the blocks, with a warning."""
        self._blocks, self.rows = blocks, np.concatenate([block.rows for block in blocks])
        column = self._column(position)
        distinct, codes = column.distinct()
        is_text = self._table.is_text(position)
        missing = missing_spellings(self._options, is_text=is_text)
        gaps = np.array([category_text(cell) in missing for cell in distinct.to_pylist()])
        absent = gaps[codes]
        if not is_text:
            absent |= missing_among_numbers(column, self._options)
        if absent.all():
            raise DataError(f"the --target column {column.name!r} has no values")
        if absent.any():
            self.warnings.append(
                f"{absent.sum():,} of {len(absent):,} rows have no {column.name!r} and are left "
                f"out (the first is row {column.rows[absent.argmax()]})"
            )
        return _where(blocks, ~absent)


def _where(blocks: list[Block], kept: np.ndarray) -> list[Block]:
    """The blocks with only some of their rows. `kept` has a flag for each row of all the blocks."""
    parts = np.split(kept, np.cumsum([len(block.rows) for block in blocks[:-1]], dtype=int))
    return [block.where(part) for block, part in zip(blocks, parts, strict=True) if part.any()]


def _is_string(cells: pa.Array) -> bool:
    return bool(pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type))
