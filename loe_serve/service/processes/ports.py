"""A port that this service's workers share, and that no other server does."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from loe_serve.errors import LoeError
from loe_serve.service.runtime.settings import Settings


def cannot_listen(address: str) -> LoeError:
    return LoeError(
        f"cannot listen on {address}: the port is busy, or the host is not this machine"
    )


@contextmanager
def reserved(settings: Settings, port: int) -> Iterator[int]:
    """Workers bind with SO_REUSEPORT, which alone would let two services mix their calls."""
    with ExitStack() as stack:
        try:
            found = socket.getaddrinfo(settings.bare_host, port, type=socket.SOCK_STREAM)
            family, *_, address = found[0]
            # Without SO_REUSEPORT this fails if anyone listens. It never listens itself.
            holder = stack.enter_context(socket.socket(family))
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind(address)
            host, port = holder.getsockname()[:2]
            # Another service may not be listening yet. An abstract name is a lock that has the
            # scope of a port and ends with its process.
            stack.enter_context(socket.socket(socket.AF_UNIX)).bind(f"\0loe-serve {host} {port}")
        except (OSError, UnicodeError):
            raise cannot_listen(settings.address(port)) from None
        yield port
