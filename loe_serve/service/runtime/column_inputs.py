"""Reads the inputs of a batch that was sent as columns."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from google.protobuf.struct_pb2 import Value

from loe_serve.errors import DataError, LoeError, ServiceError
from loe_serve.model.columns import Column, as_column
from loe_serve.model.features import Feature
from loe_serve.model.model import Model
from loe_serve.model.packed import numbers_of
from loe_serve.model.values import Floats, Indices
from loe_serve.service.runtime.inputs import read_value
from loe_serve.service.runtime.limits import MAX_ID_CHARACTERS
from loe_serve.service.runtime.refusals import past_limit, refusal_for
from loe_serve.service.runtime.wire import value_message
from loe_serve.v1 import decision_pb2 as pb


class Coded(NamedTuple):
    """A column as its distinct values, and each row's position among them."""

    values: Sequence[Value]
    codes: Indices

    @classmethod
    def of_numbers(cls, numbers: Floats) -> "Coded":
        distinct, codes = np.unique(numbers, return_inverse=True)
        return cls([value_message(None if np.isnan(n) else n) for n in distinct.tolist()], codes)

    def take(self, rows: Indices | slice) -> "Coded":
        """The chosen rows, with only the values that they hold."""
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return Coded([self.values[at] for at in used.tolist()], codes)


class ReadTable(NamedTuple):
    """A batch's inputs as one model reads them."""

    table: dict[str, Column]
    """Each input that the model knows, as numbers or as categories. A faulty value is missing."""
    faults: dict[int, LoeError]
    """For each row that the model refuses, the error that `Decide` would give."""

    def require_sound(self) -> None:
        """Raise a ServiceError that names the first faulty row, if there is one."""
        if self.faults:
            row = min(self.faults)
            raise in_row(row, self.faults[row])


@dataclass(frozen=True)
class ColumnBatch:
    """The values of a batch as they were sent. In a column of numbers, NaN is missing."""

    columns: dict[str, Floats | Coded]
    subjects: Sequence[str]
    """One for each row, or none."""
    rows: int

    @classmethod
    def of(
        cls, request: pb.DecideColumnsRequest, names: Collection[str], max_rows: int
    ) -> "ColumnBatch":
        """Check the shape of a request, and keep the columns that have one of `names`."""
        if not request.columns:
            raise DataError("the request has no columns")
        columns: dict[str, Floats | Coded] = {}
        rows = _length(request.columns[0])
        if rows > max_rows:
            raise past_limit("the batch", rows, max_rows, "rows")
        for column in request.columns:
            if (name := column.name) not in names:
                continue
            if name in columns:
                raise DataError(f"two columns are named {name!r}")
            if _length(column) != rows:
                raise DataError(
                    f"column {name!r} has {_length(column):,} rows, and the first has {rows:,}"
                )
            is_coded = column.HasField("coded")
            columns[name] = _coded(column) if is_coded else numbers_of(column.numbers)
        return cls(columns, _subjects(request, rows), rows)

    def take(self, rows: Indices) -> "ColumnBatch":
        """A batch of the chosen rows, which must be in order."""
        if len(rows) == self.rows:
            return self
        subjects = [self.subjects[at] for at in rows.tolist()] if self.subjects else ()
        return ColumnBatch(
            {n: own.take(rows) for n, own in self.columns.items()}, subjects, len(rows)
        )

    def read(self, model: Model, max_text: int) -> ReadTable:
        """Check and convert each input that the model knows, even one that it does not use."""
        found = ReadTable({}, {})
        for feature in model.inputs.accepted:
            column = self.columns.get(feature.name)
            if isinstance(column, np.ndarray):
                if feature.is_number and not np.isinf(column).any():
                    found.table[feature.name] = column
                    continue
                column = Coded.of_numbers(column)
            if column is not None:
                found.table[feature.name] = _read_coded(feature, column, max_text, found.faults)
        return found


def in_row(row: int, error: LoeError) -> ServiceError:
    """Make the refusal of a batch from the error of one of its rows."""
    refusal = refusal_for(error)
    return ServiceError(refusal.status, f"row {row}: {refusal.message}")


def _length(column: pb.InputColumn) -> int:
    return len(column.coded.codes) or len(column.numbers.values)


def _coded(column: pb.InputColumn) -> Coded:
    column.DiscardUnknownFields()
    values, codes = column.coded.values, np.array(column.coded.codes[:], np.intp)
    if (beyond := np.flatnonzero(codes >= len(values))).size:
        fault = f"column {column.name!r} has a code beyond its {len(values):,} values"
        raise in_row(int(beyond[0]), DataError(fault))
    return Coded(values, codes).take(slice(None))


def _subjects(request: pb.DecideColumnsRequest, rows: int) -> list[str]:
    if len(request.subject_refs) not in (0, rows):
        raise DataError(f"there are {len(request.subject_refs):,} subject_refs for {rows:,} rows")
    subjects = request.subject_refs[:]
    if (longest := max(map(len, subjects), default=0)) > MAX_ID_CHARACTERS:
        error = past_limit("subject_ref", longest, MAX_ID_CHARACTERS, "characters")
        raise in_row([*map(len, subjects)].index(longest), error)
    return subjects if longest else []


def _read_coded(
    feature: Feature, column: Coded, max_text: int, faults: dict[int, LoeError]
) -> Column:
    """Read each distinct value once, and add the rows of those that are refused to `faults`."""
    values: list[object] = []
    errors: dict[int, LoeError] = {}
    for code, value in enumerate(column.values):
        try:
            if (size := len(value.string_value)) > max_text:
                raise past_limit(f"feature {feature.name!r}", size, max_text, "characters")
            values.append(read_value(feature, value))
        except (DataError, ServiceError) as error:
            values.append(None)
            errors[code] = error.with_traceback(None)
    if errors:
        for row in np.flatnonzero(np.isin(column.codes, list(errors))).tolist():
            faults.setdefault(row, errors[column.codes[row]])
    return (np.array(values, float) if feature.is_number else as_column(values))[column.codes]
