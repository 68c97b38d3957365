"""The gRPC server, with standard health and reflection."""

import gc
import os
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from loe_serve.audit.group_commit import GroupCommit
from loe_serve.audit.locations import open_store
from loe_serve.audit.writer import Writer
from loe_serve.errors import LoeError
from loe_serve.model.model import Model
from loe_serve.service.answers import ServedModel
from loe_serve.service.decider import Decider
from loe_serve.service.limits import MAX_MESSAGE_BYTES
from loe_serve.service.servicer import Servicer
from loe_serve.v1 import decision_pb2, decision_pb2_grpc

SERVICE_NAME = decision_pb2.DESCRIPTOR.services_by_name["DecisionService"].full_name

_GRACE_SECONDS = 10.0
OPTIONS = (
    # Otherwise a second server on a busy port silently takes some of the calls.
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.enable_channelz", 0),
)


def tune_process() -> None:
    """For a process that only serves, before it starts its threads."""
    # The modules and the model live for good, and a call's objects are mostly freed by count.
    gc.freeze()
    gc.set_threshold(20_000)
    # Linux lets a thread that wakes preempt a running one, only for it to wait for that one's GIL.
    # The batch policy stops this without lowering the priority.
    if sys.platform == "linux":
        with suppress(OSError):
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


@asynccontextmanager
async def serving(
    name: str,
    model: Model,
    audit: str | os.PathLike[str],
    *,
    host: str = "127.0.0.1",
    port: int = 0,
) -> AsyncIterator[str]:
    """Serves the model and yields HOST:PORT. On leaving, calls in progress may finish."""
    host = f"[{host}]" if ":" in host and not host.startswith("[") else host
    async with AsyncExitStack() as stack:
        log = GroupCommit(Writer(stack.enter_context(open_store(audit, write=True))))
        stack.push_async_callback(log.close)
        # One event loop spends a third less CPU a call than threads that each wait for a commit.
        server = grpc.aio.server(options=OPTIONS)
        servicer = Servicer(Decider(ServedModel(name, model), log))
        decision_pb2_grpc.add_DecisionServiceServicer_to_server(servicer, server)
        readiness = health.aio.HealthServicer()
        await readiness.set(SERVICE_NAME, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(readiness, server)
        names = (SERVICE_NAME, health.SERVICE_NAME, reflection.SERVICE_NAME)
        reflection.enable_server_reflection(names, server)
        try:
            port = server.add_insecure_port(f"{host}:{port}")
        except RuntimeError:
            raise LoeError(
                f"cannot listen on {host}:{port}: the port is busy, or the host is not this machine"
            ) from None
        await server.start()
        stack.push_async_callback(server.stop, _GRACE_SECONDS)
        stack.push_async_callback(readiness.enter_graceful_shutdown)
        yield f"{host}:{port}"
