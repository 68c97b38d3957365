"""Opens the gRPC ports of one process, with the standard health and reflection services."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import grpc
from grpc_health.v1 import health, health_pb2_grpc

from loe_serve.service.grpc.inference import inference_service
from loe_serve.service.grpc.servicer import decision_service
from loe_serve.service.grpc.standard_services import add_reflection, health_service
from loe_serve.service.runtime.lifecycle import Runtime
from loe_serve.service.runtime.limits import MAX_MESSAGE_BYTES
from loe_serve.service.runtime.reloading import Credentials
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
        # By default, gRPC drops an idle connection that pings more than once in five minutes.
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.http2.min_ping_interval_without_data_ms", 500),
        # By default gRPC cancels calls once 1,000 wait for the event loop, before the runtime can
        # queue them, or refuse and count them.
        ("grpc.server.max_pending_requests", 1_000_000),
        ("grpc.server.max_pending_requests_hard_limit", 1_000_000),
        ("grpc.server_max_unrequested_time_in_server", 3600),  # in seconds; the default is 30
        # gRPC would otherwise widen each call's window, and buffer megabytes that nobody reads.
        ("grpc.http2.bdp_probe", 0),
        ("grpc.http2.lookahead_bytes", 64 * 1024),
    ]


@asynccontextmanager
async def listening(runtime: Runtime) -> AsyncIterator[str]:
    """Take gRPC calls for the runtime, and yield the main port's address as HOST:PORT.

    On leaving, new calls are refused and those in progress get `drain_seconds` to finish.
    """
    settings = runtime.settings
    stopping, never = asyncio.Event(), asyncio.Event()
    async with AsyncExitStack() as stack:
        if settings.health_port:
            # The health port opens first and closes last, so that liveness holds while calls drain.
            checks = await health_service(runtime.readiness, never)
            health_server, _ = _bind(settings, settings.health_port, None, checks)
            await health_server.start()
            stack.push_async_callback(health_server.stop, None)
        checks = await health_service(runtime.readiness, stopping)
        server, port = _bind(settings, settings.port, runtime.tls, checks)
        server.add_generic_rpc_handlers([decision_service(runtime.handler)])
        server.add_generic_rpc_handlers([inference_service(runtime)])
        add_reflection(server, stopping)
        await server.start()
        stack.push_async_callback(server.stop, settings.drain_seconds)
        stack.callback(stopping.set)
        yield settings.address(port)


def _bind(
    settings: Settings,
    port: int,
    tls: Credentials[TlsFiles | None] | None,
    checks: health.aio.HealthServicer,
) -> tuple[grpc.aio.Server, int]:
    """Make a server with the health service on a port. Return it and the port that it got."""
    options = server_options(
        share_port=settings.workers > 1, max_message_bytes=settings.max_message_bytes
    )
    if settings.max_connection_seconds:
        # A client looks up the service's addresses again only when a connection ends. No grace
        # period is set, so calls and streams in progress may take as long as they need.
        age_ms = math.ceil(settings.max_connection_seconds * 1000)
        options.append(("grpc.max_connection_age_ms", age_ms))
    # An event loop uses a third less CPU for a call than threads that each wait for a commit.
    server = grpc.aio.server(options=options)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    address = settings.address(port)
    try:
        if tls and tls.current:
            return server, server.add_secure_port(address, _credentials(tls.current, tls))
        return server, server.add_insecure_port(address)
    except RuntimeError:
        raise settings.cannot_listen(port) from None


def _credentials(first: TlsFiles, tls: Credentials[TlsFiles | None]) -> grpc.ServerCredentials:
    """Make credentials that follow `tls`. gRPC asks for any change before each handshake."""
    in_use = first

    def changed() -> grpc.ServerCertificateConfiguration | None:
        nonlocal in_use
        if (latest := tls.current) is None or latest == in_use:
            return None
        in_use = latest
        return _configuration(latest)

    mutual = first.client_authorities is not None
    # The stubs omit that the callback may return None, which means "no change".
    return grpc.dynamic_ssl_server_credentials(_configuration(first), changed, mutual)  # type: ignore[arg-type]


def _configuration(files: TlsFiles) -> grpc.ServerCertificateConfiguration:
    pair = (files.key, files.certificate_chain)
    return grpc.ssl_server_certificate_configuration([pair], files.client_authorities)
