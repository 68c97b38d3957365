"""Checks a whole log against its hashes, in one scan that keeps one state for each chain."""

from collections.abc import Iterator
from typing import NamedTuple

from google.protobuf.message import DecodeError

from loe_serve.audit.chain import FIRST_LINK, SALT_BYTES, chain_of, commitment, id_prefix, next_link
from loe_serve.audit.records import StoredRecord, index_key, request_key
from loe_serve.audit.store import Store
from loe_serve.errors import AuditError
from loe_serve.v1.audit_pb2 import RecordHeader, RecordPayload


class Problem(NamedTuple):
    decision_id: str | None
    """None for a problem with the archive of models."""
    text: str

    def __str__(self) -> str:
        return f"record {self.decision_id}: {self.text}" if self.decision_id else self.text


class Verification:
    """Iterate over it for the problems. The counts are then complete."""

    def __init__(self, store: Store) -> None:
        self.records = 0
        self._store = store
        self._ends: dict[str, tuple[int, bytes]] = {}
        self._digests: set[str] = set()

    @property
    def chains(self) -> int:
        return len(self._ends)

    @property
    def models(self) -> int:
        return len(self._digests)

    def __iter__(self) -> Iterator[Problem]:
        self.records, self._ends, self._digests = 0, {}, set()
        for stored in self._store.stored_records():
            self.records += 1
            for text in self._check_record(stored):
                yield Problem(stored.decision_id, text)
        for decision_id in self._store.orphaned_payloads():
            yield Problem(decision_id, "it is missing, and its payload remains")
        for digest in self._store.model_digests():
            for text in self._check_model(digest):
                yield Problem(None, text)

    def _check_record(self, stored: StoredRecord) -> Iterator[str]:
        chain = chain_of(stored.decision_id)
        sequence, link = self._ends.get(chain, (0, FIRST_LINK))
        # Going on from the stored link keeps one fault from condemning the rest of the chain.
        try:
            header = RecordHeader.FromString(stored.header)
        except DecodeError:
            self._ends[chain] = (sequence + 1, stored.link)
            yield "its header is unreadable"
            return
        self._ends[chain] = (header.sequence, stored.link)
        if header.sequence > sequence + 1:
            yield f"chain {chain} lacks {_span(sequence + 1, header.sequence - 1)} before it"
        elif header.sequence <= sequence:
            yield f"it is number {header.sequence} of chain {chain}, but follows number {sequence}"
        elif next_link(link, stored.header) != stored.link:
            yield "its link does not follow from its header and the link before"
        yield from _check_columns(stored, header)
        yield from _check_payload(stored, header)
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
