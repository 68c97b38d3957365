"""Tables in the model's terms: float64 for numbers, and integer codes for categories."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loe_serve.errors import DataError
from loe_serve.model.features import Feature
from loe_serve.model.four_byte import as_decimals
from loe_serve.model.values import Flags, Floats, Indices, Row

MISSING_CODE = -1
UNSEEN_CODE = -2
# Small enough that a chunk stays in the processor's cache while every clause reads it.
CHUNK_ROWS = 32_768
_COPY_ROWS = 2_048

Column = NDArray[Any]


class Columns:
    """Typed columns of equal length. A category's code is its position in the feature."""

    def __init__(self, features: Sequence[Feature], arrays: Sequence[Column], rows: int) -> None:
        self.features = {feature.name: feature for feature in features}
        self._arrays = dict(zip(self.features, arrays, strict=True))
        self._rows = rows
        self._sorted: dict[str, Floats] = {}

    def __len__(self) -> int:
        return self._rows

    def __getitem__(self, name: str) -> Column:
        return self._arrays[name]

    def take(self, rows: slice | Indices | Flags) -> "Columns":
        """A new table of the chosen rows."""
        if isinstance(rows, np.ndarray) and rows.dtype == bool:
            rows = np.flatnonzero(rows)  # Positions are several times quicker than a mask.
        arrays = [np.ascontiguousarray(array[rows]) for array in self._arrays.values()]
        count = len(arrays[0]) if arrays else len(np.arange(self._rows)[rows])
        return Columns(list(self.features.values()), arrays, count)

    def rows(self, positions: Indices) -> Iterator[Row]:
        """The chosen rows, as `Model.decide_row` takes them. An unknown category is empty text."""
        values = [
            np.where(np.isnan(own), np.array(None), own).tolist()
            if feature.is_number
            else _objects((*feature.categories, "", None))[own].tolist()
            for feature in self.features.values()
            for own in [self[feature.name][positions]]
        ]
        if not values:
            return ({} for _ in positions)
        return (dict(zip(self.features, row, strict=True)) for row in zip(*values, strict=True))

    def sorted_numbers(self, name: str) -> Floats:
        """A numeric feature's values in rising order, without missing and special ones.

        The result is cached, so do not change it.
        """
        if name not in self._sorted:
            self._sorted[name] = np.sort(self[name][self.features[name].ordinary(self[name])])
        return self._sorted[name]

    def missing(self, name: str) -> Flags:
        """Which rows have no value for a feature."""
        column = self[name]
        return np.isnan(column) if self.features[name].is_number else column == MISSING_CODE

    def unseen(self, name: str) -> Flags:
        """Which rows hold a value that training never saw. `Feature.was_seen` tests one value."""
        feature, column = self.features[name], self[name]
        if not feature.is_number:
            values = (*feature.categories, "", None)  # in code order: -2 is unseen, -1 is missing
            return np.array([not feature.was_seen(value) for value in values])[column]
        flags = np.zeros(len(column), bool) if feature.profile.marks else feature.ordinary(column)
        if not feature.was_seen(None):
            flags |= np.isnan(column)
        for code in set(feature.special_values) - feature.seen_listed:
            flags |= column == code
        return flags

    def count_unseen(self, ignored: Collection[str] = ()) -> Counter[str]:
        """Count, by feature, the rows with a value that training never saw.

        The `ignored` features are not counted. It raises a DataError if any number is infinite.
        """
        counts: Counter[str] = Counter()
        for name, feature in self.features.items():
            if feature.is_number:
                is_plain = bool(np.isfinite(self[name]).all())
                if not is_plain:
                    refuse_infinity(feature, self[name])
                if is_plain and feature.profile.marks and all(feature.profile.listed_rows):
                    continue
            if name not in ignored:
                counts[name] = int(np.count_nonzero(self.unseen(name)))
        return +counts

    def chunks(self) -> Iterator["Columns"]:
        """The table in contiguous pieces of up to CHUNK_ROWS rows. An empty table gives one."""
        for start in range(0, max(self._rows, 1), CHUNK_ROWS):
            parts = [array[start : start + CHUNK_ROWS] for array in self._arrays.values()]
            rows = min(CHUNK_ROWS, self._rows - start)
            yield Columns(list(self.features.values()), _contiguous(parts, rows), rows)

    @classmethod
    def from_row(cls, features: Sequence[Feature], row: Row) -> "Columns":
        """A table of one row, whose values `Feature.read` has already checked."""
        arrays = [
            np.array([row[feature.name]], dtype=np.float64)
            if feature.is_number
            else np.array([_CategoryCodes(feature)[row[feature.name]]])
            for feature in features
        ]
        return cls(features, arrays, 1)


def read_columns(
    table: Any,
    contract: Sequence[Feature],
    needed: Sequence[Feature],
    optional: Sequence[Feature] = (),
) -> Columns:
    """Read the needed columns of a DataFrame, a mapping of columns, a list of rows or a 2-D array.

    Named columns are found by name. An array must hold every feature of the contract, in order.
    The `optional` numbers are read too, and are missing where the table lacks them. Infinities are
    left for `Columns.count_unseen` to refuse.
    """
    if isinstance(table, Sequence) and table and isinstance(table[0], Mapping):
        shared = set(table[0]).intersection(*table)
        shared.update(feature.name for feature in optional)
        table = {name: _objects([row.get(name) for row in table]) for name in shared}
    names = column_names(table)
    if names is None:
        if not getattr(getattr(table, "columns", None), "is_monotonic_increasing", True):
            raise DataError("the columns are numbered and out of order; give them names")
        matrix = as_matrix(table)
        if matrix.shape[1] != len(contract):
            raise DataError(f"expected {len(contract)} columns, got {matrix.shape[1]}")
        table = dict(zip((feature.name for feature in contract), matrix.T, strict=True))
        names = list(table)
    if absent := [feature.name for feature in needed if feature.name not in names]:
        raise DataError(f"the model needs the absent feature {', '.join(map(repr, absent))}")
    features = [*needed, *optional]
    arrays = {f.name: read_column(f, table[f.name]) for f in features if f.name in names}
    lengths = {len(array) for array in arrays.values()} or {len(table[names[0]]) if names else 0}
    if len(lengths) > 1:
        raise DataError(f"the columns differ in length: {sorted(lengths)}")
    rows = lengths.pop()
    filled = [arrays[f.name] if f.name in arrays else np.full(rows, np.nan) for f in features]
    return Columns(features, filled, rows)


def column_names(table: Any) -> list[str] | None:
    """A table's column names, or None if its columns are known by position."""
    names = list(table if isinstance(table, Mapping) else getattr(table, "columns", [None]))
    if not all(isinstance(name, str) for name in names):
        return None
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise DataError(f"two columns are named {twice!r}")
    return names


def as_matrix(table: Any) -> Column:
    matrix = np.asarray(table)
    if matrix.dtype.kind in "US" and not isinstance(table, np.ndarray):
        matrix = np.asarray(table, dtype=object)  # keeps the numbers in mixed lists as numbers
    if matrix.ndim != 2:
        raise DataError(f"expected a table with rows and columns, got {matrix.ndim} dimensions")
    return matrix


def as_column(values: Any) -> Column:
    return _objects(values) if isinstance(values, list | tuple) else np.asarray(values)


def read_column(feature: Feature, values: Any) -> Column:
    """Convert one column to float64 or to category codes. A bad value raises a DataError."""
    column = as_column(values)
    if column.ndim != 1:
        raise DataError(f"feature {feature.name!r} must be one column of values")
    if not feature.is_number:
        codes = _CategoryCodes(feature)
        if column.dtype == object:
            try:
                return np.fromiter(map(codes.__getitem__, column), np.int32, len(column))
            except TypeError:  # an unhashable cell
                column = _objects([feature.read(value) for value in column])
                return read_column(feature, column)
        distinct, inverse = np.unique(column, return_inverse=True)
        return np.array([codes[value] for value in distinct], dtype=np.int32)[inverse]
    if column.dtype.kind not in "fiu":
        return np.array([feature.read(value) for value in column], dtype=np.float64)
    if feature.forgiving and column.dtype == np.float32:
        return as_decimals(column)
    return column.astype(np.float64, copy=False)


def _contiguous(parts: list[Column], rows: int) -> list[Column]:
    """Copy any columns that are not contiguous in memory.

    Such columns come from a table that is stored row by row. They are copied together, a few
    thousand rows at a time, so that each row is fetched from memory only once.
    """
    copies = [part if part.flags.c_contiguous else np.empty(rows, part.dtype) for part in parts]
    pairs = [(copy, part) for copy, part in zip(copies, parts, strict=True) if copy is not part]
    if not pairs:
        return copies
    for start in range(0, rows, _COPY_ROWS):
        stop = start + _COPY_ROWS
        for copy, part in pairs:
            copy[start:stop] = part[start:stop]
    return copies


def distinct_rows(matrix: Column) -> tuple[Indices, Indices]:
    """The position of one of each of a matrix's distinct rows, and each row's place among those."""
    if not matrix.shape[1]:
        return np.zeros(min(len(matrix), 1), np.intp), np.zeros(len(matrix), np.intp)
    # Comparing whole rows as bytes is far quicker than `np.unique` with an axis.
    whole = np.ascontiguousarray(matrix).view(f"V{matrix.shape[1] * matrix.itemsize}").ravel()
    _, first, places = np.unique(whole, return_index=True, return_inverse=True)
    return first, places


def refuse_infinity(feature: Feature, column: Column) -> None:
    if np.isinf(column).any():
        raise DataError(f"feature {feature.name!r} takes a finite number, got infinity")


def _objects(values: Sequence[object]) -> Column:
    return np.fromiter(values, dtype=object, count=len(values))


class _CategoryCodes(dict[object, int]):
    """Maps any cell to its category's code.

    Only text and None are stored as keys, because True and 1 are equal as keys but are different
    categories. Other cells are converted to text on each look-up.
    """

    def __init__(self, feature: Feature) -> None:
        super().__init__((category, code) for code, category in enumerate(feature.categories))
        self[None] = MISSING_CODE
        self._feature = feature

    def __missing__(self, value: object) -> int:
        code = self.get(self._feature.read(value), UNSEEN_CODE)
        if type(value) is str:
            self[value] = code
        return code
