"""Group commit: callers wait together for one durable write."""

import time
from collections.abc import Callable, Sequence
from itertools import compress
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Self

from loe_serve.audit.chain import Chain
from loe_serve.audit.records import Entry, Record
from loe_serve.audit.store import Store
from loe_serve.errors import AuditError

Receipt = str | Record
"""The ID of the new record, or the decision that already holds the entry's request ID."""

# A commit costs more CPU than a decision, so a busy writer lets its next group grow for a moment.
# The pause, in seconds, follows the size of the last group: a lone caller never waits.
_PAUSE_PER_CALLER = 0.0003
_LONGEST_PAUSE = 0.004


class _Ticket:
    __slots__ = ("done", "entries", "failure", "receipts")

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries
        self.receipts: list[Receipt] = []
        self.failure: Exception | None = None
        # A held lock is the cheapest one-shot signal; an Event costs several times as much.
        self.done = Lock()
        self.done.acquire()


class Writer:
    """Appends to a store from any number of threads."""

    def __init__(self, store: Store, clock_ns: Callable[[], int] = time.time_ns) -> None:
        self.store = store
        self._clock_ns = clock_ns
        self._chain = Chain()
        self._queue: SimpleQueue[_Ticket] = SimpleQueue()
        self._admission = Lock()
        self._last: _Ticket | None = None
        self._thread = Thread(target=self._commit_groups, name="audit-writer", daemon=True)
        self._thread.start()

    def append(self, entries: Sequence[Entry]) -> list[Receipt]:
        """Returns once all of the entries are durable, or raises an AuditError."""
        ticket = _Ticket(entries)
        with self._admission:
            if self._last is not None:
                raise AuditError("the audit log is closed")
            self._queue.put(ticket)
        ticket.done.acquire()
        if ticket.failure is not None:
            raise AuditError(f"not recorded: {ticket.failure}") from ticket.failure
        return ticket.receipts

    def close(self) -> None:
        """Commits what is waiting, and stops."""
        with self._admission:
            if self._last is None:
                self._last = _Ticket(())
                self._queue.put(self._last)
        self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _commit_groups(self) -> None:
        pause = 0.0
        while True:
            group = [self._queue.get()]
            if pause:
                time.sleep(pause)
            group += [self._queue.get() for _ in range(self._queue.qsize())]
            self._commit(group)
            if group[-1] is self._last:
                return
            pause = min(_PAUSE_PER_CALLER * (len(group) - 1), _LONGEST_PAUSE)

    def _commit(self, group: list[_Ticket]) -> None:
        entries = [entry for ticket in group for entry in ticket.entries]
        try:
            receipts = self._write(entries) if entries else []
        except Exception as error:
            # A failed commit may yet have reached the disk, so this chain's end is unknown.
            self._chain = Chain()
            for ticket in group:
                ticket.failure = error
        else:
            start = 0
            for ticket in group:
                ticket.receipts = receipts[start : start + len(ticket.entries)]
                start += len(ticket.entries)
        for ticket in group:
            ticket.done.release()

    def _write(self, entries: list[Entry]) -> list[Receipt]:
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
