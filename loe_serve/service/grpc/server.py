"""Opens the gRPC ports of one process, with the standard health and reflection services."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import grpc
from grpc_health.v1 import health, health_pb2_grpc
from grpc_health.v1.health_pb2 import HealthCheckResponse
from grpc_reflection.v1alpha import reflection

from loe_serve.service.grpc.servicer import SERVICE_NAME, decision_service
from loe_serve.service.runtime.lifecycle import Runtime
from loe_serve.service.runtime.limits import MAX_MESSAGE_BYTES
from loe_serve.service.runtime.readiness import Readiness
from loe_serve.service.runtime.settings import Settings
from loe_serve.service.runtime.tls import TlsFiles


def server_options(
    *, share_port: bool = False, max_message_bytes: int = MAX_MESSAGE_BYTES
) -> list[tuple[str, int]]:
    """The options of a gRPC server. Only the workers of one service should share a port."""
    return [
        # gRPC shares ports by default, so a second server would silently take some of the calls.
        ("grpc.so_reuseport", int(share_port)),
        ("grpc.max_receive_message_length", max_message_bytes),
        ("grpc.enable_channelz", 0),
        # By default gRPC cancels calls once 1,000 wait for the event loop, before the runtime can
        # queue them, or refuse and count them.
        ("grpc.server.max_pending_requests", 1_000_000),
        ("grpc.server.max_pending_requests_hard_limit", 1_000_000),
        # gRPC would otherwise widen each call's window, and buffer megabytes that nobody reads.
        ("grpc.http2.bdp_probe", 0),
        ("grpc.http2.lookahead_bytes", 128 * 1024),
    ]


@asynccontextmanager
async def listening(runtime: Runtime) -> AsyncIterator[str]:
    """Take gRPC calls for the runtime, and yield the main port's address as HOST:PORT.

    On leaving, new calls are refused and those in progress get `drain_seconds` to finish.
    """
    settings = runtime.settings
    health_service = await _health_service(runtime.readiness)
    async with AsyncExitStack() as stack:
        if settings.health_port:
            # The health port opens first and closes last, so that liveness holds while calls drain.
            health_server, _ = _bind(settings, settings.health_port, None, health_service)
            await health_server.start()
            stack.push_async_callback(health_server.stop, None)
        server, port = _bind(settings, settings.port, runtime.tls, health_service)
        server.add_generic_rpc_handlers([decision_service(runtime.handler)])
        names = (SERVICE_NAME, health.SERVICE_NAME, reflection.SERVICE_NAME)
        reflection.enable_server_reflection(names, server)
        await server.start()
        stack.push_async_callback(server.stop, settings.drain_seconds)
        yield settings.address(port)


async def _health_service(readiness: Readiness) -> health.aio.HealthServicer:
    """Make a health service that follows the runtime's readiness, and is always live."""
    service = health.aio.HealthServicer()

    async def publish(ready: bool) -> None:
        status = HealthCheckResponse.SERVING if ready else HealthCheckResponse.NOT_SERVING
        for name in ("", SERVICE_NAME):
            await service.set(name, status)

    await service.set("liveness", HealthCheckResponse.SERVING)
    await readiness.subscribe(publish)
    return service


def _bind(
    settings: Settings, port: int, tls: TlsFiles | None, health_service: health.aio.HealthServicer
) -> tuple[grpc.aio.Server, int]:
    """Make a server with the health service on a port. Return it and the port that it got."""
    options = server_options(
        share_port=settings.workers > 1, max_message_bytes=settings.max_message_bytes
    )
    # An event loop uses a third less CPU for a call than threads that each wait for a commit.
    server = grpc.aio.server(options=options)
    health_pb2_grpc.add_HealthServicer_to_server(health_service, server)
    address = settings.address(port)
    try:
        if tls:
            return server, server.add_secure_port(address, _credentials(tls))
        return server, server.add_insecure_port(address)
    except RuntimeError:
        raise settings.cannot_listen(port) from None


def _credentials(tls: TlsFiles) -> grpc.ServerCredentials:
    authorities = tls.client_authorities
    return grpc.ssl_server_credentials(
        [(tls.key, tls.certificate_chain)], authorities, require_client_auth=authorities is not None
    )
