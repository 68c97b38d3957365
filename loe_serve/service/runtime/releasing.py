"""Records in the audit log when this process starts and stops answering with each model."""

import asyncio
import gc
import logging
import os
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from loe_serve.audit.group_commit import GroupCommit
from loe_serve.audit.records import Entry
from loe_serve.audit.releases import EndCause, end_entry, source_text, start_entry
from loe_serve.audit.writer import Receipt, Writer
from loe_serve.errors import AuditError
from loe_serve.service.runtime.answers import ServedModel
from loe_serve.service.runtime.logs import log
from loe_serve.v1.audit_pb2 import Approval, ModelStart

Starting = Mapping[ServedModel, Sequence[Approval]]
"""Models that are about to be served, each with the approvals that were accepted."""

_RETRY_SECONDS = 1.0


class ReleaseRecorder:
    """Writes a start before a model's first decision, and an end after its last.

    A single request is decided and queued for the log in one step, so an end that is queued after
    the model was withdrawn follows it. Work that keeps a model across an `await` must run inside
    `delaying_ends`.
    """

    def __init__(self, source: Path) -> None:
        # Containers reuse host names and process IDs, so the name also has a random part.
        self._replica = f"{socket.gethostname()}:{os.getpid()}:{os.urandom(4).hex()}"
        self._source = source_text(source)
        self._start_ids: dict[ServedModel, str] = {}
        """The releases that have no end yet."""
        self._causes: dict[ServedModel, EndCause] = {}
        self._work: set[asyncio.Event] = set()
        self._ending: set[asyncio.Task[None]] = set()

    @contextmanager
    def delaying_ends(self) -> Iterator[None]:
        """Keep the release of every model that is now served from ending before the block does."""
        self._work.add(done := asyncio.Event())
        try:
            yield
        finally:
            self._work.remove(done)
            done.set()

    def start_first(self, writer: Writer, models: Starting) -> None:
        """Record the starts of the first models, before anything else uses `writer`."""
        self._note_starts(models, writer.append(self._start_entries(models)))

    async def start(self, audit: GroupCommit, models: Starting) -> None:
        """Record the starts of models. If this raises an AuditError, they must not be served."""
        if models:
            receipts = audit.append(self._start_entries(models))
            # A callback, so that the releases get their ends even if this task is cancelled.
            receipts.add_done_callback(partial(self._on_started, models))
            await asyncio.shield(receipts)

    def end_soon(self, audit: GroupCommit, served: ServedModel, cause: EndCause) -> None:
        """Record the end of a model that has just been withdrawn, once no call can be using it."""
        self._causes[served] = cause
        task = asyncio.create_task(self._end(audit, served, list(self._work)))
        self._ending.add(task)
        task.add_done_callback(self._forget)

    def stop_ending(self) -> None:
        """Leave the ends that are still waiting to `end_all`."""
        for task in self._ending:
            task.cancel()

    async def end_all(self, writer: Writer) -> None:
        """End every release. Call it once the group commit is closed, so no decision can follow."""
        if entries := [self._end_entry(served) for served in self._start_ids]:
            try:
                await asyncio.to_thread(writer.append, entries)
            except AuditError as error:
                log(logging.WARNING, "release end not recorded", cause=str(error))

    async def _end(
        self, audit: GroupCommit, served: ServedModel, work: list[asyncio.Event]
    ) -> None:
        for done in work:
            await done.wait()
        while served in self._start_ids:
            receipts = audit.append([self._end_entry(served)])
            receipts.add_done_callback(partial(self._on_ended, served))
            await asyncio.wait([receipts])
            if receipts.exception():
                await asyncio.sleep(_RETRY_SECONDS)

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._ending.remove(task)
        if not (self._ending or task.cancelled()):
            # Free the old models now: they hold reference cycles, and a serving process seldom
            # runs the garbage collector by itself.
            gc.collect()

    def _on_started(self, models: Starting, receipts: asyncio.Future[list[Receipt]]) -> None:
        if not receipts.exception():
            self._note_starts(models, receipts.result())

    def _on_ended(self, served: ServedModel, receipts: asyncio.Future[list[Receipt]]) -> None:
        if not receipts.exception():
            del self._start_ids[served], self._causes[served]

    def _note_starts(self, models: Starting, receipts: list[Receipt]) -> None:
        for served, start_id in zip(models, receipts, strict=True):
            assert isinstance(start_id, str)  # only a request ID can give another receipt
            self._start_ids[served] = start_id

    def _start_entries(self, models: Starting) -> list[Entry]:
        start = partial(ModelStart, replica=self._replica, source=self._source)
        return [
            start_entry(served.name, served.model.digest, start(approvals=approvals))
            for served, approvals in models.items()
        ]

    def _end_entry(self, served: ServedModel) -> Entry:
        cause = self._causes.get(served, "stopped")
        return end_entry(served.name, served.model.digest, self._start_ids[served], cause)
