"""Why a request gets no answer, and the one place where an error is given its status."""

import logging
from enum import StrEnum

from loe_serve.audit.group_commit import NotRecordedError
from loe_serve.errors import AuditError, DataError, ServiceError
from loe_serve.service.runtime.logs import log


class RefusalStatus(StrEnum):
    """The statuses of a refused request. They take gRPC's names, and audit records store them."""

    UNAUTHENTICATED = "UNAUTHENTICATED"
    PERMISSION_DENIED = "PERMISSION_DENIED"
    INVALID_ARGUMENT = "INVALID_ARGUMENT"
    NOT_FOUND = "NOT_FOUND"
    ALREADY_EXISTS = "ALREADY_EXISTS"
    FAILED_PRECONDITION = "FAILED_PRECONDITION"
    RESOURCE_EXHAUSTED = "RESOURCE_EXHAUSTED"
    UNAVAILABLE = "UNAVAILABLE"
    INTERNAL = "INTERNAL"


class TooLargeError(ServiceError):
    """A request or its answer is past a fixed limit. Unlike a full queue, a retry cannot help."""


def refusal_for(error: Exception) -> ServiceError:
    """Turn any error into what the caller is told.

    A fault in the server is logged, and the caller gets a fixed message in place of its text.
    """
    if isinstance(error, ServiceError):
        return error
    if isinstance(error, DataError):
        return ServiceError(RefusalStatus.INVALID_ARGUMENT, str(error))
    if isinstance(error, AuditError):
        # A failed commit has been logged already, once for all of its callers.
        if not isinstance(error, NotRecordedError):
            log(logging.ERROR, "audit log error", error)
        return ServiceError(RefusalStatus.UNAVAILABLE, "the audit log is unavailable; try again")
    log(logging.ERROR, "unexpected error", error)
    return ServiceError(RefusalStatus.INTERNAL, "internal error")


def past_limit(what: str, size: int, limit: int, unit: str) -> ServiceError:
    """Make the refusal of something that is larger than its limit."""
    message = f"{what} has {size:,} {unit}; the limit is {limit:,}"
    return TooLargeError(RefusalStatus.RESOURCE_EXHAUSTED, message)
