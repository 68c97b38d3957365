"""Appends records to a store, and keeps a request ID from being decided twice."""

import time
from collections.abc import Callable, Sequence
from copy import copy
from itertools import compress

from loe_serve.audit.chain import Chain
from loe_serve.audit.records import Entry, Record, request_key
from loe_serve.audit.store import Store, WriteConflictError

Receipt = str | Record
"""The ID of the new record, or the decision that already holds the entry's request ID."""

# A conflict means that another writer took one of the group's request IDs first. The retry finds
# that decision and has fewer IDs left to conflict on, so a few retries are enough.
_RETRIES = 16


class Writer:
    """Appends entries to a store as a hash chain. Only one thread may use it at a time."""

    def __init__(self, store: Store, clock_ns: Callable[[], int] = time.time_ns) -> None:
        self.store = store
        self._clock_ns = clock_ns
        self._chain = Chain()

    def append(self, entries: Sequence[Entry]) -> list[Receipt]:
        """Commit the entries together and return a receipt for each, or raise an AuditError."""
        try:
            for _ in range(_RETRIES):
                before = copy(self._chain)
                try:
                    return self._commit(entries)
                except WriteConflictError:
                    self._chain = before  # nothing was written, so the chain can continue
            return self._commit(entries)
        except BaseException:
            # A failed commit may yet have reached the disk, so this chain's end is unknown.
            self._chain = Chain()
            raise

    def probe(self) -> None:
        """Raise an AuditError unless the store can write."""
        self.store.touch()

    def stage(self, entries: Sequence[Entry]) -> list[Receipt]:
        """Write the entries inside the caller's transaction, and return a receipt for each.

        An entry whose request ID already has a decision is not written, and its receipt is that
        decision. If the transaction fails, discard this writer: its chain then ends in records that
        may not be in the log.
        """
        keys = [request_key(e.request_id, e.caller) if e.request_id else None for e in entries]
        named = [key for key in keys if key]
        earlier = self.store.claims(named)
        if not earlier and len(set(named)) == len(named):
            return [*self._insert(entries, keys)]
        claimed = set(earlier)
        is_new = []
        for entry, key in zip(entries, keys, strict=True):
            is_new.append(not (entry.unless_decided and key in claimed))
            if key and entry.event.is_decision:
                claimed.add(key)
        written = iter(self._insert([*compress(entries, is_new)], [*compress(keys, is_new)]))
        taken = [None if new else key for key, new in zip(keys, is_new, strict=True)]
        # Also fetch the decisions just written for request IDs that repeat within this group.
        earlier |= self.store.claims([key for key in taken if key and key not in earlier])
        return [earlier[key] if key else next(written) for key in taken]

    def _commit(self, entries: Sequence[Entry]) -> list[Receipt]:
        with self.store.transaction():
            return self.stage(entries)

    def _insert(self, entries: Sequence[Entry], keys: Sequence[bytes | None]) -> list[str]:
        """Link the entries into the chain, insert them, and return their IDs."""
        time_us = self._clock_ns() // 1000
        if time_us <= self._chain.time_us:
            # IDs must rise within a chain, so a clock that has not advanced needs a new one.
            self._chain = Chain()
        rows = self._chain.extend(entries, keys, time_us)
        self.store.insert(rows)
        return rows.decision_ids
