"""Checks a whole log and its indexes. Memory grows with the chains, not with the records."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from google.protobuf.message import DecodeError

from loe_serve.audit.block_checks import check_block, stray_chunks
from loe_serve.audit.chain import FIRST_LINK, chain_of, commitment, id_prefix, next_link
from loe_serve.audit.chunks import is_row_id
from loe_serve.audit.event_checks import EventChecks
from loe_serve.audit.faults import (
    ChainGap,
    Damage,
    DamagedRecord,
    LogFault,
    OutOfOrder,
    RewrittenChain,
    ShortenedChain,
    UnusableModel,
    WrongColumn,
)
from loe_serve.audit.records import (
    SALT_BYTES,
    StoredRecord,
    holds_request_id,
    index_key,
    request_key,
)
from loe_serve.audit.retention_checks import RetentionChecks
from loe_serve.audit.store import Store
from loe_serve.errors import AuditError
from loe_serve.v1.audit_pb2 import RecordHeader, RecordPayload


class ChainEnd(NamedTuple):
    """The sequence number and link of a chain's last record. The link covers the whole chain."""

    sequence: int
    link: bytes


_START = ChainEnd(0, FIRST_LINK)


class Verification:
    """Verifies a log as you iterate over it, and yields each fault as it is found.

    `signed` and `signed_models` hold the chain ends and the model digests of a checkpoint, which
    the log must still contain. The counts, `chain_ends` and `digests` are complete once the
    iteration has finished.
    """

    def __init__(
        self,
        store: Store,
        signed: Mapping[str, ChainEnd] | None = None,
        signed_models: Iterable[str] = (),
    ) -> None:
        self.records = 0
        self.release_events = 0
        """How many of the records are starts and ends of models."""
        self.erased = 0
        self.chain_ends: dict[str, ChainEnd] = {}
        self.digests: set[str] = set()
        self._store = store
        self._signed = signed or {}
        self._signed_models = tuple(signed_models)

    @property
    def chains(self) -> int:
        return len(self.chain_ends)

    @property
    def models(self) -> int:
        return len(self.digests)

    def __iter__(self) -> Iterator[LogFault]:
        self.records, self.erased, self.chain_ends, self.digests = 0, 0, {}, set()
        self.release_events = 0
        retention = RetentionChecks(self._store)
        # Read one snapshot. A group that is committed during the scan, with IDs that the scan has
        # already passed, would otherwise look like a gap in its chain.
        with self._store.snapshot():
            self._store.has_events()  # this learns of a migration since the log was opened
            yield from self._store.storage_faults()
            events = EventChecks(self._store)
            for stored in self._store.stored_records():
                yield from self._check_record(stored, retention, events)
            yield from events.check_rest()
            yield from stray_chunks(self._store)
            for decision_id in self._store.orphans("payloads"):
                yield DamagedRecord(decision_id, Damage.ORPHANED_PAYLOAD)
            yield from retention.check_tables()
            for digest in (*self._store.model_digests(), *self._signed_models):
                yield from self._check_model(digest, None)
        for chain, signed in self._signed.items():
            reached = self.chain_ends.get(chain, _START).sequence
            if reached < signed.sequence or not reached:
                yield ShortenedChain(chain, reached, signed.sequence)

    def _check_record(
        self, stored: StoredRecord, retention: RetentionChecks, events: EventChecks
    ) -> Iterator[LogFault]:
        """Check one record, and advance its chain's end to it."""
        decision_id = stored.decision_id
        chain = chain_of(decision_id)
        sequence, link = self.chain_ends.get(chain, _START)
        # The chain continues from this record's stored link, even if that is wrong. One fault is
        # then reported once, and not again at every later record.
        try:
            header = RecordHeader.FromString(stored.header)
        except DecodeError:
            self._count(stored)
            self.chain_ends[chain] = ChainEnd(sequence + 1, stored.link)
            yield DamagedRecord(decision_id, Damage.UNREADABLE_HEADER)
            return
        last = header.sequence + max(header.block.rows - 1, 0)
        self.chain_ends[chain] = ChainEnd(last, stored.link)
        if header.sequence > sequence + 1:
            yield ChainGap(decision_id, chain, sequence + 1, header.sequence - 1)
        elif header.sequence <= sequence:
            yield OutOfOrder(decision_id, chain, header.sequence, sequence)
        elif next_link(link, stored.header) != stored.link:
            yield DamagedRecord(decision_id, Damage.BROKEN_LINK)
        signed = self._signed.get(chain)
        if signed and header.sequence <= signed.sequence <= last and signed != (last, stored.link):
            yield RewrittenChain(decision_id, chain)
        self.release_events += header.WhichOneof("event") in ("model_start", "model_end")
        yield from _check_columns(stored, header)
        if header.HasField("block") and is_row_id(decision_id):
            yield from self._check_block(stored, header, retention)
        else:
            payload = _checked_payload(stored, header) if stored.erased_by is None else None
            yield from self._check_content(stored, header, payload, retention)
        yield from events.check(decision_id, header)

    def _check_block(
        self, stored: StoredRecord, header: RecordHeader, retention: RetentionChecks
    ) -> Iterator[LogFault]:
        if stored.payload is not None:  # no hash covers it, and a reader would take it for a row's
            yield DamagedRecord(stored.decision_id, Damage.ALTERED_PAYLOAD)
        for found in check_block(self._store, stored.decision_id, header.block):
            if isinstance(found, StoredRecord):
                payload = _parsed_payload(found) if found.erased_by is None else None
                row_header = RecordHeader.FromString(found.header)
                yield from self._check_content(found, row_header, payload, retention)
            else:
                yield found

    def _count(self, stored: StoredRecord) -> None:
        self.records += 1
        self.erased += stored.erased_by is not None

    def _check_content(
        self,
        stored: StoredRecord,
        header: RecordHeader,
        payload: RecordPayload | Damage | None,
        retention: RetentionChecks,
    ) -> Iterator[LogFault]:
        """Check what a record, or a row of a block, says of its models and of erasures."""
        decision_id = stored.decision_id
        self._count(stored)
        if isinstance(payload, Damage):
            yield DamagedRecord(decision_id, payload)
        elif payload is not None:
            for shadow in payload.shadows:
                if shadow.model_digest:
                    yield from self._check_model(shadow.model_digest, decision_id)
        yield from retention.check(stored, header)
        if header.model_digest:
            yield from self._check_model(header.model_digest, decision_id)

    def _check_model(self, digest: str, decision_id: str | None) -> Iterator[LogFault]:
        """Check that an archived model loads. Each digest is checked only once."""
        if digest not in self.digests:
            self.digests.add(digest)
            try:
                self._store.model(digest)
            except AuditError as error:
                yield UnusableModel(decision_id, digest, str(error))


def _check_columns(stored: StoredRecord, header: RecordHeader) -> Iterator[LogFault]:
    """Check the columns that are copied from the header for look-ups. No hash covers them."""
    claim = request_key(header.request_id, header.caller) if holds_request_id(header) else None
    agreements = {
        "decision_id": stored.decision_id == header.decision_id
        and header.decision_id.startswith(id_prefix(header.time_us, header.chain)),
        "model_digest": stored.model_digest == header.model_digest,
        "rule_id": stored.rule_id == (header.outcome.rule_id or None),
        "request_key": stored.request_key == claim,
    }
    for column, agrees in agreements.items():
        if not agrees:
            yield WrongColumn(stored.decision_id, column)


def _checked_payload(stored: StoredRecord, header: RecordHeader) -> RecordPayload | Damage:
    """The payload of a record that is not erased, or what is wrong with it."""
    if stored.payload is None or stored.salt is None:
        return Damage.MISSING_PAYLOAD
    # The commitment hashes salt + payload, so moving the payload's first fields to the end of the
    # salt would not change it. The salt's length exposes that.
    if len(stored.salt) != SALT_BYTES:
        return Damage.WRONG_SALT_LENGTH
    if commitment(stored.salt, stored.payload) != header.commitment:
        return Damage.ALTERED_PAYLOAD
    return _parsed_payload(stored)


def _parsed_payload(stored: StoredRecord) -> RecordPayload | Damage:
    """Like `_checked_payload`, for a payload whose hash has been checked."""
    if stored.payload is None:
        return Damage.MISSING_PAYLOAD
    try:
        payload = RecordPayload.FromString(stored.payload)
    except DecodeError:
        return Damage.UNREADABLE_PAYLOAD
    is_keyed = stored.subject_key == index_key(payload.subject_ref)
    return payload if is_keyed else Damage.WRONG_SUBJECT_KEY
