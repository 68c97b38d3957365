"""The gRPC methods: each hands its request to the decider, and its error to the caller."""

from collections.abc import Callable
from typing import TypeVar

import grpc

from loe_serve.service.decider import Decider
from loe_serve.service.refusals import RECORD_ID_KEY, refusal_for
from loe_serve.v1 import decision_pb2 as pb
from loe_serve.v1.decision_pb2_grpc import DecisionServiceServicer

Request = TypeVar("Request")
Response = TypeVar("Response")


class Servicer(DecisionServiceServicer):
    def __init__(self, decider: Decider) -> None:
        self._decider = decider

    def Decide(self, request: pb.DecideRequest, context: grpc.ServicerContext) -> pb.DecideResponse:
        return _call(self._decider.decide, request, context)

    def DecideBatch(
        self, request: pb.DecideBatchRequest, context: grpc.ServicerContext
    ) -> pb.DecideBatchResponse:
        return _call(self._decider.decide_batch, request, context)

    def GetModel(
        self, request: pb.GetModelRequest, context: grpc.ServicerContext
    ) -> pb.GetModelResponse:
        return _call(self._decider.describe, request.model, context)


def _call(
    method: Callable[[Request], Response], request: Request, context: grpc.ServicerContext
) -> Response:
    try:
        return method(request)
    except Exception as error:
        refusal = refusal_for(error)
        if refusal.record_id:
            context.set_trailing_metadata(((RECORD_ID_KEY, refusal.record_id),))
        context.abort(grpc.StatusCode[refusal.status], refusal.message)
