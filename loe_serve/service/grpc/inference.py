"""The six gRPC methods of the Open Inference Protocol."""

from functools import partial

import grpc
from google.protobuf.message import Message

from loe_serve.errors import ServiceError
from loe_serve.service.grpc.servicer import Respond, unary_method
from loe_serve.service.inference.methods import (
    INFER_METHOD,
    METADATA_METHOD,
    SERVER_METADATA,
    InferenceMethods,
)
from loe_serve.service.inference.proto_form import read_request, write_response
from loe_serve.service.inference.tensors import Inference
from loe_serve.service.runtime.lifecycle import Runtime
from loe_serve.service.runtime.refusals import RefusalStatus
from loe_serve.service.runtime.transport import IncomingCall
from loe_serve.v1.inference_pb2 import InferHealth, InferModelKey, InferRequest

SERVICE_NAME = "inference.GRPCInferenceService"


def inference_service(runtime: Runtime) -> grpc.GenericRpcHandler:
    """Make the protocol's methods, ready to be added to a server."""
    methods = InferenceMethods(runtime)

    async def live(call: IncomingCall, body: bytes) -> Message:
        return InferHealth(healthy=True)

    async def ready(call: IncomingCall, body: bytes) -> Message:
        return InferHealth(healthy=runtime.readiness.is_ready)

    async def server_metadata(call: IncomingCall, body: bytes) -> Message:
        return SERVER_METADATA

    async def model_ready(call: IncomingCall, body: bytes) -> Message | ServiceError:
        found = methods.is_model_ready(call, partial(call.decode, InferModelKey, body))
        if isinstance(found, ServiceError) and found.status != RefusalStatus.NOT_FOUND:
            return found
        return InferHealth(healthy=found is True)

    async def model_metadata(call: IncomingCall, body: bytes) -> Message | ServiceError:
        return await methods.model_metadata(call, partial(call.decode, InferModelKey, body))

    async def infer(call: IncomingCall, body: bytes) -> Message | ServiceError:
        raw = False

        def parse(body: bytes) -> Inference:
            nonlocal raw
            request = call.decode(InferRequest, body)
            # The answer takes the request's form: tritonclient sends and reads only raw values.
            raw = bool(request.raw_input_contents)
            return read_request(request)

        result = await methods.infer(call, body, parse)
        return result if isinstance(result, ServiceError) else write_response(result, raw=raw)

    describing: dict[str, Respond] = {
        "ServerLive": live,
        "ServerReady": ready,
        "ServerMetadata": server_metadata,
        "ModelReady": model_ready,
        "ModelMetadata": model_metadata,
    }
    handlers = {
        name: unary_method(runtime.handler, METADATA_METHOD, respond)
        for name, respond in describing.items()
    }
    handlers["ModelInfer"] = unary_method(runtime.handler, INFER_METHOD, infer)
    return grpc.method_handlers_generic_handler(SERVICE_NAME, handlers)
