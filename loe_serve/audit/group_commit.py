"""Group commit: the calls of one event loop wait together for one durable write."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from time import perf_counter

from loe_serve.audit.records import Entry
from loe_serve.audit.writer import Receipt, Writer
from loe_serve.errors import AuditError

# A commit costs more CPU than a decision, so a busy log lets its next group grow for a moment.
# The pause, in seconds, follows the size of the last group: a lone caller never waits.
_PAUSE_PER_CALLER = 0.0002
_LONGEST_PAUSE = 0.002

_Receipts = asyncio.Future[list[Receipt]]
_Waiter = tuple[Sequence[Entry], _Receipts]


class NotRecordedError(AuditError):
    """The commit of a caller's group failed."""


class GroupCommit:
    """`on_commit` is told each commit's seconds, and its error if it failed."""

    def __init__(
        self, writer: Writer, on_commit: Callable[[float, Exception | None], None] | None = None
    ) -> None:
        self.store = writer.store
        self.pending = 0
        """Entries that are waiting or being written."""
        self.commits = 0
        self.failures = 0
        self._on_commit = on_commit
        self._writer = writer
        self._waiting: list[_Waiter] = []
        self._unmade: list[tuple[Callable[[], Entry], _Receipts]] = []
        self._committing: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="audit-writer")

    def append(self, entries: Sequence[Entry]) -> _Receipts:
        """Resolves once all of the entries are durable, or fails with an AuditError."""
        receipts = self._expect(len(entries))
        self._waiting.append((entries, receipts))
        return receipts

    def append_later(self, make: Callable[[], Entry]) -> _Receipts:
        """`append` for an entry that is made as its group closes. If that fails, it alone does.

        Entries that are made in a run find their code and data in the processor's cache.
        """
        receipts = self._expect(1)
        self._unmade.append((make, receipts))
        return receipts

    def probe(self) -> asyncio.Future[None]:
        """Fails with an AuditError if the store cannot write. It adds no record."""
        return asyncio.get_running_loop().run_in_executor(self._thread, self._writer.probe)

    async def close(self) -> None:
        """Commits what is waiting, and stops."""
        if self._committing:
            await self._committing
        self._thread.shutdown()

    def _expect(self, entries: int) -> _Receipts:
        loop = asyncio.get_running_loop()
        self.pending += entries
        self._committing = self._committing or loop.create_task(self._commit_groups())
        return loop.create_future()

    def _make_entries(self) -> None:
        for make, receipts in self._unmade:
            try:
                self._waiting.append(((make(),), receipts))
            except Exception as error:
                self.pending -= 1
                if not receipts.cancelled():
                    receipts.set_exception(error)
        self._unmade.clear()

    async def _commit_groups(self) -> None:
        while self._waiting or self._unmade:
            self._make_entries()
            group, self._waiting = self._waiting, []
            if group:
                await self._commit(group)
            if len(group) > 1:
                await asyncio.sleep(min(_PAUSE_PER_CALLER * len(group), _LONGEST_PAUSE))
        self._committing = None

    async def _commit(self, group: list[_Waiter]) -> None:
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
            if not waiter.cancelled():  # its caller gave up; the record stands
                waiter.set_result(share)

    def _finish(self, entries: int, started: float, error: Exception | None) -> None:
        self.pending -= entries
        if self._on_commit:
            self._on_commit(perf_counter() - started, error)
