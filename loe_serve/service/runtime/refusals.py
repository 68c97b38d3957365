"""Why a request gets no decision, and the one mapping from errors to statuses."""

import logging
from enum import StrEnum
from typing import TypeVar

from google.protobuf.message import DecodeError, Message

from loe_serve.audit.group_commit import NotRecordedError
from loe_serve.errors import AuditError, DataError, LoeError
from loe_serve.service.runtime.logs import log

# gRPC triples the non-ASCII bytes of a message, and may drop metadata that passes 8 KB.
_MAX_MESSAGE_BYTES = 2000

RECORD_ID_KEY = "loe-record-id"
"""The trailing metadata that names the audit record of a refused call."""

_Request = TypeVar("_Request", bound=Message)


class Status(StrEnum):
    """The gRPC statuses that the service gives."""

    UNAUTHENTICATED = "UNAUTHENTICATED"
    INVALID_ARGUMENT = "INVALID_ARGUMENT"
    NOT_FOUND = "NOT_FOUND"
    ALREADY_EXISTS = "ALREADY_EXISTS"
    FAILED_PRECONDITION = "FAILED_PRECONDITION"
    RESOURCE_EXHAUSTED = "RESOURCE_EXHAUSTED"
    UNAVAILABLE = "UNAVAILABLE"
    INTERNAL = "INTERNAL"


class ServiceError(LoeError):
    """A call or a row that got no decision.

    `status` is the gRPC status by name. `record_id` is the refusal's audit record, if it has one.
    """

    def __init__(self, status: str, message: str, record_id: str = "") -> None:
        message = message.encode()[:_MAX_MESSAGE_BYTES].decode(errors="ignore")
        super().__init__(status, message, record_id)
        self.status = status
        self.message = message
        self.record_id = record_id

    def __str__(self) -> str:
        return f"{self.status}: {self.message}"


def refusal_for(error: Exception) -> ServiceError:
    """What the caller is told. It never holds the text of a fault on our side."""
    if isinstance(error, ServiceError):
        return error
    if isinstance(error, DataError):
        return ServiceError(Status.INVALID_ARGUMENT, str(error))
    if isinstance(error, AuditError):
        # A failed commit is logged once, and not for each of its callers.
        if not isinstance(error, NotRecordedError):
            log(logging.ERROR, "audit log error", error)
        return ServiceError(Status.UNAVAILABLE, "the audit log is unavailable; try again")
    log(logging.ERROR, "unexpected error", error)
    return ServiceError(Status.INTERNAL, "internal error")


def past_limit(what: str, size: int, limit: int, unit: str) -> ServiceError:
    message = f"{what} has {size:,} {unit}; the limit is {limit:,}"
    return ServiceError(Status.RESOURCE_EXHAUSTED, message)


def parse(kind: type[_Request], data: bytes) -> _Request:
    try:
        return kind.FromString(data)
    except DecodeError:
        message = f"the request is not a valid {kind.__name__}"
        raise ServiceError(Status.INVALID_ARGUMENT, message) from None
