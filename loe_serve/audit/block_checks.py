"""Checks a block's chunks against its record, and its rows against their leaves."""

from collections.abc import Iterator
from hashlib import sha256

from loe_serve.audit.chunks import LEAF_BYTES, ROWS_PER_CHUNK, position_of
from loe_serve.audit.faults import Damage, DamagedRecord, LogFault
from loe_serve.audit.records import StoredRecord, chunk_id
from loe_serve.audit.store import Store
from loe_serve.audit.stored_chunk import DamagedChunkError, StoredChunk
from loe_serve.v1.audit_pb2 import Block


def check_block(store: Store, block_id: str, block: Block) -> Iterator[LogFault | StoredRecord]:
    """Yield a block's faults, and each row that can be read, to be checked like any record."""
    for index, expected in enumerate(block.chunk_hashes):
        own_id = chunk_id(block_id[:26], position_of(block_id) + index * ROWS_PER_CHUNK)
        chunk = store.blocks.chunk(own_id)
        if chunk is None:
            yield DamagedRecord(own_id[:32], Damage.MISSING_CHUNK)
            continue
        rows = min(ROWS_PER_CHUNK, block.rows - index * ROWS_PER_CHUNK)
        found = sha256(chunk.stored_header).digest(), chunk.block_id, chunk.row_count
        if found != (expected, block_id, rows):
            yield DamagedRecord(own_id[:32], Damage.ALTERED_CHUNK)
            continue
        try:
            yield from _check_payloads(chunk)
            yield from store.blocks.records(chunk, range(rows))
        except DamagedChunkError:
            yield DamagedRecord(own_id[:32], Damage.UNREADABLE_PAYLOAD)


def stray_chunks(store: Store) -> Iterator[LogFault]:
    """Find the chunks that no block's record accounts for."""
    for own_id, block_id, _ in store.blocks.extents():
        block = store.block(block_id)
        try:
            first, position = position_of(block_id), position_of(own_id)
        except (ValueError, TypeError):
            first = position = 0
            block = None
        starts = range(first, first + (block.rows if block else 0), ROWS_PER_CHUNK)
        if position not in starts or own_id != chunk_id(block_id[:26], position):
            yield DamagedRecord(str(own_id)[:32], Damage.STRAY_CHUNK)


def _check_payloads(chunk: StoredChunk) -> Iterator[LogFault]:
    if (rows := chunk.personal) is None:
        return
    found, signed = rows.leaves(), chunk.header.leaves
    for index, position in enumerate(rows.positions.tolist()):
        if _leaf(found, index) != _leaf(signed, position):
            yield DamagedRecord(chunk.ids[position], Damage.ALTERED_PAYLOAD)
    if chunk.subject_key != rows.subject_key():
        yield DamagedRecord(chunk.ids[0], Damage.WRONG_SUBJECT_KEY)


def _leaf(leaves: bytes, index: int) -> bytes:
    return leaves[index * LEAF_BYTES : (index + 1) * LEAF_BYTES]
