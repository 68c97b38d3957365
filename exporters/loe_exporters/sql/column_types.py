"""The boundary rows again, in the column types that real tables have."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow

from loe_exporters.input_probes import Table
from loe_serve.model.features import Feature
from loe_serve.model.four_byte import as_decimals
from loe_serve.model.model import Model

Stored = tuple[pyarrow.Array, np.ndarray]
"""A column as a table stores it, and the values that the model is to read from it."""

_LARGEST = 1e9
_MOST_ROWS = 3_000


def as_arrow(table: Table) -> pyarrow.Table:
    """The table with columns of doubles and of text."""
    return pyarrow.table({name: _plain(column) for name, column in table.items()})


def stored_tables(
    model: Model, probes: Table, has_types: bool
) -> Iterator[tuple[str, pyarrow.Table, Table]]:
    """For each type that some input can have: its name, a table with it, and the values meant.

    Without `has_types`, the engine is SQLite, which keeps a four-byte float only as a double.
    """
    rows = len(next(iter(probes.values())))
    chosen = np.random.default_rng(0).permutation(rows)[:_MOST_ROWS]
    some = {name: column[chosen] for name, column in probes.items()}
    operands = {name for feature in model.inputs.derived for name in feature.inputs}
    for type_name, store in _TYPES.items():
        skipped = operands if store is _four_bytes and not has_types else ()
        stored = {
            name: found
            for name, column in some.items()
            if name not in skipped and (found := store(model.by_name[name], column))
        }
        if stored:
            arrays = {name: _plain(column) for name, column in some.items()}
            arrays |= {name: array for name, (array, _) in stored.items()}
            yield (
                type_name,
                pyarrow.table(arrays),
                some | {n: own for n, (_, own) in stored.items()},
            )


def _plain(column: np.ndarray) -> pyarrow.Array:
    return pyarrow.array(column, pyarrow.string() if column.dtype == object else pyarrow.float64())


def _rounded(column: np.ndarray, decimals: int) -> np.ndarray:
    return np.asarray(np.clip(column, -_LARGEST, _LARGEST).round(decimals))


def _category_as(feature: Feature, column: np.ndarray, values: dict[str, object]) -> Stored | None:
    """A column of categories stored as `values`, which are keyed by their text."""
    meant = {feature.read(text): value for text, value in values.items()}
    if not (feature.forgiving and feature.categories and set(feature.categories) <= set(meant)):
        return None
    read = [own if own in feature.categories else None for own in map(feature.read, column)]
    return pyarrow.array([own and meant[own] for own in read]), np.array(read, object)


def _boolean(feature: Feature, column: np.ndarray) -> Stored | None:
    if not feature.is_number:
        return _category_as(feature, column, {"true": True, "false": False})
    if not feature.is_flag:
        return None
    flags, is_missing = column > 0.5, np.isnan(column)
    return pyarrow.array(flags, mask=is_missing), np.where(is_missing, np.nan, flags)


def _padded(feature: Feature, column: np.ndarray) -> Stored | None:
    if feature.is_number or not feature.forgiving:
        return None
    width = max(map(len, feature.categories), default=0) + 2
    padded = np.array([own and own.ljust(width) for own in column], object)
    return _plain(padded), padded


def _decimal(feature: Feature, column: np.ndarray) -> Stored | None:
    if not feature.is_number:
        return None
    numbers = _rounded(column, 4)
    texts = [None if np.isnan(own) else f"{own:.4f}" for own in numbers.tolist()]
    return pyarrow.array(texts, pyarrow.string()).cast(pyarrow.decimal128(18, 4)), numbers


def _integer(feature: Feature, column: np.ndarray) -> Stored | None:
    if not feature.is_number:
        whole = [own for own in feature.categories if own.isdecimal() and len(own) < 10]
        return _category_as(feature, column, {str(int(own)): int(own) for own in whole})
    numbers = _rounded(column, 0)
    return pyarrow.array(numbers, from_pandas=True).cast(pyarrow.int32()), numbers


def _four_bytes(feature: Feature, column: np.ndarray) -> Stored | None:
    if not (feature.is_number and feature.forgiving):
        return None
    narrow = np.clip(column, -_LARGEST, _LARGEST).astype(np.float32)
    return pyarrow.array(narrow), as_decimals(narrow)


def _with_unit(feature: Feature, column: np.ndarray) -> Stored | None:
    if not (notation := feature.notation):
        return None
    numbers = _rounded(column, 4)
    marks = str.maketrans(".,", ",.") if notation.decimal_mark == "," else {}

    def written(number: float) -> str:
        digits = f"{abs(number):,.4f}".translate(marks)
        text = notation.example.replace(f"15{notation.decimal_mark}75", digits)
        return "n/a" if np.isnan(number) else f"({text})" if number < 0 else text

    return pyarrow.array([*map(written, numbers.tolist())]), numbers


_TYPES: dict[str, Callable[[Feature, np.ndarray], Stored | None]] = {
    "boolean": _boolean,
    "padded text": _padded,
    "decimal": _decimal,
    "integer": _integer,
    "four-byte float": _four_bytes,
    "text with a unit": _with_unit,
}
