"""Finds, reads and erases the rows of a log's blocks."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from loe_serve.audit import schema
from loe_serve.audit.chunks import KEY_MARK, is_row_id, position_of, row_ids, subject_hash
from loe_serve.audit.filters import Conditions, Filter
from loe_serve.audit.records import CHUNK_SUFFIX, StoredRecord
from loe_serve.audit.stored_chunk import StoredChunk

if TYPE_CHECKING:
    from loe_serve.audit.store import Store

_CHUNKS_PER_PAGE = 16
_ROW_KINDS = frozenset({"decision", "refusal"})


class BlockRows:
    """The rows of a store's blocks. A log of format 1 has none."""

    def __init__(self, store: "Store") -> None:
        self._store = store
        self._select = schema.SELECT_CHUNKS.format_map(store.dialect)

    def chunks(
        self, conditions: Conditions, *, newest_first: bool = False
    ) -> Iterator[StoredChunk]:
        """Read the chunks that meet some conditions, in the order of their IDs."""
        if self._store.has_events():
            for row in self._store.scan(
                self._select, conditions, newest_first=newest_first, page_rows=_CHUNKS_PER_PAGE
            ):
                yield StoredChunk(*row)

    def chunk(self, chunk_id: str) -> StoredChunk | None:
        """Read one chunk by its ID, or return None if there is none."""
        return next(self.chunks({"decision_id = ?": (chunk_id,)}), None)

    def extents(self) -> Iterator[tuple[str, str, int]]:
        """Each chunk's ID, its block's ID and its number of rows, newest first."""
        if self._store.has_events():
            select = "SELECT decision_id, block_id, row_count FROM chunks"
            yield from self._store.scan(select, {}, newest_first=True)

    def records(self, chunk: StoredChunk, positions: Iterable[int]) -> Iterator[StoredRecord]:
        """Some of a chunk's rows, with their marks of erasure."""
        sql = "SELECT decision_id, erased_by FROM erasures WHERE decision_id BETWEEN ? AND ?"
        marks = self._store.query(sql, (min(chunk.ids, default=""), max(chunk.ids, default="")))
        return chunk.records(positions, dict(marks))

    def selected(self, only: Filter, *, newest_first: bool) -> Iterator[StoredRecord]:
        """The rows that meet a filter's `conditions`, in the order of their IDs."""
        if only.kinds is not None and not only.kinds & _ROW_KINDS:
            return
        conditions, keys = only.chunk_conditions(), only.subject_keys()
        if keys is not None:
            if not keys:
                return
            listed, hashes = self.lists_subject("subject_key", keys)
            # The index holds every chunk's key side by side, so this reads no payload.
            search = f"SELECT decision_id FROM payloads WHERE subject_key >= ? AND {listed}"
            conditions[f"decision_id IN ({search})"] = (KEY_MARK, *hashes)
        for chunk in self.chunks(conditions, newest_first=newest_first):
            positions: Sequence[int] = range(len(chunk.ids))
            if only.rule_id is not None:
                fired = {n for n, e in enumerate(chunk.events) if e.outcome.rule_id == only.rule_id}
                positions = [n for n, code in enumerate(chunk.header.event_codes) if code in fired]
            if keys is not None:
                subjects = chunk.subject_keys()
                positions = [n for n in positions if subjects.get(chunk.ids[n]) in keys]
            if positions:
                yield from self.records(chunk, positions[::-1] if newest_first else positions)

    def lists_subject(self, column: str, keys: Sequence[bytes]) -> tuple[str, list[bytes]]:
        """The SQL condition that a chunk may hold one of some subjects, and its parameters."""
        contains = self._store.dialect["contains"].format(column)
        return f"({' OR '.join([contains] * len(keys))})", [subject_hash(key) for key in keys]

    def locate(self, decision_ids: Iterable[str]) -> Iterator[tuple[str, list[str]]]:
        """The ID of each chunk that has rows among some IDs, with the IDs of those rows."""
        left = sorted(filter(is_row_id, set(decision_ids)))
        sql = (
            "SELECT decision_id, row_count FROM chunks WHERE decision_id <= ?"
            " ORDER BY decision_id DESC LIMIT 1"
        )
        while left and self._store.has_events():
            found = self._store.query(sql, (left[-1] + CHUNK_SUFFIX,))
            if not found:
                return
            # No other chunk starts between this one and the last ID, so those IDs are settled.
            ((chunk_id, count),) = found
            first_id, settled = chunk_id[:32], [left.pop()]
            while left and left[-1] >= first_id:
                settled.append(left.pop())
            if is_row_id(first_id) and isinstance(count, int):
                end = position_of(first_id) + count
                inside = [n for n in settled if n[:26] == first_id[:26] and position_of(n) < end]
                if inside:
                    yield chunk_id, inside

    def existing(self, decision_ids: Iterable[str]) -> set[str]:
        """Those of the IDs that are rows of a block."""
        return {one for _, inside in self.locate(decision_ids) for one in inside}

    def find_all(self, decision_ids: Iterable[str]) -> Iterator[StoredRecord]:
        """Read those of the IDs that are rows of a block."""
        for chunk, positions in self._holding(decision_ids):
            yield from self.records(chunk, positions)

    def subject_keys(self, decision_ids: Iterable[str]) -> dict[str, bytes | None]:
        """The subject of each of the IDs that is a row of a block and still has its payload."""
        found: dict[str, bytes | None] = {}
        for chunk, positions in self._holding(decision_ids):
            keys = chunk.subject_keys()
            found |= {own: keys[own] for n in positions if (own := chunk.ids[n]) in keys}
        return found

    def later_ids(self) -> Iterator[str]:
        """The IDs of all rows, newest first, except each block's first, which `records` has."""
        for chunk_id, block_id, count in self.extents():
            yield from (own for own in reversed(row_ids(chunk_id, count)) if own != block_id)

    def count_later_rows(self) -> int:
        """The number of `later_ids`."""
        return sum(count - own.startswith(block_id) for own, block_id, count in self.extents())

    def delete_payloads(self, decision_ids: Sequence[str]) -> None:
        """Write each chunk again without these rows. Call it inside an exclusive transaction."""
        for chunk, positions in self._holding(decision_ids):
            if chunk.personal is None:
                continue
            kept = chunk.personal.without(positions)
            self._store.delete_payload_rows([chunk.chunk_id])
            if len(kept.positions):
                row = (chunk.chunk_id, kept.subject_key(), b"", kept.serialise())
                self._store.query("INSERT INTO payloads VALUES (?, ?, ?, ?)", row)

    def _holding(self, decision_ids: Iterable[str]) -> Iterator[tuple[StoredChunk, list[int]]]:
        """Each chunk that has rows among some IDs, with the positions of those rows."""
        for chunk_id, inside in self.locate(decision_ids):
            if chunk := self.chunk(chunk_id):
                wanted = set(inside)
                yield chunk, [position for position, own in enumerate(chunk.ids) if own in wanted]
