"""A result and its audit entry, before the entry is durable."""

from typing import NamedTuple

from loe_serve.audit.records import Entry, Event
from loe_serve.service.runtime.answers import ServedModel
from loe_serve.service.runtime.inputs import drop_foreign, drop_oversized
from loe_serve.service.runtime.limits import MAX_ID_CHARACTERS
from loe_serve.service.runtime.refusals import ServiceError, Status
from loe_serve.v1.audit_pb2 import RecordHeader, RecordPayload, Refusal
from loe_serve.v1.decision_pb2 import BatchRow, DecideRequest, DecideResponse, RowResult

Application = DecideRequest | BatchRow
Result = DecideResponse | ServiceError

REUSED_ID = "request_id was already used for a request with other inputs, subject or model"
# Room in an answer for a row's record ID, its status and the framing around them.
_ROW_OVERHEAD_BYTES = 72


class Call(NamedTuple):
    model_name: str
    served: ServedModel | None
    trace: bool
    caller: str


class Draft(NamedTuple):
    """A result that may be given once its entry is durable."""

    application: Application
    result: Result
    entry: Entry | None
    """None for a retry, which has its record."""


def refusal(call: Call, application: Application, error: ServiceError) -> Draft:
    request_id = application.request_id[:MAX_ID_CHARACTERS]
    subject_ref = application.subject_ref[:MAX_ID_CHARACTERS]
    header = RecordHeader(refusal=Refusal(code=error.status))
    payload = RecordPayload(subject_ref=subject_ref, error=error.message)
    if served := call.served:
        header.model, header.model_digest = served.name, served.model.digest
        payload.inputs.CopyFrom(application.features)
        payload.DiscardUnknownFields()
        drop_foreign(served.model, payload.inputs)
        drop_oversized(payload.inputs)
    # What this model refuses may be a retry of what an earlier model decided.
    may_be_retry = error.status != Status.ALREADY_EXISTS and request_id == application.request_id
    stored = payload.SerializeToString()
    entry = Entry(Event.of(header), request_id, subject_ref, stored, may_be_retry, call.caller)
    # Its frames would tie the request into a cycle, which only the collector frees.
    return Draft(application, error.with_traceback(None), entry)


def size_bound(result: Result) -> int:
    """An upper bound on the row's bytes in the answer."""
    size = len(result.message.encode()) if isinstance(result, ServiceError) else result.ByteSize()
    return max(size, len(REUSED_ID)) + _ROW_OVERHEAD_BYTES


def fill_row(row: RowResult, result: Result) -> None:
    if isinstance(result, ServiceError):
        row.error.code = result.status
        row.error.message = result.message
        row.error.record_id = result.record_id
    else:
        row.decision.CopyFrom(result)
