"""How the runtime reports the steps of a traced call. spans.py turns them into OpenTelemetry spans.

This module imports no tracing library. With tracing off, `current_trace` is always None.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Literal, NamedTuple

from loe_serve.audit.records import Event
from loe_serve.v1.audit_pb2 import RecordHeader

Step = Literal["decide", "commit"]


class CallTrace(NamedTuple):
    """The distributed trace that one call belongs to."""

    trace_id: str
    span_id: str
    start: Callable[[Step], Callable[[], None]]
    """Starts the span of a step, and returns the function that ends it."""

    @contextmanager
    def step(self, name: Step) -> Iterator[None]:
        """Cover the body of the `with` statement by a span."""
        end = self.start(name)
        try:
            yield
        finally:
            end()

    def stamp(self, event: Event) -> Event:
        """Add the trace's ID to the header of a record that is yet to be written."""
        part = RecordHeader(trace_id=self.trace_id).SerializeToString()
        return event._replace(header_part=event.header_part + part)


current_trace: ContextVar[CallTrace | None] = ContextVar("current_trace", default=None)


def traced_step(name: Step) -> AbstractContextManager[None]:
    """Cover a step of the present call by a span, if the call is traced."""
    call_trace = current_trace.get()
    return call_trace.step(name) if call_trace else nullcontext()


def stamped(event: Event) -> Event:
    """Add the present call's trace ID to an event, if the call is traced."""
    call_trace = current_trace.get()
    return call_trace.stamp(event) if call_trace else event
