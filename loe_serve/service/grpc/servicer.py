"""The gRPC methods: each hands its request to the decider, and its error to the caller.

They take and give bytes. A request that gRPC itself failed to parse would send back the exception's
text, and would be parsed before its caller is known.
"""

from collections.abc import Awaitable, Callable
from time import perf_counter
from typing import NoReturn

import grpc
from google.protobuf.message import Message

from loe_serve.service.grpc.callers import Context, Identify
from loe_serve.service.grpc.stream import Stream
from loe_serve.service.runtime.decider import Decider
from loe_serve.service.runtime.metrics import Metrics
from loe_serve.service.runtime.pending import fill_row
from loe_serve.service.runtime.refusals import (
    RECORD_ID_KEY,
    ServiceError,
    Status,
    parse,
    refusal_for,
)
from loe_serve.v1 import decision_pb2 as pb

SERVICE_NAME = pb.DESCRIPTOR.services_by_name["DecisionService"].full_name

_Method = Callable[[bytes, str], Awaitable[Message | ServiceError]]


class Servicer:
    def __init__(self, decider: Decider, identify: Identify, metrics: Metrics) -> None:
        self._decider = decider
        self._identify = identify
        self._metrics = metrics
        self._streams: set[Stream] = set()
        self._draining = False

    def handler(self) -> grpc.GenericRpcHandler:
        unary: dict[str, _Method] = {
            "Decide": self._decide,
            "DecideBatch": self._decide_batch,
            "FindRecourse": self._find_recourse,
            "GetModel": self._get_model,
        }
        handlers = {name: self._unary(name, method) for name, method in unary.items()}
        handlers["DecideStream"] = grpc.stream_stream_rpc_method_handler(self._decide_stream)
        return grpc.method_handlers_generic_handler(SERVICE_NAME, handlers)

    def drain(self) -> None:
        """Open streams answer what they have read, and end."""
        self._draining = True
        for stream in self._streams:
            stream.stop_reading()

    def _unary(self, name: str, method: _Method) -> "grpc.RpcMethodHandler[bytes, bytes]":
        identify, latency = self._identify, self._metrics.latency[name]

        async def handle(data: bytes, context: Context) -> bytes:
            started = perf_counter()
            try:
                result = await method(data, identify(context))
            except Exception as error:
                result = refusal_for(error)
            latency.observe(perf_counter() - started)
            if isinstance(result, ServiceError):
                await self._refuse(name, result, context)
            return result.SerializeToString()

        return grpc.unary_unary_rpc_method_handler(handle)

    def _decide(self, data: bytes, caller: str) -> Awaitable[Message | ServiceError]:
        decider = self._decider
        return decider.settle(decider.submit(parse(pb.DecideRequest, data), caller, True))

    async def _decide_batch(self, data: bytes, caller: str) -> Message:
        response = pb.DecideBatchResponse()
        add_row = response.results.add
        for result in await self._decider.decide_batch(parse(pb.DecideBatchRequest, data), caller):
            fill_row(add_row(), result)
            if isinstance(result, ServiceError):
                self._metrics.counts["loe_errors", "DecideBatch", str(result.status)] += 1
        return response

    async def _find_recourse(self, data: bytes, _: str) -> Message:
        return self._decider.recourse(parse(pb.FindRecourseRequest, data))

    async def _get_model(self, data: bytes, _: str) -> Message:
        return self._decider.describe(parse(pb.GetModelRequest, data))

    async def _decide_stream(self, _: object, context: Context) -> None:
        try:
            if not self._draining and await self._answer_stream(context):
                return
            refusal = ServiceError(Status.UNAVAILABLE, "the server is stopping")
        except grpc.aio.BaseError:  # the caller has gone
            return
        except Exception as error:
            refusal = refusal_for(error)
        await self._refuse("DecideStream", refusal, context)

    async def _answer_stream(self, context: Context) -> bool:
        stream = Stream(self._decider, self._metrics, context, self._identify(context))
        self._streams.add(stream)
        try:
            return await stream.answer()
        finally:
            self._streams.remove(stream)

    async def _refuse(self, method: str, refusal: ServiceError, context: Context) -> NoReturn:
        self._metrics.counts["loe_errors", method, str(refusal.status)] += 1
        if refusal.record_id:
            context.set_trailing_metadata(((RECORD_ID_KEY, refusal.record_id),))
        await context.abort(grpc.StatusCode[refusal.status], refusal.message)
