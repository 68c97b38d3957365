"""The service's methods, as every transport calls them."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from time import perf_counter
from typing import Any

from google.protobuf.message import Message

from loe_serve.errors import ServiceError
from loe_serve.service.runtime.decider import Decider
from loe_serve.service.runtime.follow_up_calls import FollowUpCalls
from loe_serve.service.runtime.identity import Identify
from loe_serve.service.runtime.metrics import Metrics
from loe_serve.service.runtime.pending import fill_row_result
from loe_serve.service.runtime.permissions import require_method
from loe_serve.service.runtime.refusals import RefusalStatus, TooLargeError, refusal_for
from loe_serve.service.runtime.stream import STREAM_METHOD, DecisionStream
from loe_serve.service.runtime.transport import CallerLeftError, IncomingCall, IncomingStream
from loe_serve.v1 import decision_pb2 as pb

_Respond = Callable[[Callable[[], Any], str], Awaitable[Message | ServiceError]]
"""Takes a function that parses the request, and the caller's name."""


class Handler:
    """Authenticates a call, has the decider answer it, and records its latency and any error.

    A failure is returned as a ServiceError that is safe to send. So a transport only has to carry
    bytes, and map that error's status to one of its own. It must also cancel a call's task when
    the caller leaves or its deadline passes, which stops the work on that call.
    """

    def __init__(self, decider: Decider, identify: Identify, metrics: Metrics) -> None:
        self._decider = decider
        self._capacity = decider.capacity
        self._identify = identify
        self._metrics = metrics
        self._streams: set[DecisionStream] = set()
        self._draining = False
        follow_ups = FollowUpCalls(decider.store, decider.capacity)
        self._unary: dict[str, tuple[type[Message], _Respond]] = {
            "Decide": (pb.DecideRequest, self._decide),
            "DecideBatch": (pb.DecideBatchRequest, self._decide_batch),
            "DecideColumns": (pb.DecideColumnsRequest, decider.decide_columns),
            "FindRecourse": (pb.FindRecourseRequest, decider.recourse),
            "GetModel": (pb.GetModelRequest, self._get_model),
            "RecordFinalDecision": (pb.RecordFinalDecisionRequest, follow_ups.final_decision),
            "RecordOutcome": (pb.RecordOutcomeRequest, follow_ups.outcome),
        }
        # Made now, so that a method that has had no call is scraped as zero.
        self._latency = {method: metrics.latency[method] for method in self._unary}

    @property
    def unary_methods(self) -> list[str]:
        """The names of the methods that `answer` takes."""
        return list(self._unary)

    async def answer(self, method: str, call: IncomingCall, body: bytes) -> Message | ServiceError:
        """Answer a call that has one request. The body is parsed only once the caller is known."""
        started = perf_counter()
        kind, respond = self._unary[method]
        try:
            caller = self._identify(call)
            require_method(caller, method)
            counted = self._capacity.take_bytes(caller, body)
            try:
                result = await respond(partial(call.decode, kind, body), caller)
            finally:
                if counted:
                    self._capacity.bytes.release(caller, counted)
        except asyncio.CancelledError:
            self.count_cancelled(method)
            raise
        except Exception as error:
            # The traceback would keep the request until the next garbage collection.
            result = refusal_for(error).with_traceback(None)
        self._latency[method].observe(perf_counter() - started)
        if isinstance(result, ServiceError):
            self._metrics.count_error(method, result)
        return result

    async def answer_stream(self, call: IncomingStream) -> ServiceError | None:
        """Answer each message of a stream. Return the error to end the stream with, if any."""
        try:
            if not self._draining and await self._run_stream(call):
                return None
            refusal = ServiceError(RefusalStatus.UNAVAILABLE, "the server is stopping")
        except asyncio.CancelledError:
            self.count_cancelled(STREAM_METHOD)
            raise
        except CallerLeftError:
            self.count_cancelled(STREAM_METHOD)
            return None
        except Exception as error:
            refusal = refusal_for(error)
        self._metrics.count_error(STREAM_METHOD, refusal)
        return refusal

    def count_cancelled(self, method: str) -> None:
        """Count a call whose caller left, or whose deadline passed, before it was answered."""
        self._metrics.count_error(method, ServiceError("CANCELLED", "the caller left"))

    def refuse_unread(self, method: str) -> ServiceError:
        """Count and return the refusal of a request that was too large for its transport."""
        message = "the request is missing, or larger than the limit on a message"
        error = TooLargeError(RefusalStatus.RESOURCE_EXHAUSTED, message)
        self._metrics.count_error(method, error)
        return error

    def drain(self) -> None:
        """Refuse new streams, and have open ones answer what they have read and then end."""
        self._draining = True
        for stream in self._streams:
            stream.stop_reading()

    def _decide(
        self, read: Callable[[], pb.DecideRequest], caller: str
    ) -> Awaitable[Message | ServiceError]:
        return self._decider.result(self._decider.submit(lambda: (read(), True), caller, caller))

    async def _decide_batch(
        self, read: Callable[[], pb.DecideBatchRequest], caller: str
    ) -> Message:
        response = pb.DecideBatchResponse()
        add_row = response.results.add
        for result in await self._decider.decide_batch(read, caller):
            fill_row_result(add_row(), result)
            if isinstance(result, ServiceError):
                self._metrics.count_error("DecideBatch", result)
        return response

    async def _get_model(self, read: Callable[[], pb.GetModelRequest], caller: str) -> Message:
        return self._decider.describe(read(), caller)

    async def _run_stream(self, call: IncomingStream) -> bool:
        caller = self._identify(call)
        require_method(caller, STREAM_METHOD)
        with self._capacity.streams.holding(caller, 1):
            stream = DecisionStream(self._decider, self._metrics, call, caller)
            self._streams.add(stream)
            try:
                return await stream.answer()
            finally:
                self._streams.remove(stream)
