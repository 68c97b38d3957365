"""Appends records to a store, as one chain."""

import time
from collections.abc import Callable, Sequence
from itertools import compress

from loe_serve.audit.chain import Chain
from loe_serve.audit.records import Entry, Record, request_key
from loe_serve.audit.store import Store

Receipt = str | Record
"""The ID of the new record, or the decision that already holds the entry's request ID."""


class Writer:
    """For one thread at a time."""

    def __init__(self, store: Store, clock_ns: Callable[[], int] = time.time_ns) -> None:
        self.store = store
        self._clock_ns = clock_ns
        self._chain = Chain()

    def append(self, entries: Sequence[Entry]) -> list[Receipt]:
        """Returns once all of the entries are durable, or raises an AuditError."""
        try:
            return self._write(entries)
        except BaseException:
            # A failed commit may yet have reached the disk, so this chain's end is unknown.
            self._chain = Chain()
            raise

    def probe(self) -> None:
        """Raises an AuditError unless the store can write."""
        self.store.touch()

    def _write(self, entries: Sequence[Entry]) -> list[Receipt]:
        keys = [request_key(e.request_id, e.caller) or b"" for e in entries]
        with self.store.transaction():
            earlier = self.store.claims([key for key in keys if key])
            claimed = set(earlier)
            is_new = []
            for entry, key in zip(entries, keys):
                is_new.append(not (entry.unless_decided and key in claimed))
                if key and entry.event.is_decision:
                    claimed.add(key)
            time_us = self._clock_ns() // 1000
            if time_us <= self._chain.time_us:
                self._chain = Chain()
            records = self._chain.extend(list(compress(entries, is_new)), time_us)
            self.store.insert(records)
            if len(records) < len(entries):
                earlier = self.store.claims([k for k, new in zip(keys, is_new) if not new])
        written = iter(records)
        return [next(written).decision_id if new else earlier[k] for k, new in zip(keys, is_new)]
