"""Serialises the parts of a batch's audit payloads, once for all the rows that share each."""

from collections.abc import Iterator, Sequence

import numpy as np

from loe_serve.audit import blocks
from loe_serve.lending.reasons.rankings import NO_ENTRY
from loe_serve.lending.reasons.table import ReasonTable
from loe_serve.model.values import Indices
from loe_serve.service.runtime.column_answers import SharedWarning
from loe_serve.service.runtime.column_inputs import Coded
from loe_serve.service.runtime.column_response import WIRE_BASES
from loe_serve.service.runtime.policy_answers import reason_parts
from loe_serve.v1.audit_pb2 import RecordPayload

_BASIS_FRAGMENTS = [RecordPayload(reason_basis=basis).SerializeToString() for basis in WIRE_BASES]


def input_fragments(name: str, column: Coded) -> blocks.Coded:
    """The fragments of an input that was not sent as numbers."""
    payload, fragments = RecordPayload(), []
    for value in column.values:
        payload.inputs.fields[name].CopyFrom(value)
        fragments.append(payload.SerializeToString())
    return blocks.Coded(fragments, column.codes)


def warning_fragments(warnings: Sequence[SharedWarning], rows: int) -> Iterator[blocks.Coded]:
    """A column for each row's first warning, one for its second, and so on."""
    if not warnings:
        return
    counts = np.zeros(rows, np.intp)
    most = np.bincount(np.concatenate([own.rows for own in warnings])).max()
    positions = np.full((rows, most), NO_ENTRY)
    for at, (_, own) in enumerate(warnings):
        positions[own, counts[own]] = at
        counts[own] += 1
    fragments = [RecordPayload(warnings=[own.warning]).SerializeToString() for own in warnings]
    yield from _by_rank(fragments, positions)


def reason_fragments(table: ReasonTable) -> Iterator[blocks.Coded]:
    """A column for the basis of each row's reasons, one for its first reason, and so on."""
    yield blocks.Coded(_BASIS_FRAGMENTS, table.bases)
    yield from _by_rank([reason_parts(reason)[1] for reason in table.reasons], table.positions)


def merged(parts: Sequence[tuple[Indices, blocks.Coded]], rows: int) -> blocks.Coded:
    """Make one column of several that each cover some rows. Any other row gets empty bytes."""
    if len(parts) == 1 and len(parts[0][0]) == rows:
        return parts[0][1]
    values, codes = [b""], np.zeros(rows, np.intp)
    for own, column in parts:
        codes[own] = column.codes + len(values)
        values += column.values
    return blocks.Coded(values, codes)


def _by_rank(fragments: list[bytes], positions: Indices) -> Iterator[blocks.Coded]:
    values = [b"", *fragments]
    for rank in np.flatnonzero((positions != NO_ENTRY).any(axis=0)):
        yield blocks.Coded(values, positions[:, rank] - NO_ENTRY)
