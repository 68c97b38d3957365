"""Builds the parts of the runtime, starts them, and stops them in a safe order.

The files are read first, and then the audit log is opened. If its database is down, the runtime
starts unready and keeps trying.

Transports start inside `open_runtime`, and `Runtime.running` is entered last. Stopping then goes
in reverse: readiness drops, the transports finish their calls, and the audit log closes.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from loe_serve.audit.arms import Arm
from loe_serve.audit.group_commit import GroupCommit
from loe_serve.errors import LoeError
from loe_serve.model.policy import Action
from loe_serve.model.predictor import ModelKind
from loe_serve.service.runtime.decider import Decider
from loe_serve.service.runtime.handler import Handler
from loe_serve.service.runtime.identity import Identify, identifier
from loe_serve.service.runtime.metrics import Metrics, Samples
from loe_serve.service.runtime.opening import LogOpener
from loe_serve.service.runtime.readiness import Readiness
from loe_serve.service.runtime.refusals import RefusalStatus
from loe_serve.service.runtime.registry import Registry
from loe_serve.service.runtime.reloading import Credentials
from loe_serve.service.runtime.settings import Settings
from loe_serve.service.runtime.stream import STREAM_METHOD
from loe_serve.service.runtime.tls import TlsFiles, read_tls_files


@dataclass(frozen=True)
class Runtime:
    """The parts of one serving process that all of its transports share."""

    settings: Settings
    callers: Credentials[Identify]
    tls: Credentials[TlsFiles | None]
    opener: LogOpener
    decider: Decider
    handler: Handler
    readiness: Readiness
    registry: Registry
    audit: GroupCommit
    metrics: Metrics

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Watch the audit log and the files. On leaving, become unready and end streams."""
        seconds = self.settings.reload_seconds
        watchers = [
            asyncio.create_task(self._watch_log()),
            asyncio.create_task(self.callers.watch(seconds, self.metrics)),
            asyncio.create_task(self.tls.watch(seconds, self.metrics)),
        ]
        try:
            yield
        finally:
            for watcher in watchers:
                watcher.cancel()
            await self.readiness.set(False)
            self.handler.drain()

    def samples(self) -> Samples:
        """Give the present value of every metric. Call it on the runtime's event loop."""
        samples = dict.fromkeys(self._expected_counters(), 0.0) | self.metrics.samples()
        samples["loe_reload_failing", "models"] = int(self.registry.is_failing)
        for credentials in (self.callers, self.tls):
            samples["loe_reload_failing", credentials.kind] = int(credentials.is_failing)
        samples["loe_ready_workers",] = int(self.readiness.is_ready)
        samples["loe_pending",] = self.audit.pending
        for served in self.registry.models:
            samples["loe_model_workers", served.name, served.model.digest] = 1
        for pairing, is_running in self.decider.trials.is_running.items():
            key = "loe_trial_stopped", pairing.champion, pairing.rival, pairing.role
            samples[key] = int(not is_running)
        return samples

    def reload_now(self) -> None:
        """Read the models, the tokens and the TLS files again."""
        for files in (self.registry, self.callers, self.tls):
            files.reload_now()

    async def _watch_log(self) -> None:
        await self.opener.until_open()
        await asyncio.gather(
            self.readiness.watch(),
            self.registry.watch(self.audit, self.settings.reload_seconds),
        )

    def _expected_counters(self) -> Iterator[tuple[str, ...]]:
        """The counters to show from zero. Prometheus sees no rise in a series that starts at 1."""
        yield from (("loe_reloads", result) for result in ("loaded", "removed", "failed"))
        for kind in (self.callers.kind, self.tls.kind):
            yield from (("loe_credential_reloads", kind, result) for result in ("loaded", "failed"))
        for method in (*self.handler.unary_methods, STREAM_METHOD):
            yield from (("loe_errors", method, str(status)) for status in RefusalStatus)
        for champion, rival, share in self.settings.pairings:
            if share is None:
                yield "loe_shadows", rival, "failed"
            else:
                yield from (("loe_arms", champion, str(arm)) for arm in Arm)
        for served in self.registry.models:
            yield "loe_decisions", served.name
            if served.model.kind is ModelKind.RULE_SET:
                yield "loe_fallbacks", served.name
            if served.model.policy:
                yield from (("loe_actions", served.name, action.lower()) for action in Action)


@asynccontextmanager
async def open_runtime(settings: Settings) -> AsyncIterator[Runtime]:
    """Load the models and open the audit log. On leaving, commit what is waiting and close it."""
    # Read every file first, so that a mistake in one does not leave a new, empty audit log.
    metrics = Metrics()
    registry = Registry(settings, metrics)
    callers = Credentials("tokens", _given(settings.tokens_file), lambda: identifier(settings))
    tls_files = _given(settings.tls_cert, settings.tls_key, settings.tls_client_ca)
    tls = Credentials("tls", tls_files, lambda: read_tls_files(settings))
    opener = LogOpener(settings.audit, registry)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(opener.close)
        make_handler = await _handler_type(settings, stack)
        await opener.try_first()
        audit = GroupCommit(opener.writer, metrics.count_commit)
        stack.push_async_callback(audit.close)
        stack.callback(registry.releases.stop_ending)
        decider = Decider(registry, audit, metrics, settings)
        handler = make_handler(decider, lambda peer: callers.current(peer), metrics)
        readiness = Readiness(audit)
        await readiness.set(opener.is_open)
        yield Runtime(
            settings, callers, tls, opener, decider, handler, readiness, registry, audit, metrics
        )


async def _handler_type(
    settings: Settings, stack: AsyncExitStack
) -> Callable[[Decider, Identify, Metrics], Handler]:
    """Choose the plain handler, or one that sends spans until `stack` closes."""
    if settings.otlp_endpoint is None:
        return Handler
    try:
        from loe_serve.service.runtime.spans import TracedHandler, exporting
    except ImportError:
        raise LoeError("otlp_endpoint needs OpenTelemetry: install loe-serve[tracing]") from None
    tracer = await stack.enter_async_context(exporting(str(settings.otlp_endpoint)))
    return partial(TracedHandler, tracer=tracer)


def _given(*files: Path | None) -> list[Path]:
    return [file for file in files if file]
