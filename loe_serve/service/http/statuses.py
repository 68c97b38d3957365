"""The one place where an error is given its HTTP status and its JSON body."""

from http import HTTPStatus

import orjson
from starlette.responses import Response

from loe_serve.errors import RECORD_ID_KEY, ServiceError
from loe_serve.service.runtime.refusals import RefusalStatus, TooLargeError

DEADLINE_EXCEEDED = "DEADLINE_EXCEEDED"
UNIMPLEMENTED = "UNIMPLEMENTED"

HTTP_STATUSES: dict[str, HTTPStatus] = {
    RefusalStatus.INVALID_ARGUMENT: HTTPStatus.BAD_REQUEST,
    RefusalStatus.FAILED_PRECONDITION: HTTPStatus.BAD_REQUEST,
    RefusalStatus.UNAUTHENTICATED: HTTPStatus.UNAUTHORIZED,
    RefusalStatus.PERMISSION_DENIED: HTTPStatus.FORBIDDEN,
    RefusalStatus.NOT_FOUND: HTTPStatus.NOT_FOUND,
    UNIMPLEMENTED: HTTPStatus.METHOD_NOT_ALLOWED,
    RefusalStatus.ALREADY_EXISTS: HTTPStatus.CONFLICT,
    RefusalStatus.RESOURCE_EXHAUSTED: HTTPStatus.TOO_MANY_REQUESTS,
    RefusalStatus.INTERNAL: HTTPStatus.INTERNAL_SERVER_ERROR,
    RefusalStatus.UNAVAILABLE: HTTPStatus.SERVICE_UNAVAILABLE,
    # Not 504: a caller that sets too short a timeout would make a healthy server look faulty.
    DEADLINE_EXCEEDED: HTTPStatus.REQUEST_TIMEOUT,
}
TOO_LARGE = HTTPStatus.REQUEST_ENTITY_TOO_LARGE
"""Replaces 429 for a request that is past a fixed limit, because HTTP clients retry a 429."""


def json_response(content: object, status: int = HTTPStatus.OK) -> Response:
    """Make a response whose body is `content` as JSON."""
    return Response(orjson.dumps(content), status, media_type="application/json")


def error_response(error: ServiceError) -> Response:
    """Make the response to a call that got no answer.

    The body has the fields of a RowError. It repeats the message as `error`, which is where
    clients of the Open Inference Protocol look for it.
    """
    status = TOO_LARGE if isinstance(error, TooLargeError) else HTTP_STATUSES[error.status]
    body = {"code": str(error.status), "message": error.message, "error": error.message}
    if error.record_id:
        body["record_id"] = error.record_id
    response = json_response(body, status)
    if error.record_id:
        response.headers[RECORD_ID_KEY] = error.record_id
    if status is HTTPStatus.UNAUTHORIZED:
        response.headers["www-authenticate"] = "Bearer"
    elif status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE):
        response.headers["retry-after"] = "1"
    return response
