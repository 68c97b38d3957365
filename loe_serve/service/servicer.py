"""The gRPC methods: each hands its request to the decider, and its error to the caller."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias, TypeVar

import grpc

from loe_serve.service.decider import Decider
from loe_serve.service.refusals import RECORD_ID_KEY, refusal_for
from loe_serve.v1 import decision_pb2 as pb
from loe_serve.v1.decision_pb2_grpc import DecisionServiceServicer

Request = TypeVar("Request")
Response = TypeVar("Response")
Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"


class Servicer(DecisionServiceServicer):
    def __init__(self, decider: Decider) -> None:
        self._decider = decider

    async def Decide(self, request: pb.DecideRequest, context: Context) -> pb.DecideResponse:
        return await _call(self._decider.decide, request, context)

    async def DecideBatch(
        self, request: pb.DecideBatchRequest, context: Context
    ) -> pb.DecideBatchResponse:
        return await _call(self._decider.decide_batch, request, context)

    async def FindRecourse(
        self, request: pb.FindRecourseRequest, context: Context
    ) -> pb.FindRecourseResponse:
        return await _call(self._decider.recourse, request, context)

    async def GetModel(self, request: pb.GetModelRequest, context: Context) -> pb.GetModelResponse:
        return await _call(self._decider.describe, request.model, context)


async def _call(
    method: Callable[[Request], Awaitable[Response]], request: Request, context: Context
) -> Response:
    try:
        return await method(request)
    except Exception as error:
        refusal = refusal_for(error)
        if refusal.record_id:
            context.set_trailing_metadata(((RECORD_ID_KEY, refusal.record_id),))
        await context.abort(grpc.StatusCode[refusal.status], refusal.message)
