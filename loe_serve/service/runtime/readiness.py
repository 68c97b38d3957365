"""Tracks whether the server is ready for calls, which it is while the audit log can be written."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from loe_serve.audit.group_commit import GroupCommit
from loe_serve.errors import AuditError
from loe_serve.service.runtime.logs import log

_CHECK_SECONDS = 0.5
_STALLED_SECONDS = 3.0

Subscriber = Callable[[bool], Awaitable[None]]


class Readiness:
    """Whether this process can record a decision. Transports publish it as their health check."""

    def __init__(self, audit: GroupCommit) -> None:
        self.is_ready = True
        self._audit = audit
        self._subscribers: list[Subscriber] = []

    async def subscribe(self, subscriber: Subscriber) -> None:
        """Call `subscriber` with the state now, and again whenever it is set."""
        self._subscribers.append(subscriber)
        await subscriber(self.is_ready)

    async def set(self, ready: bool) -> None:
        self.is_ready = ready
        for subscriber in self._subscribers:
            await subscriber(ready)

    async def watch(self) -> None:
        """Check the audit log twice a second, until cancelled.

        An idle log is probed. Otherwise an unready server, which is sent no calls, would never
        find out that the log is back.
        """
        audit = self._audit
        while True:
            commits, failures = audit.commits, audit.failures
            await asyncio.sleep(_CHECK_SECONDS)
            if audit.failures > failures:
                await self._report(await self._probe() or "a commit failed")
            else:
                # A recent commit proves that the log is writable, so skip the probe.
                await self._report("" if audit.commits > commits else await self._probe())

    async def _probe(self) -> str:
        """Try a write that adds no record. Return why it failed, or "" if it worked.

        The cause is safe to log, because the write holds no applicant's values.
        """
        probe = self._audit.probe()
        try:
            if not (await asyncio.wait([probe], timeout=_STALLED_SECONDS))[0]:
                await self._report("the audit log does not answer")
            await probe
        except Exception as error:
            return str(error) if isinstance(error, AuditError) else type(error).__name__
        finally:
            probe.cancel()
        return ""

    async def _report(self, problem: str) -> None:
        """Become unready if there is a problem and ready if there is none, and log any change."""
        if problem and self.is_ready:
            log(logging.ERROR, "not ready", cause=problem)
            await self.set(False)
        elif not problem and not self.is_ready:
            log(logging.INFO, "ready again")
            await self.set(True)
