"""Reserves a port for this service's workers, so that no other server can share it."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from loe_serve.service.runtime.settings import Settings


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
