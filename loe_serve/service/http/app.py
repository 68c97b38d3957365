"""The routes of the HTTP port."""

from http import HTTPStatus

from google.protobuf.message_factory import GetMessageClass
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from loe_serve.errors import ServiceError
from loe_serve.service.http.calls import MethodEndpoint
from loe_serve.service.http.inference import inference_routes
from loe_serve.service.http.openapi import openapi_document, path_of
from loe_serve.service.http.statuses import UNIMPLEMENTED, error_response, json_response
from loe_serve.service.runtime.lifecycle import Runtime
from loe_serve.service.runtime.long_work import LongWork
from loe_serve.service.runtime.refusals import RefusalStatus
from loe_serve.v1.decision_pb2 import DESCRIPTOR


def build_app(runtime: Runtime) -> Starlette:
    """Make the app: a route for each unary method, their description, and health checks."""
    methods = [
        method
        for method in DESCRIPTOR.services_by_name["DecisionService"].methods
        if method.name in runtime.handler.unary_methods
    ]
    document = openapi_document(methods, needs_token=bool(runtime.settings.tokens_file))
    long_work = LongWork()

    async def describe(_: Request) -> Response:
        return json_response(document)

    async def live(_: Request) -> Response:
        return json_response({"live": True})

    async def ready(_: Request) -> Response:
        is_ready = runtime.readiness.is_ready
        status = HTTPStatus.OK if is_ready else HTTPStatus.SERVICE_UNAVAILABLE
        return json_response({"ready": is_ready}, status)

    routes: list[BaseRoute] = []
    for method in methods:
        endpoint = MethodEndpoint(
            runtime, method.name, GetMessageClass(method.input_type), long_work
        )
        routes.append(Route(path_of(method), endpoint, methods=["POST"]))
    routes += [
        *inference_routes(runtime),
        Route("/openapi.json", describe),
        Route("/health/live", live),
        Route("/health/ready", ready),
    ]
    app = Starlette(routes=routes, exception_handlers={HTTPException: _no_route})
    # A redirect would be built from the Host header, and behind a proxy would drop HTTPS.
    app.router.redirect_slashes = False
    return app


async def _no_route(_: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    if allowed := (error.headers or {}).get("Allow"):
        response = error_response(ServiceError(UNIMPLEMENTED, f"this route takes only {allowed}"))
        response.headers["allow"] = allowed
        return response
    message = "there is no such route; /openapi.json lists them"
    return error_response(ServiceError(RefusalStatus.NOT_FOUND, message))
