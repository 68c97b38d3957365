"""Checks a whole log against its hashes, in one scan that keeps one state for each chain."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from google.protobuf.message import DecodeError

from loe_serve.audit.chain import FIRST_LINK, SALT_BYTES, chain_of, commitment, id_prefix, next_link
from loe_serve.audit.records import StoredRecord, index_key, request_key
from loe_serve.audit.retention_checks import RetentionChecks
from loe_serve.audit.store import Store
from loe_serve.errors import AuditError
from loe_serve.v1.audit_pb2 import RecordHeader, RecordPayload


class Head(NamedTuple):
    """The end of a chain. Its link depends on every record before it."""

    sequence: int
    link: bytes


_START = Head(0, FIRST_LINK)


class Problem(NamedTuple):
    decision_id: str | None
    """None for a problem with a whole chain or with the archive of models."""
    text: str

    def __str__(self) -> str:
        return f"record {self.decision_id}: {self.text}" if self.decision_id else self.text


class Verification:
    """Iterate over it for the problems. The counts are then complete."""

    def __init__(self, store: Store, signed: Mapping[str, Head] | None = None) -> None:
        """`signed` holds a checkpoint's heads, which the log's chains must still pass through."""
        self.records = 0
        self.erased = 0
        self.heads: dict[str, Head] = {}
        self._store = store
        self._signed = signed or {}
        self._digests: set[str] = set()

    @property
    def chains(self) -> int:
        return len(self.heads)

    @property
    def models(self) -> int:
        return len(self._digests)

    def __iter__(self) -> Iterator[Problem]:
        self.records, self.erased, self.heads, self._digests = 0, 0, {}, set()
        retention = RetentionChecks(self._store)
        # Otherwise a group that commits behind the scan would look like a gap in its chain.
        with self._store.snapshot():
            for stored in self._store.stored_records():
                self.records += 1
                self.erased += stored.erased_by is not None
                for text in self._check_record(stored, retention):
                    yield Problem(stored.decision_id, text)
            for decision_id in self._store.orphaned_payloads():
                yield Problem(decision_id, "it is missing, and its payload remains")
            for digest in self._store.model_digests():
                for text in self._check_model(digest):
                    yield Problem(None, text)
        for chain, signed in self._signed.items():
            reached = self.heads.get(chain, _START).sequence
            if not reached:
                yield Problem(None, f"chain {chain} is in the checkpoint, and not in the log")
            elif reached < signed.sequence:
                lost = _span(reached + 1, signed.sequence)
                yield Problem(None, f"chain {chain} is cut short: it lacks {lost}")

    def _check_record(self, stored: StoredRecord, retention: RetentionChecks) -> Iterator[str]:
        chain = chain_of(stored.decision_id)
        sequence, link = self.heads.get(chain, _START)
        # Going on from the stored link keeps one fault from condemning the rest of the chain.
        try:
            header = RecordHeader.FromString(stored.header)
        except DecodeError:
            self.heads[chain] = Head(sequence + 1, stored.link)
            yield "its header is unreadable"
            return
        self.heads[chain] = Head(header.sequence, stored.link)
        if header.sequence > sequence + 1:
            yield f"chain {chain} lacks {_span(sequence + 1, header.sequence - 1)} before it"
        elif header.sequence <= sequence:
            yield f"it is number {header.sequence} of chain {chain}, but follows number {sequence}"
        elif next_link(link, stored.header) != stored.link:
            yield "its link does not follow from its header and the link before"
        signed = self._signed.get(chain)
        if signed and signed.sequence == header.sequence and signed.link != stored.link:
            yield f"its link is not the checkpoint's: chain {chain} was rewritten here or earlier"
        yield from _check_columns(stored, header)
        if stored.erased_by is None:
            yield from _check_payload(stored, header)
        yield from retention.check(stored, header)
        if header.model_digest:
            yield from self._check_model(header.model_digest)

    def _check_model(self, digest: str) -> Iterator[str]:
        if digest not in self._digests:
            self._digests.add(digest)
            try:
                self._store.model(digest)
            except AuditError as error:
                yield str(error)


def _check_columns(stored: StoredRecord, header: RecordHeader) -> Iterator[str]:
    claim = request_key(header.request_id, header.caller) if header.HasField("outcome") else None
    agreements = {
        "decision_id": stored.decision_id == header.decision_id
        and header.decision_id.startswith(id_prefix(header.time_us, header.chain)),
        "model_digest": stored.model_digest == header.model_digest,
        "rule_id": stored.rule_id == (header.outcome.rule_id or None),
        "request_key": stored.request_key == claim,
    }
    for column, agrees in agreements.items():
        if not agrees:
            yield f"its {column} column differs from its header"


def _check_payload(stored: StoredRecord, header: RecordHeader) -> Iterator[str]:
    if stored.payload is None or stored.salt is None:
        yield "its payload is missing"
    elif len(stored.salt) != SALT_BYTES:
        # Otherwise leading fields could move from the payload into the salt, unseen by the hash.
        yield "its salt has the wrong length"
    elif commitment(stored.salt, stored.payload) != header.commitment:
        yield "its payload does not match the commitment in its header"
    else:
        try:
            subject_ref = RecordPayload.FromString(stored.payload).subject_ref
        except DecodeError:
            yield "its payload is unreadable"
            return
        if stored.subject_key != index_key(subject_ref):
            yield "its subject_key column differs from its payload"


def _span(first: int, last: int) -> str:
    return f"number {first}" if first == last else f"numbers {first} to {last}"
