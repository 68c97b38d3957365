"""The standard health service. The server is ready while the audit log can be written."""

import asyncio
import logging

from grpc_health.v1 import health
from grpc_health.v1.health_pb2 import HealthCheckResponse

from loe_serve.audit.group_commit import GroupCommit
from loe_serve.errors import AuditError
from loe_serve.service.grpc.servicer import SERVICE_NAME
from loe_serve.service.runtime.logs import log

_LOOK_SECONDS = 0.5
_STALLED_SECONDS = 3.0


class Readiness:
    def __init__(self, audit: GroupCommit) -> None:
        self.servicer = health.aio.HealthServicer()
        self.is_ready = False
        self._audit = audit

    async def start(self) -> None:
        await self.servicer.set("liveness", HealthCheckResponse.SERVING)
        await self.set(True)

    async def set(self, ready: bool) -> None:
        self.is_ready = ready
        status = HealthCheckResponse.SERVING if ready else HealthCheckResponse.NOT_SERVING
        for name in ("", SERVICE_NAME):
            await self.servicer.set(name, status)

    async def follow(self) -> None:
        """Commits speak for a busy log. An idle one is probed: an unready server gets no calls."""
        audit = self._audit
        while True:
            commits, failures = audit.commits, audit.failures
            await asyncio.sleep(_LOOK_SECONDS)
            if audit.failures > failures:
                await self._report(await self._probe() or "a commit failed")
            else:
                await self._report("" if audit.commits > commits else await self._probe())

    async def _probe(self) -> str:
        """Why the log cannot be written. A probe has no applicant's values for it to quote."""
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
        if problem and self.is_ready:
            log(logging.ERROR, "not ready", cause=problem)
            await self.set(False)
        elif not problem and not self.is_ready:
            log(logging.INFO, "ready again")
            await self.set(True)
