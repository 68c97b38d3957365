"""The gRPC server, with standard health and reflection."""

import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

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

# A thread waits for its call's commit, so this is also the most calls that share one.
THREADS = 32
_GRACE_SECONDS = 10.0
OPTIONS = (
    # Otherwise a second server on a busy port silently takes some of the calls.
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.enable_channelz", 0),
)


def avoid_needless_preemption() -> None:
    """For a process that only serves. It holds for this thread and those that it starts later.

    Linux lets a thread that wakes preempt a running one, only for it to wait for that one's GIL.
    The batch policy stops this without lowering the priority, and saves about a fifth of the CPU.
    """
    if sys.platform == "linux":
        with suppress(OSError):
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


@contextmanager
def serving(
    name: str,
    model: Model,
    audit: str | os.PathLike[str],
    *,
    host: str = "127.0.0.1",
    port: int = 0,
) -> Iterator[str]:
    """Serves the model and yields HOST:PORT. On leaving, calls in progress may finish."""
    host = f"[{host}]" if ":" in host and not host.startswith("[") else host
    with (
        open_store(audit, write=True) as store,
        Writer(store) as writer,
        ThreadPoolExecutor(THREADS, thread_name_prefix="grpc") as pool,
    ):
        server = grpc.server(pool, options=OPTIONS)
        servicer = Servicer(Decider(ServedModel(name, model), writer))
        decision_pb2_grpc.add_DecisionServiceServicer_to_server(servicer, server)
        readiness = health.HealthServicer()
        readiness.set(SERVICE_NAME, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(readiness, server)
        names = (SERVICE_NAME, health.SERVICE_NAME, reflection.SERVICE_NAME)
        reflection.enable_server_reflection(names, server)
        try:
            port = server.add_insecure_port(f"{host}:{port}")
        except RuntimeError:
            raise LoeError(
                f"cannot listen on {host}:{port}: the port is busy, or the host is not this machine"
            ) from None
        server.start()
        try:
            yield f"{host}:{port}"
        finally:
            readiness.enter_graceful_shutdown()
            server.stop(_GRACE_SECONDS).wait()
