"""Checks that the service's ports are free, and reserves those that its workers share."""

import errno
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from loe_serve.service.runtime.settings import Settings


def require_free(settings: Settings) -> None:
    """Raise if a port cannot be opened. Check before the audit log, so that none is left behind."""
    for port in (settings.port, settings.http_port, settings.health_port, settings.metrics_port):
        if port is not None and not _can_bind(settings.bare_host, port):
            raise settings.cannot_listen(port)


def _can_bind(host: str, port: int) -> bool:
    """Whether the port is free on any of the host's addresses, which is all that gRPC needs."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return False
    for family, *_, address in found:
        try:
            with socket.socket(family) as trial:
                trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                trial.bind(address)
                return True
        except OSError as error:
            if host == "::" and error.errno == errno.EAFNOSUPPORT:  # gRPC then uses IPv4
                return _can_bind("0.0.0.0", port)
    return False


@contextmanager
def reserved(settings: Settings, port: int) -> Iterator[int]:
    """Hold a port and yield its number, or raise if it is in use. Port 0 picks a free one.

    Workers bind with SO_REUSEPORT. Without this check, a second service could bind the same port
    and receive some of the calls.
    """
    with ExitStack() as stack:
        try:
            found = socket.getaddrinfo(settings.bare_host, port, type=socket.SOCK_STREAM)
            family, *_, address = found[0]
            # This socket lacks SO_REUSEPORT, so binding fails if any server listens on the port.
            # It never listens itself, so the workers can still bind.
            holder = stack.enter_context(socket.socket(family))
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind(address)
            host, port = holder.getsockname()[:2]
            # Another service may have reserved the port and not be listening yet, so also take a
            # lock. An abstract Unix socket suits: like a port, it belongs to the network namespace
            # and is released when its process ends.
            stack.enter_context(socket.socket(socket.AF_UNIX)).bind(f"\0loe-serve {host} {port}")
        except (OSError, UnicodeError):
            raise settings.cannot_listen(port) from None
        yield port
