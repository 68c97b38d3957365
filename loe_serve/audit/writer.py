"""Appends records to a store, as one chain."""

import time
from collections.abc import Callable, Sequence
from copy import copy
from itertools import compress

from loe_serve.audit.chain import Chain
from loe_serve.audit.records import Entry, Record, request_key
from loe_serve.audit.store import Store, WriteConflictError

Receipt = str | Record
"""The ID of the new record, or the decision that already holds the entry's request ID."""

# Each lost race leaves fewer of the group's request IDs to claim.
_RETRIES = 16


class Writer:
    """For one thread at a time."""

    def __init__(self, store: Store, clock_ns: Callable[[], int] = time.time_ns) -> None:
        self.store = store
        self._clock_ns = clock_ns
        self._chain = Chain()

    def append(self, entries: Sequence[Entry]) -> list[Receipt]:
        """Returns once all of the entries are durable, or raises an AuditError."""
        try:
            for _ in range(_RETRIES):
                before = copy(self._chain)
                try:
                    return self._commit(entries)
                except WriteConflictError:
                    self._chain = before  # certainly rolled back, so the chain goes on
            return self._commit(entries)
        except BaseException:
            # A failed commit may yet have reached the disk, so this chain's end is unknown.
            self._chain = Chain()
            raise

    def probe(self) -> None:
        """Raises an AuditError unless the store can write."""
        self.store.touch()

    def stage(self, entries: Sequence[Entry]) -> list[Receipt]:
        """Writes inside the caller's transaction. If that fails, this writer must not go on."""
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
        # The rest were claimed by the group itself.
        earlier |= self.store.claims([key for key in taken if key and key not in earlier])
        return [earlier[key] if key else next(written) for key in taken]

    def _commit(self, entries: Sequence[Entry]) -> list[Receipt]:
        with self.store.transaction():
            return self.stage(entries)

    def _insert(self, entries: Sequence[Entry], keys: Sequence[bytes | None]) -> list[str]:
        time_us = self._clock_ns() // 1000
        if time_us <= self._chain.time_us:
            self._chain = Chain()
        rows = self._chain.extend(entries, keys, time_us)
        self.store.insert(rows)
        return rows.decision_ids
