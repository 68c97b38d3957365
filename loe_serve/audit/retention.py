"""Erasure, purges and legal holds. Each change is committed together with a record of it."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice

from loe_serve.audit.chain import id_prefix
from loe_serve.audit.records import Entry, Event, cut_reference, microseconds
from loe_serve.audit.store import ROWS_PER_PAGE, Store
from loe_serve.audit.subjects import payload_ids, subject_key
from loe_serve.audit.writer import Writer
from loe_serve.errors import AuditError
from loe_serve.v1.audit_pb2 import Erasure, Hold, RecordHeader, RecordPayload, Release

# It goes through the primary key, so that a damaged index of subjects cannot hide a hold.
_ACTIVE_HOLDS = (
    "SELECT decision_id, (SELECT subject_key FROM payloads WHERE decision_id = holds.decision_id)"
    " FROM holds WHERE released_by IS NULL"
)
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
        return int(self._store.query(sql, (subject_key(cut_reference(subject_ref)),))[0][0])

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
        """Erase a subject's payloads and return their number. A held subject is refused.

        If it fails, the AuditError says how many remain.
        """
        self._refuse_if_held(subject_ref)
        try:
            ids = payload_ids(self._store, subject_ref)
        except AuditError as error:
            raise AuditError(f"{error}. Nothing was erased") from None
        erased = 0
        for start in range(0, len(ids), ROWS_PER_PAGE):
            try:
                with self._store.transaction(exclusive=True):
                    self._refuse_if_held(subject_ref)
                    page = self._with_payloads(ids[start : start + ROWS_PER_PAGE])
                    if page:
                        self._delete(Erasure(decision_ids=page))
            except AuditError as error:
                raise AuditError(
                    f"{error}. Of the subject's payloads, {len(ids) - start:,} of {len(ids):,} may "
                    f"remain, from record {ids[start]} on; run the command again"
                ) from None
            erased += len(page)
            time.sleep(_PAUSE_SECONDS)
        return erased

    def purge(self, before: datetime) -> PurgeCounts:
        """Erase the payloads of all records before a time, except those of held subjects.

        If it fails after finding some payloads, the AuditError says where those that remain begin.
        """
        if before > datetime.now(UTC):
            raise AuditError("the time to purge before is in the future")
        before_us, erased, kept = microseconds(before), 0, 0
        # Read with no lock held. The empty payloads of erasure records are skipped, because
        # erasing them would only add more.
        old = self._store.scan(
            "SELECT decision_id, subject_key FROM payloads",
            {"decision_id < ?": (id_prefix(before_us),), "length(payload) > 0": ()},
        )
        while rows := list(islice(old, ROWS_PER_PAGE)):
            try:
                with self._store.transaction(exclusive=True):
                    held = self._protected_keys()
                    free = [decision_id for decision_id, key in rows if key not in held]
                    page = self._with_payloads(free)
                    if page:
                        self._delete(Erasure(decision_ids=page, before_us=before_us))
            except AuditError as error:
                raise AuditError(
                    f"{error}. Payloads erased so far: {erased:,}. Those from record {rows[0][0]} "
                    "on may remain; run the command again"
                ) from None
            erased, kept = erased + len(page), kept + len(rows) - len(free)
            time.sleep(_PAUSE_SECONDS)
        return PurgeCounts(erased, kept)

    def scrub(self, *, rewrite: bool) -> None:
        """Remove the remains of erased payloads from the disk. Call it after erase or purge."""
        self._store.scrub(rewrite=rewrite)

    def _with_payloads(self, ids: list[str]) -> list[str]:
        """Those of the records that still have a payload. Another erasure may have come first."""
        listed, values = self._store.one_of("decision_id", ids)
        sql = f"SELECT decision_id FROM payloads WHERE {listed} ORDER BY decision_id"
        return [decision_id for (decision_id,) in self._store.query(sql, values)] if ids else []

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
        self._store.delete_payloads(list(erasure.decision_ids))

    def _hold_on(self, subject_ref: str) -> str | None:
        """The ID of the subject's active legal hold, or None."""
        return self._holds().get(subject_key(subject_ref))

    def _holds(self) -> dict[bytes, str]:
        """The ID of each active legal hold, by its subject's key."""
        return {key: hold_id for hold_id, key in self._store.query(_ACTIVE_HOLDS) if key}

    def _protected_keys(self) -> dict[bytes, str]:
        """Like `_holds`, but also by the cut references under which refusals are recorded."""
        holds = self._holds()
        cut = {
            cut_reference(key.decode(errors="replace")).encode(): hold_id
            for key, hold_id in holds.items()
        }
        return cut | holds

    def _refuse_if_held(self, subject_ref: str) -> None:
        held = self._protected_keys()
        for key in (subject_key(subject_ref), subject_key(cut_reference(subject_ref))):
            if key in held:
                raise AuditError(f"the subject is under legal hold {held[key]}; release it first")

    def _record(self, header: RecordHeader, subject_ref: str) -> str:
        """Write an erasure, hold or release record in the open transaction, and return its ID."""
        payload = RecordPayload(subject_ref=subject_ref).SerializeToString()
        (event_id,) = self._writer.stage([Entry(Event.of(header), "", subject_ref, payload)])
        assert isinstance(event_id, str)
        return event_id
