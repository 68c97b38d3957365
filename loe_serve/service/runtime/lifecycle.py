"""Builds the parts of the runtime, starts them, and stops them in a safe order.

Transports start inside `open_runtime`, and `Runtime.running` is entered last. Stopping then goes
in reverse: readiness drops, the transports finish their calls, and the audit log closes.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from loe_serve.audit.group_commit import GroupCommit
from loe_serve.audit.locations import open_store
from loe_serve.audit.writer import Writer
from loe_serve.service.runtime.decider import Decider
from loe_serve.service.runtime.handler import Handler
from loe_serve.service.runtime.identity import identifier
from loe_serve.service.runtime.metrics import Metrics, Samples
from loe_serve.service.runtime.readiness import Readiness
from loe_serve.service.runtime.registry import Registry
from loe_serve.service.runtime.settings import Settings
from loe_serve.service.runtime.tls import TlsFiles, read_tls_files


@dataclass(frozen=True)
class Runtime:
    """The parts of one serving process that all of its transports share."""

    settings: Settings
    tls: TlsFiles | None
    handler: Handler
    readiness: Readiness
    registry: Registry
    audit: GroupCommit
    metrics: Metrics

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Watch the audit log and the model files. On leaving, become unready and end streams."""
        watchers = [
            asyncio.create_task(self.readiness.watch()),
            asyncio.create_task(
                self.registry.watch(self.audit.store, self.settings.reload_seconds)
            ),
        ]
        try:
            yield
        finally:
            for watcher in watchers:
                watcher.cancel()
            await self.readiness.set(False)
            self.handler.drain()

    def samples(self) -> Samples:
        """Give the present value of every metric. Call it on the runtime's event loop."""
        samples = self.metrics.samples()
        samples["loe_ready_workers",] = int(self.readiness.is_ready)
        samples["loe_pending",] = self.audit.pending
        for served in self.registry.models:
            samples["loe_model_workers", served.name, served.model.digest] = 1
        return samples


@asynccontextmanager
async def open_runtime(settings: Settings) -> AsyncIterator[Runtime]:
    """Load the models and open the audit log. On leaving, commit what is waiting and close it."""
    # Read every file first, so that a mistake in one does not leave a new, empty audit log.
    metrics = Metrics()
    registry = Registry(settings.models, metrics)
    identify, tls = identifier(settings), read_tls_files(settings)
    with open_store(settings.audit, write=True) as store:
        for served in registry.models:
            store.archive(served.model)
        audit = GroupCommit(Writer(store), metrics.count_commit)
        try:
            handler = Handler(Decider(registry, audit, metrics, settings), identify, metrics)
            yield Runtime(settings, tls, handler, Readiness(audit), registry, audit, metrics)
        finally:
            await audit.close()
