"""From a request to an answer whose record is durable. It knows no transport."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from loe_serve.audit.group_commit import GroupCommit
from loe_serve.audit.records import Entry, Event, Record
from loe_serve.errors import DataError
from loe_serve.service.answers import ServedModel
from loe_serve.service.archive import Archive
from loe_serve.service.inputs import drop_foreign, drop_oversized
from loe_serve.service.limits import MAX_BATCH_ROWS, MAX_ID_CHARACTERS, MAX_MESSAGE_BYTES
from loe_serve.service.refusals import ServiceError, Status, past_limit, refusal_for
from loe_serve.v1.audit_pb2 import RecordHeader, RecordPayload, Refusal
from loe_serve.v1.decision_pb2 import (
    BatchRow,
    DecideBatchRequest,
    DecideBatchResponse,
    DecideRequest,
    DecideResponse,
    FindRecourseRequest,
    FindRecourseResponse,
    GetModelResponse,
)

Application = DecideRequest | BatchRow
Result = DecideResponse | ServiceError

_REUSED_ID = "request_id was already used for a request with other inputs, subject or model"
# Room in an answer for a row's record ID, its status and the framing around them.
_ROW_OVERHEAD_BYTES = 72


class _Call(NamedTuple):
    model_name: str
    served: ServedModel | None
    trace: bool


class _Draft(NamedTuple):
    """A result that may be given once its entry is durable."""

    application: Application
    result: Result
    entry: Entry | None
    """None for a retry, which has its record."""


class Decider:
    """For one event loop. A refusal is a ServiceError, raised once it is recorded."""

    def __init__(self, served: ServedModel, log: GroupCommit) -> None:
        log.store.archive(served.model)
        self._served = served
        self._log = log
        self._archive = Archive(log.store)

    async def describe(self, model_name: str) -> GetModelResponse:
        return self._require(model_name).description

    async def recourse(self, request: FindRecourseRequest) -> FindRecourseResponse:
        return self._require(request.model).recourse(request.features, request.max_options)

    async def decide(self, request: DecideRequest) -> DecideResponse:
        call = _Call(request.model, self._find(request.model), trace=True)
        draft = self._draft(call, request)
        if _size(draft) > MAX_MESSAGE_BYTES:
            error = past_limit("the answer", _size(draft), MAX_MESSAGE_BYTES, "bytes")
            draft = _refusal(call, request, error)
        (result,) = await self._commit(call, [draft])
        if isinstance(result, ServiceError):
            raise result
        return result

    async def decide_batch(self, request: DecideBatchRequest) -> DecideBatchResponse:
        call = _Call(request.model, self._find(request.model), trace=not request.omit_traces)
        try:
            drafts = await self._draft_batch(call, request.rows)
        except ServiceError as error:
            await self._commit(call, [_refusal(call, BatchRow(), error)])
            raise
        response = DecideBatchResponse()
        for result in await self._commit(call, drafts):
            row = response.results.add()
            if isinstance(result, ServiceError):
                row.error.code = result.status
                row.error.message = result.message
                row.error.record_id = result.record_id
            else:
                row.decision.CopyFrom(result)
        return response

    def _require(self, model_name: str) -> ServedModel:
        served = self._find(model_name)
        if served is None:
            raise _not_found(model_name)
        return served

    def _find(self, model_name: str) -> ServedModel | None:
        served = self._served
        return served if model_name in ("", served.name, served.model.digest) else None

    async def _draft_batch(self, call: _Call, rows: Sequence[BatchRow]) -> list[_Draft]:
        if call.served is None:
            raise _not_found(call.model_name)
        if len(rows) > MAX_BATCH_ROWS:
            raise past_limit("the batch", len(rows), MAX_BATCH_ROWS, "rows")
        # Retries are found first: an older model's answers count toward the size too.
        request_ids = [row.request_id for row in rows if row.request_id]
        decided = self._log.store.decided
        earlier = await asyncio.to_thread(decided, request_ids) if request_ids else {}
        drafts: list[_Draft] = []
        size = 0
        for row in rows:
            first = earlier.get(row.request_id)
            draft = self._draft_retry(call, row, first) if first else self._draft(call, row)
            size += _size(draft)
            if size > MAX_MESSAGE_BYTES:
                raise ServiceError(
                    Status.RESOURCE_EXHAUSTED,
                    f"the answer would pass the limit of {MAX_MESSAGE_BYTES:,} bytes after "
                    f"{len(drafts):,} of {len(rows):,} rows; send fewer rows, or set omit_traces",
                )
            drafts.append(draft)
        return drafts

    def _draft(self, call: _Call, application: Application) -> _Draft:
        request_id, subject_ref = application.request_id, application.subject_ref
        try:
            for field, text in (("request_id", request_id), ("subject_ref", subject_ref)):
                if len(text) > MAX_ID_CHARACTERS:
                    raise past_limit(field, len(text), MAX_ID_CHARACTERS, "characters")
            if call.served is None:
                raise _not_found(call.model_name)
            answer = call.served.answer(application.features, subject_ref, trace=call.trace)
        except (DataError, ServiceError) as error:
            return _refusal(call, application, refusal_for(error))
        entry = Entry(answer.event, request_id, subject_ref, answer.payload)
        return _Draft(application, answer.response, entry)

    def _draft_retry(self, call: _Call, application: Application, first: Record) -> _Draft:
        subject_ref, inputs = application.subject_ref, application.features
        if self._archive.is_same_request(first, call.model_name, subject_ref, inputs):
            return _Draft(application, self._archive.response(first, trace=call.trace), None)
        return _refusal(call, application, ServiceError(Status.ALREADY_EXISTS, _REUSED_ID))

    async def _commit(self, call: _Call, drafts: list[_Draft]) -> list[Result]:
        results = [draft.result for draft in drafts]
        entries = {index: draft.entry for index, draft in enumerate(drafts) if draft.entry}
        receipts = await self._log.append(list(entries.values())) if entries else []
        retries = {}
        for index, receipt in zip(entries, receipts, strict=True):
            result = results[index]
            if isinstance(receipt, Record):
                retries[index] = self._draft_retry(call, drafts[index].application, receipt)
            elif isinstance(result, ServiceError):
                result.record_id = receipt
            else:
                result.decision_id = receipt
        if retries:
            settled = await self._commit(call, list(retries.values()))
            for index, result in zip(retries, settled, strict=True):
                results[index] = result
        return results


def _refusal(call: _Call, application: Application, error: ServiceError) -> _Draft:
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
    event = Event.of(header)
    entry = Entry(event, request_id, subject_ref, payload.SerializeToString(), may_be_retry)
    return _Draft(application, error, entry)


def _size(draft: _Draft) -> int:
    """An upper bound on the row's bytes in the answer."""
    result = draft.result
    size = len(result.message.encode()) if isinstance(result, ServiceError) else result.ByteSize()
    return max(size, len(_REUSED_ID)) + _ROW_OVERHEAD_BYTES


def _not_found(model_name: str) -> ServiceError:
    return ServiceError(Status.NOT_FOUND, f"no model {model_name[:MAX_ID_CHARACTERS]!r} is served")
