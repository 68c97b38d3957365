"""A chunk of a block as it is read from the log, and its rows as ordinary records."""

import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from google.protobuf.message import DecodeError

from loe_serve.audit.chunks import LEAF_BYTES, PersonalRows, position_of, row_ids
from loe_serve.audit.records import StoredRecord
from loe_serve.errors import AuditError
from loe_serve.v1.audit_pb2 import ChunkHeader, RecordHeader


class DamagedChunkError(AuditError):
    """A chunk of a block cannot be decoded."""


@dataclass
class StoredChunk:
    """One row of `chunks`, with its block's header and its row of `payloads`."""

    chunk_id: str
    block_id: str
    row_count: int
    stored_header: bytes
    block_header: bytes | None
    subject_key: bytes | None
    stored_payload: bytes | None

    @cached_property
    def ids(self) -> list[str]:
        """The decision IDs of its rows."""
        with self._decoding():
            return row_ids(self.chunk_id, len(self.header.event_codes))

    @cached_property
    def header(self) -> ChunkHeader:
        with self._decoding():
            return ChunkHeader.FromString(self.stored_header)

    @cached_property
    def personal(self) -> PersonalRows | None:
        """The rows that are not erased, or None if there are none."""
        if self.stored_payload is None:
            return None
        header = self.header
        with self._decoding():
            shape = len(header.number_names), header.fragments_per_row
            rows = PersonalRows.parse(self.stored_payload, *shape)
            if rows.positions.max() >= len(self.ids):
                raise ValueError("a row is outside the chunk")
            return rows

    @cached_property
    def events(self) -> list[RecordHeader]:
        """The distinct models and outcomes. `header.event_codes` gives each row's."""
        prefix = self.header.event_prefix
        with self._decoding():
            return [RecordHeader.FromString(prefix + rest) for rest in self.header.events]

    def subject_keys(self) -> dict[str, bytes | None]:
        """The subject of each row that is not erased, by the row's ID."""
        if (rows := self.personal) is None:
            return {}
        pairs = zip(rows.positions.tolist(), rows.subjects, strict=True)
        return {self.ids[position]: subject.encode() or None for position, subject in pairs}

    def records(
        self, positions: Iterable[int], erased_by: Mapping[str, str]
    ) -> Iterator[StoredRecord]:
        """The rows at some positions, each as if it had been recorded by itself."""
        rows, names = self.personal, self.header.number_names[:]
        leaves, codes = self.header.leaves, self.header.event_codes
        indexes = {own: index for index, own in enumerate(rows.positions.tolist())} if rows else {}
        with self._decoding():
            if self.block_header is None:
                raise ValueError("the block's record is missing")
            header = RecordHeader.FromString(self.block_header)
            header.ClearField("block")
            header.block_id = self.block_id
            first = header.sequence + position_of(self.chunk_id) - position_of(self.block_id)
            events = [(own, own.SerializeToString()) for own in self.events]
            for position in positions:
                header.decision_id = decision_id = self.ids[position]
                header.sequence = first + position
                header.commitment = leaves[position * LEAF_BYTES : (position + 1) * LEAF_BYTES]
                event, event_part = events[codes[position]]
                subject_key = salt = payload = None
                if rows and (index := indexes.get(position)) is not None:
                    subject_key = rows.subjects[index].encode() or None
                    salt, payload = rows.salts[index].tobytes(), rows.payload(index, names)
                yield StoredRecord(
                    decision_id=decision_id,
                    model_digest=event.model_digest,
                    rule_id=event.outcome.rule_id or None,
                    request_key=None,
                    header=header.SerializeToString() + event_part,
                    link=b"",
                    subject_key=subject_key,
                    salt=salt,
                    payload=payload,
                    erased_by=erased_by.get(decision_id),
                )

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except (DecodeError, ValueError, IndexError, zlib.error):
            raise DamagedChunkError(
                f"the block of record {self.chunk_id[:32]} is damaged; run `loe audit verify`"
            ) from None
