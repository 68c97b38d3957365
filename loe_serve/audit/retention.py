"""Erasure, purges and legal holds. Each change is committed together with a record of it."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice

from loe_serve.audit.attribution import attribution, refuse_to_name
from loe_serve.audit.chain import id_prefix
from loe_serve.audit.filters import Filter
from loe_serve.audit.records import Entry, Event, cut_reference, microseconds
from loe_serve.audit.store import ROWS_PER_PAGE, Store
from loe_serve.audit.subjects import by_record, payload_ids, subject_key
from loe_serve.audit.writer import Writer
from loe_serve.errors import AuditError
from loe_serve.v1.audit_pb2 import Attribution, Erasure, Hold, RecordHeader, RecordPayload, Release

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


@dataclass(frozen=True)
class ReapplyCounts(PurgeCounts):
    """Like `PurgeCounts`, with the listed records that needed no erasing."""

    already_erased: int
    absent: int
    """Those that the log lacks, such as the ones written after its backup."""


class Retention:
    """Erases, purges and holds audit records, in the name of `operator` or of the system's user.

    A decision's final decisions and outcomes are erased in the same transaction as the decision.
    After an AuditError its chain may be unusable, so create a new instance.
    """

    def __init__(self, store: Store, operator: Attribution | None = None) -> None:
        self._store = store
        self._operator = attribution() if operator is None else operator
        self._writer = Writer(store)

    def hold(self, subject_ref: str) -> str:
        """Place a legal hold on a subject, and return the ID of the record that says so."""
        refuse_to_name(subject_ref, self._operator)
        with self._store.transaction(exclusive=True):
            if hold_id := self._hold_on(subject_ref):
                raise AuditError(f"the subject is already under legal hold {hold_id}")
            event_id = self._record(RecordHeader(hold=Hold()), subject_ref)
            self._store.query("INSERT INTO holds VALUES (?, NULL)", (event_id,))
        return event_id

    def count_payloads(self, subject_ref: str) -> int:
        """The number of payloads that name a subject."""
        sql = "SELECT count(*) FROM payloads WHERE subject_key = ?"
        ((ordinary,),) = self._store.query(sql, (subject_key(cut_reference(subject_ref)),))
        in_blocks = self._store.blocks.selected(Filter(subject_ref=subject_ref), newest_first=False)
        return int(ordinary) + sum(1 for _ in in_blocks)

    def release(self, subject_ref: str) -> str:
        """Lift a subject's legal hold, and return the ID of the record that says so."""
        refuse_to_name(subject_ref, self._operator)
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
        refuse_to_name(subject_ref, self._operator)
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
                    deleted = self._erase_page(ids[start : start + ROWS_PER_PAGE], None)
            except AuditError as error:
                raise AuditError(
                    f"{error}. Of the subject's payloads, {len(ids) - start:,} of {len(ids):,} may "
                    f"remain, from record {ids[start]} on; run the command again"
                ) from None
            erased += deleted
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
        payloads = self._store.scan(
            "SELECT decision_id, subject_key FROM payloads",
            {"decision_id < ?": (id_prefix(before_us),), "length(payload) > 0": ()},
        )
        old = by_record(self._store, payloads)
        while rows := list(islice(old, ROWS_PER_PAGE)):
            try:
                with self._store.transaction(exclusive=True):
                    held = self._protected_keys()
                    free = [decision_id for decision_id, key in rows if key not in held]
                    deleted = self._erase_page(free, before_us)
            except AuditError as error:
                raise AuditError(
                    f"{error}. Payloads erased so far: {erased:,}. Those from record {rows[0][0]} "
                    "on may remain; run the command again"
                ) from None
            erased, kept = erased + deleted, kept + len(rows) - len(free)
            time.sleep(_PAUSE_SECONDS)
        return PurgeCounts(erased, kept)

    def reapply(self, erasures: Iterable[Erasure]) -> ReapplyCounts:
        """Erase what earlier erasures list, in a log that was restored from before them.

        The payloads of held subjects are kept. It is safe to run again.
        """
        erased = kept = already_erased = absent = 0
        for erasure in erasures:
            ids = sorted(set(erasure.decision_ids))
            before_us = erasure.before_us if erasure.HasField("before_us") else None
            listed, values = self._store.one_of("decision_id", ids)
            try:
                with self._store.transaction(exclusive=True):
                    lacking = len(list(self._store.absent_ids(ids)))
                    sql = (
                        "SELECT decision_id, subject_key FROM records"
                        f" JOIN payloads USING (decision_id) WHERE {listed}"
                    )
                    present = dict(self._store.query(sql, values))
                    present |= self._store.blocks.subject_keys(ids)
                    held = self._protected_keys()
                    free = [record_id for record_id, key in present.items() if key not in held]
                    deleted = self._erase_page(free, before_us)
            except AuditError as error:
                raise AuditError(
                    f"{error}. Payloads erased so far: {erased:,}; run the command again"
                ) from None
            erased, kept = erased + deleted, kept + len(present) - len(free)
            already_erased += len(ids) - lacking - len(present)
            absent += lacking
            time.sleep(_PAUSE_SECONDS)
        return ReapplyCounts(erased, kept, already_erased, absent)

    def scrub(self, *, rewrite: bool) -> None:
        """Remove the remains of erased payloads from the disk. Call it after erase or purge."""
        self._store.scrub(rewrite=rewrite)

    def _erase_page(self, ids: Sequence[str], before_us: int | None) -> int:
        """Erase some records, and those about them, in the open transaction. Return how many.

        Only those that still have a payload count, because another erasure may have come first.
        """
        if not ids:
            return 0
        found = set(self._store.blocks.subject_keys(ids))
        for column, tables in (
            ("decision_id", "payloads"),
            ("about", "events JOIN payloads USING (decision_id)"),
        ):
            listed, values = self._store.one_of(column, ids)
            rows = self._store.query(f"SELECT decision_id FROM {tables} WHERE {listed}", values)
            found.update(decision_id for (decision_id,) in rows)
        remaining = iter(sorted(found))
        while page := list(islice(remaining, ROWS_PER_PAGE)):
            self._delete(Erasure(decision_ids=page, before_us=before_us))
        return len(found)

    def _delete(self, erasure: Erasure) -> None:
        """Record an erasure, mark the records that it lists, and delete their payloads."""
        event_id = self._record(RecordHeader(erasure=erasure), "")
        marks = [value for erased in erasure.decision_ids for value in (erased, event_id)]
        rows = ", ".join(["(?, ?)"] * len(erasure.decision_ids))
        # A payload that was restored, say from a backup, is deleted again but keeps the mark of
        # its first erasure.
        self._store.query(f"INSERT INTO erasures VALUES {rows} ON CONFLICT DO NOTHING", marks)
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
        header.operator.CopyFrom(self._operator)
        payload = RecordPayload(subject_ref=subject_ref).SerializeToString()
        (event_id,) = self._writer.stage([Entry(Event.of(header), "", subject_ref, payload)])
        assert isinstance(event_id, str)
        return event_id
