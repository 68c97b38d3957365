"""Opens the audit log for a server, which may start while the log's database is down."""

import asyncio
import logging
from typing import Any, Generic, TypeVar, cast

from loe_serve.audit.locations import open_store
from loe_serve.audit.store import Store
from loe_serve.audit.writer import Writer
from loe_serve.errors import AuditError, AuditUnavailableError, LoeError
from loe_serve.service.runtime.logs import log
from loe_serve.service.runtime.registry import Registry

_RETRY_SECONDS = 1.0

_Opened = TypeVar("_Opened")


class _Proxy(Generic[_Opened]):
    """Passes everything on to a store or a writer, and raises an AuditError until it has one."""

    def __init__(self, **known: object) -> None:
        self.opened: _Opened | None = None
        vars(self).update(known)

    def __getattr__(self, name: str) -> Any:
        if self.opened is None:
            raise AuditError("the audit log is not open yet")
        return getattr(self.opened, name)


class LogOpener:
    """Opens the audit log and releases the models in it, at once or when an outage ends."""

    def __init__(self, location: str, registry: Registry) -> None:
        self._location = location
        self._registry = registry
        self._proxy = _Proxy[Store]()
        self._attempt: asyncio.Future[None] | None = None
        self._logged_cause = ""
        self.store = cast(Store, self._proxy)
        """The log. Until it is open, every use of it fails, as it would in any other outage."""
        self._writer = _Proxy[Writer](store=self.store)
        self.writer = cast(Writer, self._writer)
        """The log's writer. It works once the first models' releases are recorded in its chain."""

    @property
    def is_open(self) -> bool:
        return self._proxy.opened is not None

    async def try_first(self) -> None:
        """Open the log unless its database is down. An error that waiting cannot mend is raised."""
        try:
            await self._try()
        except AuditUnavailableError as error:
            self._report(error)

    async def until_open(self) -> None:
        """Try again every second until the log is open, whatever the error."""
        while not self.is_open:
            await asyncio.sleep(_RETRY_SECONDS)
            try:
                await self._try()
            except Exception as error:
                self._report(error)

    async def close(self) -> None:
        """Wait for any attempt in progress. If the log is open, end the releases and close it."""
        if self._attempt:
            await asyncio.gather(self._attempt, return_exceptions=True)
        if self._proxy.opened:
            with self._proxy.opened:
                await self._registry.releases.end_all(self.writer)

    async def _try(self) -> None:
        self._attempt = asyncio.ensure_future(asyncio.to_thread(self._open))
        # A thread cannot be cancelled, so keep its future for `close` to wait on.
        await asyncio.shield(self._attempt)

    def _open(self) -> None:
        # A bad model file needs a log that holds its last good version, so a new log is no use.
        bad_file = self._registry.read_bad_files_again()
        try:
            store = open_store(self._location, write=True, create=bad_file is None)
        except AuditUnavailableError:
            raise
        except AuditError as error:
            raise bad_file or error from None
        writer = Writer(store)
        try:
            self._registry.start(writer)
        except BaseException:
            store.close()
            raise
        self._writer.opened, self._proxy.opened = writer, store

    def _report(self, error: Exception) -> None:
        """Log why the server is not ready, unless the cause is the same as last time."""
        cause = str(error) if isinstance(error, LoeError | OSError) else type(error).__name__
        if cause != self._logged_cause:
            self._logged_cause = cause
            log(logging.ERROR, "not ready", cause=cause)
