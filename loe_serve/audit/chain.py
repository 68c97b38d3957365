"""Decision IDs, commitments and links. audit.proto is their specification."""

import os
from collections.abc import Sequence
from hashlib import sha256

from loe_serve.audit.records import Entry, StoredRecord, index_key, request_key
from loe_serve.v1.audit_pb2 import RecordHeader

FIRST_LINK = bytes(32)
SALT_BYTES = 16


def commitment(salt: bytes, payload: bytes) -> bytes:
    return sha256(salt + payload).digest()


def next_link(previous: bytes, header: bytes) -> bytes:
    return sha256(previous + header).digest()


def id_prefix(time_us: int, chain: str = "") -> str:
    """How the IDs of one moment begin. It sorts after every ID of an earlier moment."""
    return f"{time_us:014x}{chain}"


def chain_of(decision_id: str) -> str:
    return decision_id[14:26]


class Chain:
    """One writer's run of records, in which IDs and sequence numbers rise together."""

    def __init__(self) -> None:
        self.name = os.urandom(6).hex()
        self.time_us = 0
        self._sequence = 0
        self._link = FIRST_LINK

    def extend(self, entries: Sequence[Entry], time_us: int) -> list[StoredRecord]:
        """Seals one group. `time_us` must be later than the last group's."""
        self.time_us = time_us
        prefix = id_prefix(time_us, self.name)
        salts = os.urandom(SALT_BYTES * len(entries))
        header = RecordHeader(time_us=time_us, chain=self.name)
        records = []
        for position, (event, request_id, subject_ref, payload, _, caller) in enumerate(entries):
            salt = salts[position * SALT_BYTES : (position + 1) * SALT_BYTES]
            self._sequence += 1
            header.decision_id = decision_id = f"{prefix}{position:06x}"
            header.sequence = self._sequence
            header.commitment = commitment(salt, payload)
            header.request_id = request_id
            header.caller = caller
            # Serialised messages that are joined parse as one.
            header_bytes = header.SerializeToString() + event.header_part
            self._link = next_link(self._link, header_bytes)
            records.append(
                StoredRecord(
                    decision_id,
                    event.model_digest,
                    event.rule_id,
                    request_key(request_id, caller) if event.is_decision else None,
                    header_bytes,
                    self._link,
                    index_key(subject_ref),
                    salt,
                    payload,
                )
            )
        return records
