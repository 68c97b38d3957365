"""Builds a hash chain of records: their IDs, commitments and links, as audit.proto specifies."""

import os
from collections.abc import Sequence
from hashlib import sha256

from loe_serve.audit.records import SALT_BYTES, Entry, Rows, chunk_id
from loe_serve.errors import AuditError
from loe_serve.v1.audit_pb2 import RecordHeader

FIRST_LINK = bytes(32)
_POSITIONS = 16**6


def commitment(salt: bytes, payload: bytes) -> bytes:
    """The salted hash by which a header vouches for its payload without revealing it."""
    return sha256(salt + payload).digest()


def next_link(previous: bytes, header: bytes) -> bytes:
    """A record's link: the hash of the previous record's link and of its own header."""
    return sha256(previous + header).digest()


def id_prefix(time_us: int, chain: str = "") -> str:
    """The start of the decision IDs of one time. It sorts after every ID of an earlier time."""
    return f"{time_us:014x}{chain}"


def chain_of(decision_id: str) -> str:
    """The name of the chain that a decision ID belongs to."""
    return decision_id[14:26]


class Chain:
    """The records of one writer, each linked to the one before. Only the end is kept in memory.

    Within a chain, IDs sort in the order of the sequence numbers. Verification relies on that.
    """

    def __init__(self) -> None:
        self.name = os.urandom(6).hex()
        self.time_us = 0
        self._sequence = 0
        self._link = FIRST_LINK

    def extend(self, entries: Sequence[Entry], keys: Sequence[bytes | None], time_us: int) -> Rows:
        """Give each entry an ID, a salt and a link, and return the rows to insert.

        `keys` holds each entry's request key. `time_us` must be later than in the previous call.
        """
        # The loop runs for every decision, so it inlines `commitment` and `next_link`. It reuses
        # one header, setting only the fields that change.
        prefix = id_prefix(time_us, self.name)
        ids: list[str] = []
        salts = os.urandom(SALT_BYTES * len(entries))
        header = RecordHeader(time_us=time_us, chain=self.name)
        serialise = header.SerializeToString
        sequence, link = self._sequence, self._link
        records: list[object] = []
        payloads: list[object] = []
        events: list[tuple[str, str, str | None]] = []
        chunks: list[object] = []
        position = 0
        start, last_caller, last_request_id = 0, "", ""
        for entry, key in zip(entries, keys, strict=True):
            event, request_id, subject_ref, payload, _, caller, block = entry
            header_part, model_digest, rule_id, is_decision, index = event
            salt = salts[start : (start := start + SALT_BYTES)]
            header.decision_id = decision_id = f"{prefix}{position:06x}"
            ids.append(decision_id)
            header.sequence = sequence = sequence + 1
            header.commitment = b"" if block else sha256(salt + payload).digest()
            if request_id != last_request_id:
                header.request_id = last_request_id = request_id
            if caller != last_caller:
                header.caller = last_caller = caller
            # Protobuf parses two concatenated messages as one that has the fields of both.
            sealed = serialise() + header_part
            link = sha256(link + sealed).digest()
            claim = key if is_decision else None  # a refusal leaves its request ID free
            records += (decision_id, model_digest, rule_id, claim, sealed, link)
            if block:
                for chunk in block:
                    own_id = chunk_id(prefix, position)
                    chunks += (own_id, decision_id, chunk.rows, chunk.header)
                    payloads += (own_id, chunk.subject_key, b"", chunk.payload)
                    position, sequence = position + chunk.rows, sequence + chunk.rows
                sequence -= 1  # the header already took the first row's number
            else:
                payloads += (decision_id, subject_ref.encode() or None, salt, payload)
                position += 1
            if index:
                events.append((decision_id, *index))
        if position > _POSITIONS:
            raise AuditError(f"one commit can hold at most {_POSITIONS:,} records")
        self.time_us, self._sequence, self._link = time_us, sequence, link
        return Rows(ids, records, payloads, events, chunks)
