"""Group commit: writes the records of all waiting calls in one transaction."""

import asyncio
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context
from itertools import islice
from time import perf_counter

from loe_serve.audit.records import Entry
from loe_serve.audit.writer import Receipt, Writer
from loe_serve.errors import AuditError

# A commit costs more CPU than a decision, so under load we pause between commits to let the next
# group grow. The pause, in seconds, grows with the size of the last group. After a group of one
# there is no pause, so a lone caller never waits.
_PAUSE_PER_CALLER = 0.0002
_LONGEST_PAUSE = 0.001
# A server that is too busy to read requests as they come needs longer to fill a group. So the pause
# goes on in short steps while each step brings more entries, up to a time and a size. It is not
# extended after a small group, which shows that the server has time to spare. The size is
# modest, so that some calls are still being read while the disk syncs the others.
_PAUSE_STEP = 0.001
_LONGEST_EXTENDED_PAUSE = 0.012
_BUSY_GROUP, _FULL_GROUP = 3, 16
# Building entries holds the event loop. After this many seconds, the rest wait for the next group.
_LONGEST_BUILD = 0.02

_Receipts = asyncio.Future[list[Receipt]]
_Waiter = tuple[Sequence[Entry], _Receipts]
_Unmade = tuple[Callable[[], Entry], _Receipts]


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
        self._unmade: OrderedDict[Hashable, deque[_Unmade]] = OrderedDict()
        self._committing: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="audit-writer")

    def append(self, entries: Sequence[Entry]) -> _Receipts:
        """Queue entries. The future gives their receipts once they are durable, or fails."""
        receipts = self._expect(len(entries))
        self._waiting.append((entries, receipts))
        return receipts

    def append_later(self, make: Callable[[], Entry], lane: Hashable = "") -> _Receipts:
        """Queue one entry like `append`, but call `make` to build it just before the commit.

        If `make` raises, only this call's future fails. Building a group's entries one after
        another is faster than building each as its call arrives, because the code and the model
        stay in the processor's cache.

        Lanes take turns, and the entries of one lane keep their order. An entry is not built if its
        future has been cancelled by then.
        """
        receipts = self._expect(1)
        if lane not in self._unmade:
            self._unmade[lane] = deque()
        self._unmade[lane].append((make, receipts))
        return receipts

    def unmade_in(self, lane: Hashable) -> int:
        """The number of a lane's entries that are not yet built."""
        return len(self._unmade.get(lane, ()))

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
        if not self._committing:
            # The task works for many calls, so it must not inherit the trace of the first.
            self._committing = loop.create_task(self._commit_groups(), context=Context())
        return loop.create_future()

    def _make_entries(self) -> None:
        """Build entries for the next group from each lane in turn, as far as time allows."""
        lanes, stop_at = self._unmade, perf_counter() + _LONGEST_BUILD
        while lanes and perf_counter() < stop_at:
            lane = next(iter(lanes))
            make, receipts = lanes[lane].popleft()
            if lanes[lane]:
                lanes.move_to_end(lane)
            else:
                del lanes[lane]
            if receipts.cancelled():
                self.pending -= 1
                continue
            try:
                self._waiting.append(((make(),), receipts))
            except Exception as error:
                self.pending -= 1
                receipts.set_exception(error)

    async def _commit_groups(self) -> None:
        """Commit one group after another, until nothing is waiting."""
        while self._waiting or self._unmade:
            self._make_entries()
            group, self._waiting = self._waiting, []
            if group:
                await self._commit(group)
            if len(group) != 1:
                await self._pause(len(group))
        self._committing = None

    async def _pause(self, last_group: int) -> None:
        """Let the next group grow, until entries stop arriving or it has waited long enough."""
        stop_at = perf_counter() + _LONGEST_EXTENDED_PAUSE
        await asyncio.sleep(min(_PAUSE_PER_CALLER * last_group, _LONGEST_PAUSE))
        if last_group < _BUSY_GROUP:
            return
        before = 0
        while before < self.pending < _FULL_GROUP and perf_counter() < stop_at:
            before = self.pending
            await asyncio.sleep(_PAUSE_STEP)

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
