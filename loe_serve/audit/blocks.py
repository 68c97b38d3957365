"""Prepares a batch to be recorded as one block: a single link of the chain, with an ID a row."""

import os
from collections.abc import Sequence
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loe_serve.audit.chunks import ABSENT, LEAF_BYTES, ROWS_PER_CHUNK, PersonalRows, used_values
from loe_serve.audit.records import SALT_BYTES, Entry, Event, SealedChunk
from loe_serve.v1.audit_pb2 import Block, ChunkHeader, RecordHeader


class Coded(NamedTuple):
    """A column of serialised messages. Row `i` has `values[codes[i]]`."""

    values: Sequence[bytes]
    codes: NDArray[np.integer[Any]]


def block_entry(
    events: Coded,
    number_names: Sequence[str],
    numbers: NDArray[np.float64],
    fragments: Sequence[Coded] = (),
    subjects: Sequence[str] = (),
    *,
    absent: NDArray[np.bool_] | None = None,
    request_id: str = "",
    caller: str = "",
) -> Entry:
    """Salt and hash a batch of one or more rows, as one entry for `Writer` or `GroupCommit`.

    The entry's receipt is the first row's ID, from which `chunks.row_ids` gives them all. If the
    request ID is taken, the receipt is the decision that holds it. When that has a
    `header.block_id`, `Store.block_records` reads the rest of its block.

    Parameters
    ----------
    events : Coded
        Each row's `Event.header_part`: its model, and its outcome or refusal.
    number_names : sequence of str
        The names of the inputs in `numbers`.
    numbers : ndarray of shape (rows, len(number_names))
        The inputs that are numbers. NaN is recorded as null.
    fragments : sequence of Coded
        The rest of each row's payload, as serialised RecordPayloads that are merged in order: say
        one column for each text input, one for the warnings and one for each rank of reason. Empty
        bytes add nothing. The fewer distinct values, the smaller and quicker the block.
    subjects : sequence of str
        Each row's subject, or none at all.
    absent : ndarray of the shape of `numbers`, optional
        True where a number is to be left out of the row's inputs.
    request_id : str
        The ID of the whole batch.
    caller : str
        Who sent the batch.
    """
    rows = len(events.codes)
    if not rows or numbers.shape != (rows, len(number_names)) or len(subjects) not in (0, rows):
        raise ValueError("a block needs at least one row, and columns of one length")
    numbers = np.array(numbers, np.float64, order="C")
    numbers[np.isnan(numbers)] = np.nan  # a caller's NaN may have the sign that means absent
    if absent is not None:
        numbers[absent] = ABSENT
    salts = np.frombuffer(os.urandom(SALT_BYTES * rows), np.uint8).reshape(rows, SALT_BYTES)
    positions = (np.arange(rows) % ROWS_PER_CHUNK).astype(np.uint8)
    shared, codes = _pooled(fragments, rows)
    leaves = PersonalRows(positions, salts, numbers, subjects, codes, shared).leaves()
    chunks = []
    for start in range(0, rows, ROWS_PER_CHUNK):
        own = slice(start, start + ROWS_PER_CHUNK)
        personal = PersonalRows(
            positions[own], salts[own], numbers[own], subjects[own], codes[own], shared
        )
        used, event_codes = used_values(events.values, events.codes[own].astype(np.intp))
        prefix = os.path.commonprefix(used) or b""  # noqa: RUF071 (these are not paths)
        header = ChunkHeader(
            leaves=leaves[own.start * LEAF_BYTES : own.stop * LEAF_BYTES],
            event_prefix=prefix,
            events=[event[len(prefix) :] for event in used],
            event_codes=event_codes.astype(np.uint8).tobytes(),
            number_names=number_names,
            fragments_per_row=len(fragments),
        ).SerializeToString()
        chunks.append(
            SealedChunk(len(event_codes), header, personal.subject_key(), personal.serialise())
        )
    block = Block(rows=rows, chunk_hashes=[sha256(chunk.header).digest() for chunk in chunks])
    event = Event.of(RecordHeader(block=block))
    return Entry(event, request_id, "", b"", caller=caller, chunks=chunks)


def _pooled(columns: Sequence[Coded], rows: int) -> tuple[list[bytes], NDArray[np.intp]]:
    """The distinct values of all the columns, and each row's indexes of them."""
    pool: dict[bytes, int] = {}
    codes = np.empty((rows, len(columns)), np.intp)
    for index, column in enumerate(columns):
        pooled = [pool.setdefault(value, len(pool)) for value in column.values]
        codes[:, index] = np.array(pooled, np.intp)[column.codes]
    return list(pool), codes
