"""A row's decision or refusal while it waits for its audit record to become durable."""

from collections.abc import Callable
from typing import NamedTuple

from loe_serve.audit.records import Entry, Event
from loe_serve.errors import ServiceError
from loe_serve.service.runtime.answers import ServedModel
from loe_serve.service.runtime.challengers import Trial
from loe_serve.service.runtime.inputs import payload_with_known
from loe_serve.service.runtime.limits import MAX_ID_CHARACTERS
from loe_serve.service.runtime.metrics import DecisionLabels, TrialLabels
from loe_serve.service.runtime.refusals import RefusalStatus
from loe_serve.v1.audit_pb2 import RecordHeader, RecordPayload, Refusal
from loe_serve.v1.decision_pb2 import BatchRow, DecideRequest, DecideResponse, RowResult

RequestRow = DecideRequest | BatchRow
"""A message with one applicant's features, request ID and subject."""
ReadRow = Callable[[], RequestRow]
"""Parses a row. A row waits as bytes, because parsed it can take fifty times the memory."""
DecisionOrError = DecideResponse | ServiceError

REUSED_ID = "request_id was already used for a request with other inputs, subject or model"
ERASED = "request_id belongs to a decision whose data was erased; nothing was stored"
# Room in an answer for a row's record ID, its status and the framing around them.
_ROW_OVERHEAD_BYTES = 72


class Call(NamedTuple):
    """What all the rows of one call have in common."""

    model_name: str
    """The name or digest that the caller asked for."""
    served: ServedModel | None
    """None if no such model is served."""
    trace: bool
    caller: str
    trial: Trial | None = None
    """None unless the model has a shadow or a challenger."""


class PendingResult(NamedTuple):
    """A row's result, which may be sent only once its audit entry is durable."""

    result: DecisionOrError
    entry: Entry | None
    """None for a retry, whose decision is in the log already, even if it has been erased."""
    labels: DecisionLabels | None = None
    """What a new decision is counted under, once it is recorded."""
    trial_labels: TrialLabels | None = None


def pending_refusal(call: Call, row: RequestRow, error: ServiceError) -> PendingResult:
    """Prepare the audit entry of a refused row, with its IDs and inputs cut to a bounded size."""
    request_id = row.request_id[:MAX_ID_CHARACTERS]
    # An erasure could not find a subject under a shortened reference, so nothing of theirs is kept.
    is_erasable = len(row.subject_ref) <= MAX_ID_CHARACTERS
    subject_ref = row.subject_ref if is_erasable else ""
    header = RecordHeader(refusal=Refusal(code=error.status))
    if served := call.served:
        header.model, header.model_digest = served.name, served.model.digest
    if served and is_erasable:
        payload = payload_with_known(served.model, subject_ref, row.features)
    else:
        payload = RecordPayload(subject_ref=subject_ref)
    payload.error = error.message
    # A request that this model refuses may be the retry of one that an earlier model decided.
    may_be_retry = error.status != RefusalStatus.ALREADY_EXISTS and request_id == row.request_id
    stored = payload.SerializeToString()
    entry = Entry(Event.of(header), request_id, subject_ref, stored, may_be_retry, call.caller)
    # The traceback would keep the request in a reference cycle until the next garbage collection.
    return PendingResult(error.with_traceback(None), entry)


def size_bound(result: DecisionOrError) -> int:
    """An upper bound on the bytes that this row will take in the answer."""
    size = len(result.message.encode()) if isinstance(result, ServiceError) else result.ByteSize()
    # The commit may yet find that the request ID is taken, and replace the result with that error.
    return max(size, len(REUSED_ID)) + _ROW_OVERHEAD_BYTES


def fill_row_result(message: RowResult, result: DecisionOrError) -> None:
    """Write a decision or an error into one row of a batch's or a stream's answer."""
    if isinstance(result, ServiceError):
        message.error.code = result.status
        message.error.message = result.message
        message.error.record_id = result.record_id
    else:
        message.decision.CopyFrom(result)
