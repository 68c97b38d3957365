"""Carries one HTTP request to the runtime's handler, and its answer back."""

import asyncio
from collections.abc import Iterable
from math import inf, nan

from google.protobuf.message import Message
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from loe_serve.errors import DataError, ServiceError
from loe_serve.service.http.connection import IDLE_SECONDS, Connection
from loe_serve.service.http.json_answers import json_form
from loe_serve.service.http.json_requests import parse_request
from loe_serve.service.http.statuses import DEADLINE_EXCEEDED, error_response, json_response
from loe_serve.service.runtime.identity import CertificateNames
from loe_serve.service.runtime.lifecycle import Runtime
from loe_serve.service.runtime.long_work import LongWork
from loe_serve.service.runtime.permissions import require_method
from loe_serve.service.runtime.refusals import RefusalStatus, refusal_for
from loe_serve.service.runtime.transport import Request

TIMEOUT_HEADER = "loe-timeout-seconds"
_TIMEOUT_KEY = TIMEOUT_HEADER.encode()
_LONGEST_TIMEOUT_SECONDS = 86_400
# Converting more than this could hold up the event loop for milliseconds, so a thread does it.
_LARGE_BYTES = 32 * 1024


class HttpCall:
    """Presents an ASGI request to the runtime as an `IncomingCall` whose body is JSON."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.connection: Connection = scope["state"]["connection"]
        self.as_protobuf: bytes | None = None
        """The request, if it was converted ahead of time."""

    def headers(self) -> Iterable[tuple[str, str]]:
        return ((k.decode("latin-1"), v.decode("latin-1")) for k, v in self.scope["headers"])

    def certificate_names(self) -> CertificateNames:
        return self.connection.certificate_names

    def decode(self, kind: type[Request], body: bytes) -> Request:
        if self.as_protobuf is None:
            return parse_request(kind, body)
        return kind.FromString(self.as_protobuf)


class Endpoint:
    """An ASGI app that reads a call's body within the limits, and sends what `respond` gives.

    The work is cancelled if the caller leaves or its timeout passes. Errors are counted under
    `method`, which is the name of one of the service's methods.
    """

    def __init__(self, runtime: Runtime, method: str) -> None:
        self.runtime = runtime
        self.method = method

    async def respond(self, call: HttpCall, body: bytes) -> Response:
        """Answer a call. An error that is raised here is counted and sent as a refusal."""
        raise NotImplementedError

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        call = HttpCall(scope)
        call.connection.call_task = asyncio.current_task()
        try:
            response = await self._respond_in_time(call, receive)
        except asyncio.CancelledError:
            return  # the caller has left, which uvicorn would log as a fault if it were raised
        except Exception as error:
            refusal = refusal_for(error)
            self.runtime.metrics.count_error(self.method, refusal)
            response = error_response(refusal)
        finally:
            call.connection.call_task = None
        await response(scope, receive, send)

    async def _respond_in_time(self, call: HttpCall, receive: Receive) -> Response:
        headers = dict(call.scope["headers"])
        # A web page can post a form to any address without asking first, but it cannot post JSON.
        if b"origin" in headers and not headers.get(b"content-type", b"").startswith(
            b"application/json"
        ):
            message = "a request from a web page must have the content type application/json"
            raise ServiceError(RefusalStatus.PERMISSION_DENIED, message)
        if _TIMEOUT_KEY not in headers:
            return await self._read_and_respond(call, receive)
        try:
            async with asyncio.timeout(_seconds(headers[_TIMEOUT_KEY])):
                return await self._read_and_respond(call, receive)
        except TimeoutError:
            message = "the timeout passed; retry with the same request_id"
            return error_response(ServiceError(DEADLINE_EXCEEDED, message))

    async def _read_and_respond(self, call: HttpCall, receive: Receive) -> Response:
        try:
            body = await self._read(call, receive)
        except asyncio.CancelledError:
            self.runtime.handler.count_cancelled(self.method)
            raise
        if body is None:
            return error_response(self.runtime.handler.refuse_unread(self.method))
        return await self.respond(call, body)

    async def _read(self, call: HttpCall, receive: Receive) -> bytes | None:
        """Read the body, or return None as soon as it is known to be too large."""
        limit = self.runtime.settings.max_message_bytes
        chunk, has_more = await _next_chunk(receive) if call.connection.has_body else (b"", True)
        if not has_more:
            return chunk if len(chunk) <= limit else None
        self.runtime.callers.current(call)  # so that no memory is held for an unknown caller
        body = bytearray(chunk)
        try:
            while has_more and len(body) <= limit:
                async with asyncio.timeout(IDLE_SECONDS):
                    chunk, has_more = await _next_chunk(receive)
                body += chunk
        except TimeoutError:
            raise DataError("the rest of the request's body did not arrive") from None
        return bytes(body) if len(body) <= limit else None


class MethodEndpoint(Endpoint):
    """One unary method of the service, with its request and its answer as JSON."""

    def __init__(
        self, runtime: Runtime, method: str, request_kind: type[Message], long_work: LongWork
    ) -> None:
        super().__init__(runtime, method)
        self._request_kind = request_kind
        self._long_work = long_work

    async def respond(self, call: HttpCall, body: bytes) -> Response:
        if len(body) > _LARGE_BYTES:
            await self._convert_ahead(call, body)
        result = await self.runtime.handler.answer(self.method, call, body)
        if isinstance(result, ServiceError):
            return error_response(result)
        if self.method == "Decide" or result.ByteSize() <= _LARGE_BYTES:
            return json_response(json_form(result))
        # Not by caller: its token may have been withdrawn since, and the decisions are recorded.
        return await self._long_work.search("", lambda: json_response(json_form(result)))

    async def _convert_ahead(self, call: HttpCall, body: bytes) -> None:
        """Convert a large request on another thread, once its caller is known to be allowed."""
        caller = self.runtime.callers.current(call)
        require_method(caller, self.method)
        with self.runtime.decider.capacity.bytes.holding(caller, len(body)):
            call.as_protobuf = await self._long_work.search(
                caller, lambda: parse_request(self._request_kind, body).SerializeToString()
            )


async def _next_chunk(receive: Receive) -> tuple[bytes, bool]:
    event = await receive()
    if event["type"] == "http.disconnect":
        raise asyncio.CancelledError
    return event["body"], event["more_body"]


def _seconds(header: bytes) -> float:
    try:
        seconds = float(header)
    except ValueError:
        seconds = nan
    if not 0 < seconds < inf:
        raise DataError(f"the header {TIMEOUT_HEADER} must be a number above 0")
    return min(seconds, _LONGEST_TIMEOUT_SECONDS)
