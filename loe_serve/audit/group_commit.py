"""Group commit: writes the records of all waiting calls in one transaction."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from time import perf_counter

from loe_serve.audit.records import Entry
from loe_serve.audit.writer import Receipt, Writer
from loe_serve.errors import AuditError

# A commit costs more CPU than a decision, so under load we pause between commits to let the next
# group grow. The pause, in seconds, grows with the size of the last group. After a group of one
# there is no pause, so a lone caller never waits.
_PAUSE_PER_CALLER = 0.0002
_LONGEST_PAUSE = 0.002

_Receipts = asyncio.Future[list[Receipt]]
_Waiter = tuple[Sequence[Entry], _Receipts]


class NotRecordedError(AuditError):
    """A caller's entries were not recorded, because the commit of their group failed."""


class GroupCommit:
    """Collects entries from the calls of one event loop, and commits them in groups on a thread.

    Entries that arrive during one commit form the next group. After each commit, `on_commit` is
    called with its duration in seconds and with its error, or None if it succeeded.
    """

    def __init__(
        self, writer: Writer, on_commit: Callable[[float, Exception | None], None] | None = None
    ) -> None:
        self.store = writer.store
        self.pending = 0
        """The number of entries that are waiting or being written."""
        self.commits = 0
        self.failures = 0
        self._on_commit = on_commit
        self._writer = writer
        self._waiting: list[_Waiter] = []
        self._unmade: list[tuple[Callable[[], Entry], _Receipts]] = []
        self._committing: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="audit-writer")

    def append(self, entries: Sequence[Entry]) -> _Receipts:
        """Queue entries. The future gives their receipts once they are durable, or fails."""
        receipts = self._expect(len(entries))
        self._waiting.append((entries, receipts))
        return receipts

    def append_later(self, make: Callable[[], Entry]) -> _Receipts:
        """Queue one entry like `append`, but call `make` to build it just before the commit.

        If `make` raises, only this call's future fails. Building a group's entries one after
        another is faster than building each as its call arrives, because the code and the model
        stay in the processor's cache.
        """
        receipts = self._expect(1)
        self._unmade.append((make, receipts))
        return receipts

    def probe(self) -> asyncio.Future[None]:
        """Test the store without adding a record. The future fails if the store cannot write."""
        return asyncio.get_running_loop().run_in_executor(self._thread, self._writer.probe)

    async def close(self) -> None:
        """Commit the entries that are waiting, and stop the writing thread."""
        if self._committing:
            await self._committing
        self._thread.shutdown()

    def _expect(self, entries: int) -> _Receipts:
        """Count new entries, make sure that the commit task runs, and return their future."""
        loop = asyncio.get_running_loop()
        self.pending += entries
        self._committing = self._committing or loop.create_task(self._commit_groups())
        return loop.create_future()

    def _make_entries(self) -> None:
        """Build the entries that `append_later` queued, and add them to the next group."""
        for make, receipts in self._unmade:
            try:
                self._waiting.append(((make(),), receipts))
            except Exception as error:
                self.pending -= 1
                if not receipts.cancelled():
                    receipts.set_exception(error)
        self._unmade.clear()

    async def _commit_groups(self) -> None:
        """Commit one group after another, until nothing is waiting."""
        while self._waiting or self._unmade:
            self._make_entries()
            group, self._waiting = self._waiting, []
            if group:
                await self._commit(group)
            if len(group) > 1:
                await asyncio.sleep(min(_PAUSE_PER_CALLER * len(group), _LONGEST_PAUSE))
        self._committing = None

    async def _commit(self, group: list[_Waiter]) -> None:
        """Write one group, and give each caller its own receipts or the error."""
        loop = asyncio.get_running_loop()
        entries = [entry for own, _ in group for entry in own]
        started = perf_counter()
        try:
            receipts = iter(await loop.run_in_executor(self._thread, self._writer.append, entries))
        except Exception as error:
            self.failures += 1
            self._finish(len(entries), started, error)
            for _, waiter in group:
                if not waiter.cancelled():
                    waiter.set_exception(NotRecordedError(f"not recorded: {error}"))
            return
        self.commits += 1
        self._finish(len(entries), started, None)
        for own, waiter in group:
            share = list(islice(receipts, len(own)))
            if not waiter.cancelled():  # if the caller gave up, its record stays in the log
                waiter.set_result(share)

    def _finish(self, entries: int, started: float, error: Exception | None) -> None:
        self.pending -= entries
        if self._on_commit:
            self._on_commit(perf_counter() - started, error)
