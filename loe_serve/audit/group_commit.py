"""Group commit: the calls of one event loop wait together for one durable write."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from loe_serve.audit.records import Entry
from loe_serve.audit.writer import Receipt, Writer
from loe_serve.errors import AuditError

# A commit costs more CPU than a decision, so a busy log lets its next group grow for a moment.
# The pause, in seconds, follows the size of the last group: a lone caller never waits.
_PAUSE_PER_CALLER = 0.0002
_LONGEST_PAUSE = 0.002

_Waiter = tuple[Sequence[Entry], asyncio.Future[list[Receipt]]]


class GroupCommit:
    def __init__(self, writer: Writer) -> None:
        self.store = writer.store
        self._writer = writer
        self._waiting: list[_Waiter] = []
        self._committing: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="audit-writer")

    def append(self, entries: Sequence[Entry]) -> asyncio.Future[list[Receipt]]:
        """Resolves once all of the entries are durable, or fails with an AuditError."""
        loop = asyncio.get_running_loop()
        receipts: asyncio.Future[list[Receipt]] = loop.create_future()
        self._waiting.append((entries, receipts))
        self._committing = self._committing or loop.create_task(self._commit_groups())
        return receipts

    async def close(self) -> None:
        """Commits what is waiting, and stops."""
        if self._committing:
            await self._committing
        self._thread.shutdown()

    async def _commit_groups(self) -> None:
        while self._waiting:
            group, self._waiting = self._waiting, []
            await self._commit(group)
            if len(group) > 1:
                await asyncio.sleep(min(_PAUSE_PER_CALLER * len(group), _LONGEST_PAUSE))
        self._committing = None

    async def _commit(self, group: list[_Waiter]) -> None:
        loop = asyncio.get_running_loop()
        entries = [entry for own, _ in group for entry in own]
        try:
            receipts = iter(await loop.run_in_executor(self._thread, self._writer.append, entries))
        except Exception as error:
            for _, waiter in group:
                if not waiter.cancelled():
                    waiter.set_exception(AuditError(f"not recorded: {error}"))
            return
        for own, waiter in group:
            share = list(islice(receipts, len(own)))
            if not waiter.cancelled():  # its caller gave up; the record stands
                waiter.set_result(share)
