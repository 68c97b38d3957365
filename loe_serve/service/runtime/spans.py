"""Sends a span for each call, and for its steps, to an OpenTelemetry collector.

A span holds only names that the server chose, a status and a record's ID. An error's text could
quote an applicant's value, and so could `tracestate` or `baggage`, so none of them is passed on.
"""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial

from google.protobuf.message import Message
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from loe_serve.errors import ServiceError
from loe_serve.service.runtime.decider import Decider
from loe_serve.service.runtime.handler import Handler
from loe_serve.service.runtime.identity import Identify, Peer
from loe_serve.service.runtime.logs import log
from loe_serve.service.runtime.metrics import Metrics
from loe_serve.service.runtime.stream import STREAM_METHOD
from loe_serve.service.runtime.tracing import CallTrace, Step, current_trace
from loe_serve.service.runtime.transport import IncomingCall, IncomingStream
from loe_serve.v1.decision_pb2 import DESCRIPTOR, DecideResponse

_SERVICE = DESCRIPTOR.services_by_name["DecisionService"].full_name
_TRACES_PATH = "/v1/traces"
# Short, because a collector that is down holds up the server's exit for this long.
_EXPORT_SECONDS = 2


@asynccontextmanager
async def exporting(endpoint: str) -> AsyncIterator[Tracer]:
    """Yield a tracer whose spans a thread sends to the collector. On leaving, send the last."""
    name = os.environ.get("OTEL_SERVICE_NAME") or "loe-serve"
    resource = Resource.create({"service.name": name})
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    url = endpoint.rstrip("/").removesuffix(_TRACES_PATH) + _TRACES_PATH
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(url, timeout=_EXPORT_SECONDS)))
    try:
        yield provider.get_tracer("loe_serve")
    finally:
        await asyncio.to_thread(provider.shutdown)


class TracedHandler(Handler):
    """A handler that answers each call inside a span, as a child of the caller's `traceparent`."""

    def __init__(
        self, decider: Decider, identify: Identify, metrics: Metrics, tracer: Tracer
    ) -> None:
        super().__init__(decider, identify, metrics)
        self._tracer = tracer

    async def answer(self, method: str, call: IncomingCall, body: bytes) -> Message | ServiceError:
        with self._tracing(method, call) as facts:
            result = await super().answer(method, call, body)
            facts.update(_facts_of(result))
            return result

    async def answer_stream(self, call: IncomingStream) -> ServiceError | None:
        with self._tracing(STREAM_METHOD, call) as facts:
            error = await super().answer_stream(call)
            facts.update(_facts_of(error))
            return error

    @contextmanager
    def _tracing(self, method: str, peer: Peer) -> Iterator[dict[str, str]]:
        """Make the call's trace the current one. Yield the facts for its span and its log line."""
        parents = {name: value for name, value in peer.headers() if name == "traceparent"}
        parent = TraceContextTextMapPropagator().extract(parents, Context())
        span = self._tracer.start_span(f"{_SERVICE}/{method}", parent, SpanKind.SERVER)
        ids = span.get_span_context()
        # The ID of a trace that began here and was not sampled would lead nowhere.
        is_known = ids.is_valid and bool(parent or span.is_recording())
        call_trace = CallTrace(
            f"{ids.trace_id:032x}", f"{ids.span_id:016x}", partial(self._start_step, span)
        )
        token = current_trace.set(call_trace if is_known else None)
        facts = {"method": method, "status": "CANCELLED"}
        try:
            yield facts
        finally:
            if span.is_recording():
                span.set_attributes({f"loe.{name}": value for name, value in facts.items()})
                if facts["status"] != "OK":
                    span.set_status(StatusCode.ERROR, facts["status"])
                log(logging.INFO, "call", None, **facts)
            span.end()
            current_trace.reset(token)

    def _start_step(self, call: Span, name: Step) -> Callable[[], None]:
        return self._tracer.start_span(name, set_span_in_context(call, Context())).end


def _facts_of(result: Message | ServiceError | None) -> dict[str, str]:
    """A call's status, with the ID of its record if it has exactly one."""
    if isinstance(result, ServiceError):
        facts = {"status": str(result.status)}
        return facts | {"record_id": result.record_id} if result.record_id else facts
    if isinstance(result, DecideResponse):
        return {"status": "OK", "record_id": result.decision_id, "model": result.model}
    return {"status": "OK"}
