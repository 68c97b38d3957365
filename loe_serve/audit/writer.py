"""Appends records to a store, as one chain."""

import time
from collections.abc import Callable, Sequence
from itertools import compress

from loe_serve.audit.chain import Chain
from loe_serve.audit.records import Entry, Record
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

    def _write(self, entries: Sequence[Entry]) -> list[Receipt]:
        with self.store.transaction():
            earlier = self.store.decided(e.request_id for e in entries if e.unless_decided)
            claimed = set(earlier)
            is_new = []
            for entry in entries:
                is_new.append(not (entry.unless_decided and entry.request_id in claimed))
                if entry.request_id and entry.event.is_decision:
                    claimed.add(entry.request_id)
            time_us = self._clock_ns() // 1000
            if time_us <= self._chain.time_us:
                self._chain = Chain()
            records = self._chain.extend(list(compress(entries, is_new)), time_us)
            self.store.insert(records)
            if len(records) < len(entries):
                # This finds the claims of the group itself too.
                earlier = self.store.decided(
                    entry.request_id for entry, new in zip(entries, is_new, strict=True) if not new
                )
        written = iter(records)
        return [
            next(written).decision_id if new else earlier[entry.request_id]
            for entry, new in zip(entries, is_new, strict=True)
        ]
