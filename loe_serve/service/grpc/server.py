"""One process's gRPC server, with standard health and reflection."""

import asyncio
import gc
import os
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass

import grpc
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from loe_serve.audit.group_commit import GroupCommit
from loe_serve.audit.locations import open_store
from loe_serve.audit.writer import Writer
from loe_serve.service.grpc.callers import identifier, server_credentials
from loe_serve.service.grpc.readiness import Readiness
from loe_serve.service.grpc.servicer import SERVICE_NAME, Servicer
from loe_serve.service.processes.ports import cannot_listen
from loe_serve.service.runtime.decider import Decider
from loe_serve.service.runtime.limits import MAX_MESSAGE_BYTES
from loe_serve.service.runtime.metrics import Metrics, Samples
from loe_serve.service.runtime.registry import Registry
from loe_serve.service.runtime.settings import Settings

OPTIONS = (
    # Otherwise a second server on a busy port silently takes some of the calls.
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.enable_channelz", 0),
)


@dataclass(frozen=True)
class Server:
    address: str
    registry: Registry
    readiness: Readiness
    log: GroupCommit
    metrics: Metrics

    def samples(self) -> Samples:
        """Call it on the server's event loop."""
        samples = self.metrics.samples()
        samples["loe_ready_workers",] = int(self.readiness.is_ready)
        samples["loe_pending",] = self.log.pending
        for served in self.registry.models:
            samples["loe_model_workers", served.name, served.model.digest] = 1
        return samples


def tune_process() -> None:
    """For a process that only serves, before it starts its threads."""
    # The modules live for good, and a call's objects are mostly freed by count.
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()
    # Linux lets a thread that wakes preempt a running one, only for it to wait for that one's GIL.
    # The batch policy stops this without lowering the priority.
    if sys.platform == "linux":
        with suppress(OSError):
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


@asynccontextmanager
async def serving(settings: Settings) -> AsyncIterator[Server]:
    """On leaving, calls in progress may finish."""
    metrics = Metrics()
    registry = Registry(settings.models, metrics)
    identify, credentials = identifier(settings), server_credentials(settings)
    async with AsyncExitStack() as stack:
        store = stack.enter_context(open_store(settings.audit, write=True))
        for served in registry.models:
            store.archive(served.model)
        log = GroupCommit(Writer(store), metrics.count_commit)
        stack.push_async_callback(log.close)
        readiness = Readiness(log)
        await readiness.start()
        servicer = Servicer(Decider(registry, log, metrics, settings), identify, metrics)

        if settings.health_port:
            # It starts first and stops last, so that liveness holds while calls drain.
            probed, _ = _listener(settings, settings.health_port, None, readiness)
            await probed.start()
            stack.push_async_callback(probed.stop, None)
        server, port = _listener(settings, settings.port, credentials, readiness)
        server.add_generic_rpc_handlers([servicer.handler()])
        names = (SERVICE_NAME, health.SERVICE_NAME, reflection.SERVICE_NAME)
        reflection.enable_server_reflection(names, server)
        await server.start()
        stack.push_async_callback(server.stop, settings.drain_seconds)
        stack.callback(servicer.drain)
        stack.push_async_callback(readiness.set, False)

        for follow in (readiness.follow(), registry.follow(store, settings.reload_seconds)):
            stack.callback(asyncio.create_task(follow).cancel)
        yield Server(settings.address(port), registry, readiness, log, metrics)


def _listener(
    settings: Settings, port: int, credentials: grpc.ServerCredentials | None, readiness: Readiness
) -> tuple[grpc.aio.Server, int]:
    options = dict(OPTIONS) | {
        "grpc.so_reuseport": int(settings.workers > 1),
        "grpc.max_receive_message_length": settings.max_message_bytes,
    }
    # One event loop spends a third less CPU a call than threads that each wait for a commit.
    server = grpc.aio.server(options=list(options.items()))
    health_pb2_grpc.add_HealthServicer_to_server(readiness.servicer, server)
    address = settings.address(port)
    try:
        if credentials:
            return server, server.add_secure_port(address, credentials)
        return server, server.add_insecure_port(address)
    except RuntimeError:
        raise cannot_listen(address) from None
