"""gRPC's health and reflection services, changed so that their open streams end at shutdown.

A client may keep such a stream open for ever, and the server would wait its whole drain time.
"""

import asyncio
from collections.abc import Awaitable
from typing import Any, TypeVar

import grpc
from grpc_health.v1 import health
from grpc_health.v1.health_pb2 import HealthCheckResponse
from grpc_reflection.v1alpha import reflection
from grpc_reflection.v1alpha.reflection_pb2_grpc import add_ServerReflectionServicer_to_server

from loe_serve.service.grpc.servicer import SERVICE_NAME
from loe_serve.service.runtime.readiness import Readiness

_Result = TypeVar("_Result")


async def health_service(
    readiness: Readiness, stopping: asyncio.Event
) -> health.aio.HealthServicer:
    """Make a health service that follows the runtime's readiness, and is always live."""
    service = _Health(stopping)

    async def publish(ready: bool) -> None:
        status = HealthCheckResponse.SERVING if ready else HealthCheckResponse.NOT_SERVING
        for name in ("", SERVICE_NAME):
            await service.set(name, status)

    await service.set("liveness", HealthCheckResponse.SERVING)
    await readiness.subscribe(publish)
    return service


def add_reflection(server: grpc.aio.Server, stopping: asyncio.Event) -> None:
    """Let tools such as grpcurl ask the server for its schemas."""
    add_ServerReflectionServicer_to_server(_Reflection(stopping), server)  # type: ignore[no-untyped-call]


class _Health(health.aio.HealthServicer):
    def __init__(self, stopping: asyncio.Event) -> None:
        super().__init__()
        self._stopping = stopping

    async def Watch(self, request: Any, context: Any) -> None:
        await _unless_stopping(super().Watch(request, context), self._stopping)
        await context.abort(grpc.StatusCode.UNAVAILABLE, "the server is stopping")


class _Reflection(reflection.aio.ReflectionServicer):
    def __init__(self, stopping: asyncio.Event) -> None:
        super().__init__((SERVICE_NAME, health.SERVICE_NAME, reflection.SERVICE_NAME))
        self._stopping = stopping

    async def ServerReflectionInfo(self, requests: Any, context: Any) -> Any:
        # It is an asynchronous generator, though the library's stubs call it a coroutine.
        responses: Any = super().ServerReflectionInfo(requests, context)
        while response := await _unless_stopping(anext(responses, None), self._stopping):
            yield response


async def _unless_stopping(step: Awaitable[_Result], stopping: asyncio.Event) -> _Result | None:
    """Return the step's result, or cancel the step and return None once the server is stopping."""
    work, stop = asyncio.ensure_future(step), asyncio.ensure_future(stopping.wait())
    try:
        await asyncio.wait([work, stop], return_when=asyncio.FIRST_COMPLETED)
        return work.result() if work.done() else None
    finally:
        work.cancel()
        stop.cancel()
