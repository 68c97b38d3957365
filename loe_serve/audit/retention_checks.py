"""Checks that the `erasures` and `holds` tables agree with the records in the chain."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from google.protobuf.message import DecodeError

from loe_serve.audit.faults import (
    Damage,
    DamagedRecord,
    LogFault,
    RetentionConflict,
    RetentionMismatch,
)
from loe_serve.audit.records import StoredRecord
from loe_serve.audit.store import ROWS_PER_PAGE, Store
from loe_serve.audit.stored_chunk import DamagedChunkError
from loe_serve.v1.audit_pb2 import RecordHeader

_CACHED_ERASURES = 64


class RetentionChecks:
    """Compares each record with the rows of `erasures` and `holds` that concern it.

    It trusts the erasure and release records that it looks up, because verification checks their
    hashes when its scan reaches them.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._ids_erased_by = lru_cache(_CACHED_ERASURES)(
            lambda erasure_id: frozenset(self._header(erasure_id).erasure.decision_ids)
        )

    def check(self, stored: StoredRecord, header: RecordHeader) -> Iterator[LogFault]:
        """Check a record's erasure mark and, for an erasure, hold or release, its table rows."""
        own_id = stored.decision_id
        if (erasure_id := stored.erased_by) is not None:
            if own_id not in self._ids_erased_by(erasure_id):
                yield RetentionMismatch(own_id, RetentionConflict.FALSE_ERASURE, erasure_id)
            elif stored.payload is not None:
                yield RetentionMismatch(own_id, RetentionConflict.PAYLOAD_AFTER_ERASURE, erasure_id)
        match header.WhichOneof("event"):
            case "erasure":
                yield from self._check_erasure(own_id, header.erasure.decision_ids[:ROWS_PER_PAGE])
            case "hold":
                yield from self._check_hold(own_id)
            case "release":
                hold_id = header.release.hold_id
                if self._released_by(hold_id) != [own_id]:
                    yield RetentionMismatch(own_id, RetentionConflict.UNMARKED_RELEASE, hold_id)

    def check_tables(self) -> Iterator[LogFault]:
        """Find the rows of `holds` and `erasures` that no record accounts for."""
        for (hold_id,) in self._store.scan("SELECT decision_id FROM holds", {}):
            if not self._header(hold_id).HasField("hold"):
                yield DamagedRecord(hold_id, Damage.FALSE_HOLD)
        for decision_id in self._store.orphans("erasures"):
            yield DamagedRecord(decision_id, Damage.ORPHANED_ERASURE_MARK)

    def _check_erasure(self, erasure_id: str, ids: list[str]) -> Iterator[LogFault]:
        """Check that every record that an erasure lists exists and is marked as erased."""
        listed, values = self._store.one_of("decision_id", ids)
        sql = f"SELECT decision_id FROM erasures WHERE {listed}"
        marked = {decision_id for (decision_id,) in self._store.query(sql, values)}
        marked -= set(self._store.absent_ids(ids))
        for decision_id in ids:
            if decision_id not in marked:
                yield RetentionMismatch(erasure_id, RetentionConflict.UNMARKED_ERASURE, decision_id)

    def _check_hold(self, hold_id: str) -> Iterator[LogFault]:
        """Check that a hold is in the table and, if it is marked as released, that it was."""
        releases = self._released_by(hold_id)
        if not releases:
            yield DamagedRecord(hold_id, Damage.UNLISTED_HOLD)
        elif releases[0] is not None and self._header(releases[0]).release.hold_id != hold_id:
            yield RetentionMismatch(hold_id, RetentionConflict.FALSE_RELEASE, releases[0])

    def _released_by(self, hold_id: str) -> list[str | None]:
        """The hold's `released_by` column, as a list that is empty if the hold has no row."""
        rows = self._store.query("SELECT released_by FROM holds WHERE decision_id = ?", (hold_id,))
        return [released_by for (released_by,) in rows]

    def _header(self, decision_id: str) -> RecordHeader:
        """A record's header, or an empty header if the record is missing or unreadable."""
        with suppress(DecodeError, DamagedChunkError):
            if stored := self._store.find(decision_id):
                return RecordHeader.FromString(stored.header)
        return RecordHeader()
