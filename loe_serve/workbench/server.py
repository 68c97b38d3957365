"""Runs the workbench on a port of this machine's loopback address."""

import secrets
import socket

import uvicorn

from loe_serve.errors import DataError
from loe_serve.workbench.app import build_app
from loe_serve.workbench.guard import HOST, Guard
from loe_serve.workbench.page import Workbench

_STOP_SECONDS = 5


class WorkbenchServer:
    """Holds the port from the moment that it is made. Port 0 takes any free one."""

    def __init__(self, workbench: Workbench, port: int = 0) -> None:
        try:
            self._socket = socket.create_server((HOST, port))
        except OSError as error:
            cause = (error.strerror or "").partition(" (")[0].lower()
            raise DataError(f"cannot listen on port {port}: {cause}; give another --port") from None
        # Without this, an answer's body waits for the browser to acknowledge its headers.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port: int = self._socket.getsockname()[1]
        self.origin = f"http://{HOST}:{self.port}"
        token = secrets.token_urlsafe(24)
        self.address = f"{self.origin}/?token={token}"
        """The address that lets a browser in."""
        config = uvicorn.Config(
            Guard(build_app(workbench), self.port, token),
            loop="asyncio",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_STOP_SECONDS,
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        """Answer requests until `stop` is called, or Ctrl-C raises KeyboardInterrupt."""
        with self._socket:
            self._server.run([self._socket])

    def stop(self) -> None:
        """Make `run` return once the requests in progress are answered."""
        self._server.should_exit = True
