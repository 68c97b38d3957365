"""Erasure, purges and legal holds. Each change is committed together with a record of it."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from loe_serve.audit.chain import id_prefix
from loe_serve.audit.records import Entry, Event, microseconds
from loe_serve.audit.store import ROWS_PER_PAGE, Store
from loe_serve.audit.writer import Writer
from loe_serve.errors import AuditError
from loe_serve.v1.audit_pb2 import Erasure, Hold, RecordHeader, RecordPayload, Release

_ACTIVE_HOLDS = "FROM holds JOIN payloads USING (decision_id) WHERE released_by IS NULL"
# A pause between pages, so that a server that shares the log gets a chance to write.
_PAUSE_SECONDS = 0.002


@dataclass(frozen=True)
class PurgeCounts:
    """How many payloads a purge erased, and how many it kept because of a legal hold."""

    erased: int
    kept: int


class Retention:
    """Erases, purges and holds audit records.

    After an AuditError its chain may be unusable, so create a new instance.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._writer = Writer(store)

    def hold(self, subject_ref: str) -> str:
        """Place a legal hold on a subject, and return the ID of the record that says so."""
        with self._store.transaction(exclusive=True):
            if hold_id := self._hold_on(subject_ref):
                raise AuditError(f"the subject is already under legal hold {hold_id}")
            event_id = self._record(RecordHeader(hold=Hold()), subject_ref)
            self._store.query("INSERT INTO holds VALUES (?, NULL)", (event_id,))
        return event_id

    def count_payloads(self, subject_ref: str) -> int:
        """The number of payloads that name a subject."""
        sql = "SELECT count(*) FROM payloads WHERE subject_key = ?"
        return int(self._store.query(sql, (_subject_key(subject_ref),))[0][0])

    def release(self, subject_ref: str) -> str:
        """Lift a subject's legal hold, and return the ID of the record that says so."""
        with self._store.transaction(exclusive=True):
            hold_id = self._hold_on(subject_ref)
            if hold_id is None:
                raise AuditError("the subject is under no legal hold")
            event_id = self._record(RecordHeader(release=Release(hold_id=hold_id)), subject_ref)
            sql = "UPDATE holds SET released_by = ? WHERE decision_id = ?"
            self._store.query(sql, (event_id, hold_id))
        return event_id

    def erase(self, subject_ref: str) -> int:
        """Erase a subject's payloads and return their number. A held subject is refused."""

        def page(after: str) -> tuple[list[str], str | None]:
            if hold_id := self._hold_on(subject_ref):
                raise AuditError(f"the subject is under legal hold {hold_id}; release it first")
            rows = self._store.query(
                "SELECT decision_id FROM payloads WHERE subject_key = ? AND decision_id > ?"
                f" ORDER BY decision_id LIMIT {ROWS_PER_PAGE}",
                (_subject_key(subject_ref), after),
            )
            ids = [decision_id for (decision_id,) in rows]
            return ids, ids[-1] if ids else None

        return self._erase_pages(page, None)

    def purge(self, before: datetime) -> PurgeCounts:
        """Erase the payloads of all records before a time, except those of held subjects."""
        if before > datetime.now(UTC):
            raise AuditError("the time to purge before is in the future")
        before_us, kept = microseconds(before), 0

        def page(after: str) -> tuple[list[str], str | None]:
            nonlocal kept
            held = {key for (key,) in self._store.query(f"SELECT subject_key {_ACTIVE_HOLDS}")}
            # Skip the empty payloads of erasure records. Erasing them would only add more.
            rows = self._store.query(
                "SELECT decision_id, subject_key FROM payloads"
                " WHERE decision_id > ? AND decision_id < ? AND length(payload) > 0"
                f" ORDER BY decision_id LIMIT {ROWS_PER_PAGE}",
                (after, id_prefix(before_us)),
            )
            ids = [decision_id for decision_id, key in rows if key not in held]
            kept += len(rows) - len(ids)
            return ids, rows[-1][0] if rows else None

        erased = self._erase_pages(page, before_us)
        return PurgeCounts(erased, kept)

    def scrub(self, *, rewrite: bool) -> None:
        """Remove the remains of erased payloads from the disk. Call it after erase or purge."""
        self._store.scrub(rewrite=rewrite)

    def _erase_pages(
        self, page: Callable[[str], tuple[list[str], str | None]], before_us: int | None
    ) -> int:
        """Erase payloads in one transaction for each page, and return their number.

        `page(after)` looks at the next page of IDs above `after`. It returns those to erase and the
        last ID that it looked at, which is None when no more are left.
        """
        erased = 0
        after: str | None = ""
        while after is not None:
            with self._store.transaction(exclusive=True):
                ids, after = page(after)
                if ids:
                    self._delete(Erasure(decision_ids=ids, before_us=before_us))
            erased += len(ids)
            time.sleep(_PAUSE_SECONDS)
        return erased

    def _delete(self, erasure: Erasure) -> None:
        """Record an erasure, mark the records that it lists, and delete their payloads."""
        event_id = self._record(RecordHeader(erasure=erasure), "")
        listed, values = self._store.one_of("decision_id", list(erasure.decision_ids))
        # A payload that was restored, say from a backup, is deleted again but keeps the mark of
        # its first erasure.
        self._store.query(
            f"INSERT INTO erasures SELECT decision_id, ? FROM payloads WHERE {listed}"
            " ON CONFLICT DO NOTHING",
            (event_id, *values),
        )
        self._store.query(f"DELETE FROM payloads WHERE {listed}", values)

    def _hold_on(self, subject_ref: str) -> str | None:
        """The ID of the subject's active legal hold, or None."""
        sql = f"SELECT decision_id {_ACTIVE_HOLDS} AND subject_key = ?"
        rows = self._store.query(sql, (_subject_key(subject_ref),))
        return rows[0][0] if rows else None

    def _record(self, header: RecordHeader, subject_ref: str) -> str:
        """Write an erasure, hold or release record in the open transaction, and return its ID."""
        payload = RecordPayload(subject_ref=subject_ref).SerializeToString()
        (event_id,) = self._writer.stage([Entry(Event.of(header), "", subject_ref, payload)])
        assert isinstance(event_id, str)
        return event_id


def _subject_key(subject_ref: str) -> bytes:
    if not subject_ref:
        raise AuditError("the subject reference is empty")
    try:
        return subject_ref.encode()
    except UnicodeEncodeError:
        raise AuditError("the subject reference must be text in UTF-8") from None
