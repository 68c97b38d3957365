"""The six HTTP routes of the Open Inference Protocol."""

from collections.abc import Iterable
from http import HTTPStatus

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from loe_serve.errors import ServiceError
from loe_serve.service.http.calls import Endpoint, HttpCall
from loe_serve.service.http.statuses import error_response, json_response
from loe_serve.service.inference.json_form import JSON_LENGTH_HEADER, JsonExchange
from loe_serve.service.inference.methods import (
    INFER_METHOD,
    METADATA_METHOD,
    SERVER_METADATA,
    InferenceMethods,
)
from loe_serve.service.runtime.lifecycle import Runtime
from loe_serve.service.runtime.refusals import RefusalStatus
from loe_serve.v1.inference_pb2 import InferModelKey, InferTensor


def inference_routes(runtime: Runtime) -> list[Route]:
    """Make the routes under /v2. Each of a model's routes is also offered with a version."""
    methods = InferenceMethods(runtime)

    async def live(_: Request) -> Response:
        # Some releases of the kserve client read `ready` here.
        return json_response({"live": True, "ready": True})

    async def ready(_: Request) -> Response:
        return _readiness(runtime.readiness.is_ready)

    async def server_metadata(_: Request) -> Response:
        about = SERVER_METADATA
        return json_response(
            {"name": about.name, "version": about.version, "extensions": list(about.extensions)}
        )

    routes = [
        Route("/v2", server_metadata),
        Route("/v2/health/live", live),
        Route("/v2/health/ready", ready),
    ]
    for path in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
        routes += [
            Route(f"{path}/infer", _Infer(runtime, INFER_METHOD, methods), methods=["POST"]),
            Route(f"{path}/ready", _Ready(runtime, METADATA_METHOD, methods), methods=["GET"]),
            Route(path, _Metadata(runtime, METADATA_METHOD, methods), methods=["GET"]),
        ]
    return routes


class _ModelEndpoint(Endpoint):
    def __init__(self, runtime: Runtime, method: str, methods: InferenceMethods) -> None:
        super().__init__(runtime, method)
        self.methods = methods


class _Ready(_ModelEndpoint):
    async def respond(self, call: HttpCall, body: bytes) -> Response:
        key = _model_key(call)
        found = self.methods.is_model_ready(call, lambda: key)
        return error_response(found) if isinstance(found, ServiceError) else _readiness(found, key)


class _Metadata(_ModelEndpoint):
    async def respond(self, call: HttpCall, body: bytes) -> Response:
        metadata = await self.methods.model_metadata(call, lambda: _model_key(call))
        if isinstance(metadata, ServiceError):
            return error_response(metadata)
        return json_response(
            {
                "name": metadata.name,
                "versions": list(metadata.versions),
                "platform": metadata.platform,
                "inputs": _described(metadata.inputs),
                "outputs": _described(metadata.outputs),
            }
        )


class _Infer(_ModelEndpoint):
    async def respond(self, call: HttpCall, body: bytes) -> Response:
        key, headers = _model_key(call), dict(call.headers())
        if headers.get("content-encoding", "identity") != "identity":
            message = "a compressed request is not supported; send it with no content-encoding"
            raise ServiceError(RefusalStatus.INVALID_ARGUMENT, message)
        exchange = JsonExchange(key.name, key.version, headers.get(JSON_LENGTH_HEADER))
        result = await self.methods.infer(call, body, exchange.parse)
        if isinstance(result, ServiceError):
            return error_response(result)
        text, binary = exchange.write(result)
        if binary is None:
            return Response(text, media_type="application/json")
        length = {JSON_LENGTH_HEADER: str(len(text))}
        return Response(text + binary, headers=length, media_type="application/octet-stream")


def _model_key(call: HttpCall) -> InferModelKey:
    return InferModelKey(**call.scope["path_params"])


def _readiness(is_ready: bool, model: InferModelKey | None = None) -> Response:
    status = HTTPStatus.OK if is_ready else HTTPStatus.SERVICE_UNAVAILABLE
    return json_response({"ready": is_ready} | ({"name": model.name} if model else {}), status)


def _described(tensors: Iterable[InferTensor]) -> list[dict[str, object]]:
    return [{"name": t.name, "datatype": t.datatype, "shape": list(t.shape)} for t in tensors]
