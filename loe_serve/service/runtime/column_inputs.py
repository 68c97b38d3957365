"""Reads the inputs of a batch that was sent as columns."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from math import isnan
from typing import NamedTuple

import numpy as np
from google.protobuf.struct_pb2 import Struct, Value

from loe_serve.errors import DataError, LoeError, ServiceError
from loe_serve.lending.reasons.rankings import Steps
from loe_serve.model.columns import Column, as_column
from loe_serve.model.features import Feature
from loe_serve.model.model import Model
from loe_serve.model.packed import numbers_of
from loe_serve.model.values import Floats, Indices
from loe_serve.service.runtime.inputs import read_value
from loe_serve.service.runtime.limits import MAX_BATCH_COLUMNS, MAX_ID_CHARACTERS
from loe_serve.service.runtime.refusals import past_limit, refusal_for
from loe_serve.service.runtime.wire import value_message
from loe_serve.v1 import decision_pb2 as pb


class Coded(NamedTuple):
    """A column as its distinct values, and each row's position among them."""

    values: Sequence[Value]
    codes: Indices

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


@dataclass(frozen=True)
class ColumnBatch:
    """The values of a batch as they were sent. In a column of numbers, NaN is missing."""

    columns: dict[str, Floats | Coded]
    subjects: Sequence[str]
    """One for each row, or none."""
    rows: int

    @classmethod
    def of(cls, request: pb.DecideColumnsRequest, names: Collection[str]) -> Steps["ColumnBatch"]:
        """Check the shape of a request, and keep the columns that have one of `names`."""
        if not request.columns:
            raise DataError("the request has no columns")
        if len(request.columns) > MAX_BATCH_COLUMNS:
            raise past_limit("the batch", len(request.columns), MAX_BATCH_COLUMNS, "columns")
        columns: dict[str, Floats | Coded] = {}
        rows = row_count(request)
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
            yield
        return cls(columns, _subjects(request, rows), rows)

    def take(self, rows: Indices) -> "ColumnBatch":
        """A batch of the chosen rows, which must be in order."""
        if len(rows) == self.rows:
            return self
        subjects = [self.subjects[at] for at in rows.tolist()] if self.subjects else ()
        return ColumnBatch(
            {n: own.take(rows) for n, own in self.columns.items()}, subjects, len(rows)
        )

    def read(self, model: Model, max_text: int) -> Steps[ReadTable]:
        """Check and convert each input that the model knows, even one that it does not use."""
        found = ReadTable({}, {})
        for feature in model.inputs.accepted:
            column = self.columns.get(feature.name)
            if isinstance(column, np.ndarray):
                if feature.is_number and not np.isinf(column).any():
                    found.table[feature.name] = column
                    continue
                column = as_coded(column)
            if column is not None:
                found.table[feature.name] = _read_coded(feature, column, max_text, found.faults)
                yield
        return found

    def structs(self) -> Iterator[Struct]:
        """Each row's inputs, as a request for that row alone would hold them."""
        coded = {name: as_coded(column) for name, column in self.columns.items()}
        for row in range(self.rows):
            yield Struct(fields={name: own.values[own.codes[row]] for name, own in coded.items()})


def as_coded(column: Floats | Coded) -> Coded:
    """Any column as its distinct values and their codes."""
    if isinstance(column, Coded):
        return column
    distinct, codes = np.unique(column, return_inverse=True)
    return Coded([value_message(None if isnan(n) else n) for n in distinct.tolist()], codes)


def row_count(request: pb.DecideColumnsRequest) -> int:
    """The length of a request's first column, which every other must match."""
    return _length(request.columns[0]) if request.columns else 0


class FaultyRowError(ServiceError):
    """The refusal of a batch, because of the error of one of its rows."""

    def __init__(self, row: int, error: LoeError) -> None:
        refusal = refusal_for(error)
        super().__init__(refusal.status, f"row {row}: {refusal.message}")
        self.row, self.cause = int(row), refusal.message


def _length(column: pb.InputColumn) -> int:
    return len(column.coded.codes) or len(column.numbers.values)


def _coded(column: pb.InputColumn) -> Coded:
    column.DiscardUnknownFields()
    values, codes = column.coded.values, np.array(column.coded.codes[:], np.intp)
    if (beyond := np.flatnonzero(codes >= len(values))).size:
        fault = f"column {column.name!r} has a code beyond its {len(values):,} values"
        raise FaultyRowError(int(beyond[0]), DataError(fault))
    return Coded(values, codes).take(slice(None))


def _subjects(request: pb.DecideColumnsRequest, rows: int) -> list[str]:
    if len(request.subject_refs) not in (0, rows):
        raise DataError(f"there are {len(request.subject_refs):,} subject_refs for {rows:,} rows")
    return checked_subjects(request.subject_refs[:])


def checked_subjects(subjects: list[str]) -> list[str]:
    """Refuse a subject that is too long. If all are empty, there are none."""
    if (longest := max(map(len, subjects), default=0)) > MAX_ID_CHARACTERS:
        error = past_limit("subject_ref", longest, MAX_ID_CHARACTERS, "characters")
        raise FaultyRowError([*map(len, subjects)].index(longest), error)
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
