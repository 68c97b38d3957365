"""Connects the gRPC methods of DecisionService to the runtime's handler.

The methods take and return raw bytes. If gRPC parsed the requests, it would do so before the caller
was authenticated, and would send back the text of any exception.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import NoReturn, TypeAlias

import grpc
from google.protobuf.message import DecodeError, Message

from loe_serve.errors import RECORD_ID_KEY, ServiceError
from loe_serve.service.runtime.handler import Handler
from loe_serve.service.runtime.identity import CertificateNames
from loe_serve.service.runtime.refusals import RefusalStatus
from loe_serve.service.runtime.stream import STREAM_METHOD
from loe_serve.service.runtime.transport import CallerLeftError, IncomingCall, Request
from loe_serve.v1 import decision_pb2 as pb

SERVICE_NAME = pb.DESCRIPTOR.services_by_name["DecisionService"].full_name

_Context: TypeAlias = "grpc.aio.ServicerContext[bytes, bytes]"
Respond: TypeAlias = Callable[[IncomingCall, bytes], Awaitable[Message | ServiceError]]


def decision_service(handler: Handler) -> grpc.GenericRpcHandler:
    """Make the gRPC methods, ready to be added to a server."""
    methods = {
        name: unary_method(handler, name, partial(handler.answer, name))
        for name in handler.unary_methods
    }
    methods[STREAM_METHOD] = _stream_method(handler)
    return grpc.method_handlers_generic_handler(SERVICE_NAME, methods)


def unary_method(
    handler: Handler, name: str, respond: Respond
) -> "grpc.RpcMethodHandler[bytes, bytes]":
    """Make a method of one request. One that cannot be read is counted under `name`."""

    async def answer(context: _Context) -> Message | ServiceError:
        call = _GrpcCall(context)
        try:
            body = await call.read()
        except (asyncio.CancelledError, CallerLeftError):
            # gRPC cancels a call whose request is too large, as it does one that is out of time.
            if context.time_remaining() == 0:
                handler.count_cancelled(name)
            else:
                handler.refuse_unread(name)
            raise asyncio.CancelledError from None
        if body is None:
            return handler.refuse_unread(name)
        return await respond(call, body)

    async def handle(_: object, context: _Context) -> bytes:
        # The body stays out of this frame, which an abort's traceback keeps in a reference cycle.
        result = await answer(context)
        if isinstance(result, ServiceError):
            await _abort(context, result)
        return result.SerializeToString()

    # The two kinds of method are alike on the wire. For a unary one, gRPC would refuse a request
    # that is too large without calling us, and no metric would show it.
    return grpc.stream_unary_rpc_method_handler(handle)


def _stream_method(handler: Handler) -> "grpc.RpcMethodHandler[bytes, bytes]":
    async def handle(_: object, context: _Context) -> None:
        if error := await handler.answer_stream(_GrpcCall(context)):
            await _abort(context, error)

    return grpc.stream_stream_rpc_method_handler(handle)


async def _abort(context: _Context, error: ServiceError) -> NoReturn:
    """End the call with the error's status and message, and with its record's ID if it has one."""
    if error.record_id:
        context.set_trailing_metadata(((RECORD_ID_KEY, error.record_id),))
    await context.abort(grpc.StatusCode[error.status], error.message)


class _GrpcCall:
    """Presents a gRPC context to the runtime as an `IncomingCall` or an `IncomingStream`."""

    def __init__(self, context: _Context) -> None:
        self._context = context

    def headers(self) -> Iterable[tuple[str, str | bytes]]:
        return self._context.invocation_metadata() or ()

    def certificate_names(self) -> CertificateNames:
        facts = self._context.auth_context()
        common, alternative = (
            [name.decode(errors="backslashreplace") for name in facts.get(key, ())]
            for key in ("x509_common_name", "x509_subject_alternative_name")
        )
        return CertificateNames(common, alternative)

    def decode(self, kind: type[Request], body: bytes) -> Request:
        try:
            return kind.FromString(body)
        except DecodeError:
            message = f"the request is not a valid {kind.__name__}"
            raise ServiceError(RefusalStatus.INVALID_ARGUMENT, message) from None

    async def read(self) -> bytes | None:
        try:
            body = await self._context.read()
            if isinstance(body, bytes):
                return body
            # gRPC reports a call that was cut off as an ordinary end of its requests, and cancels
            # our task just afterwards. A second read gives that cancellation time to arrive.
            await self._context.read()
        except grpc.aio.BaseError:
            raise CallerLeftError from None
        return None

    async def write(self, response: Message) -> None:
        try:
            await self._context.write(response.SerializeToString())
        except grpc.aio.BaseError:
            raise CallerLeftError from None
