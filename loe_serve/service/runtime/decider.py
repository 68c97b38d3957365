"""Decides requests within the limits, and gives each result once its audit record is durable."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from google.protobuf.struct_pb2 import Struct

from loe_serve.audit.group_commit import GroupCommit
from loe_serve.audit.records import Entry, Record
from loe_serve.audit.writer import Receipt
from loe_serve.errors import DataError, ServiceError
from loe_serve.service.runtime.answers import ServedModel
from loe_serve.service.runtime.archive import Archive
from loe_serve.service.runtime.limits import MAX_ID_CHARACTERS, MAX_TEXT_CHARACTERS
from loe_serve.service.runtime.metrics import Metrics
from loe_serve.service.runtime.pending import (
    REUSED_ID,
    Call,
    DecisionOrError,
    PendingResult,
    RequestRow,
    pending_refusal,
    size_bound,
)
from loe_serve.service.runtime.refusals import RefusalStatus, past_limit, refusal_for
from loe_serve.service.runtime.registry import Registry
from loe_serve.service.runtime.settings import Settings
from loe_serve.v1 import decision_pb2 as pb


class QueuedRequest(NamedTuple):
    """A request that waits to be decided and recorded with the next group commit."""

    call: Call
    decided: list[PendingResult]
    """Empty until the request is decided, just before the commit. It then holds the one result."""
    receipts: asyncio.Future[list[Receipt]]


class Decider:
    """Decides and records requests, and answers a retry with its first decision.

    A refused row that has an audit record is returned as a ServiceError. Every other failure is
    raised. Use an instance from one event loop only.
    """

    def __init__(
        self, registry: Registry, audit: GroupCommit, metrics: Metrics, settings: Settings
    ) -> None:
        self._registry = registry
        self._audit = audit
        self._metrics = metrics
        self._archive = Archive(audit.store)
        self._max_pending = settings.max_pending
        self._max_rows = settings.max_batch_rows
        self._max_bytes = settings.max_message_bytes
        self._max_text = settings.max_text_characters
        self._rows_in_lookup = 0

    def describe(self, request: pb.GetModelRequest) -> pb.GetModelResponse:
        """Describe a served model. This leaves no record."""
        return self._require_model(request.model).description

    def recourse(self, request: pb.FindRecourseRequest) -> pb.FindRecourseResponse:
        """Find what an applicant could change to be approved. This leaves no record."""
        served = self._require_model(request.model)
        self._check_text_lengths(served, request.features)
        return served.recourse(request.features, request.max_options)

    def submit(self, request: pb.DecideRequest, caller: str, trace: bool) -> QueuedRequest:
        """Queue one request and return at once. Await `result` for its decision."""
        self._require_room()
        name = request.model
        call = Call(name, self._registry.by_key.get(name), trace, caller)
        decided: list[PendingResult] = []

        def decide() -> Entry:
            pending = self._decide_row(call, request)
            if (size := size_bound(pending.result)) > self._max_bytes:
                error = past_limit("the answer", size, self._max_bytes, "bytes")
                pending = pending_refusal(call, request, error)
            decided.append(pending)
            assert pending.entry
            return pending.entry

        return QueuedRequest(call, decided, self._audit.append_later(decide))

    async def result(self, queued: QueuedRequest) -> DecisionOrError:
        """Wait until a submitted request is recorded, and return its decision or its refusal."""
        call, decided, receipts = queued
        (receipt,) = await receipts
        (pending,) = decided
        if isinstance(receipt, str):
            return self._mark_recorded(pending, receipt)
        return (await self._commit(call, [self._answer_retry(call, pending.row, receipt)]))[0]

    async def decide_batch(
        self, request: pb.DecideBatchRequest, caller: str
    ) -> list[DecisionOrError]:
        """Decide and record each row. A batch that is refused as a whole leaves one record."""
        self._require_room()
        name = request.model
        call = Call(name, self._registry.by_key.get(name), not request.omit_traces, caller)
        try:
            decided = await self._decide_rows(call, request.rows)
        except ServiceError as error:
            await self._commit(call, [pending_refusal(call, pb.BatchRow(), error)])
            raise
        return await self._commit(call, decided)

    def _require_room(self) -> None:
        """Refuse the call if the queue is full, with no record: that would join the same queue."""
        if self._audit.pending + self._rows_in_lookup >= self._max_pending:
            message = f"the queue is at its limit of {self._max_pending:,} rows; try again later"
            raise ServiceError(RefusalStatus.RESOURCE_EXHAUSTED, message)

    def _require_model(self, model_name: str) -> ServedModel:
        served = self._registry.by_key.get(model_name)
        if served is None:
            raise _no_model(model_name)
        return served

    async def _decide_rows(self, call: Call, given: Sequence[pb.BatchRow]) -> list[PendingResult]:
        """Decide a batch without recording it, or raise if the batch is refused as a whole."""
        if call.served is None:
            raise _no_model(call.model_name)
        if len(given) > self._max_rows:
            raise past_limit("the batch", len(given), self._max_rows, "rows")
        rows = given[:]
        # Look for retries first, because their earlier answers count toward the size limit too.
        earlier = await self._earlier_decisions(rows, call.caller)
        decided: list[PendingResult] = []
        size = 0
        for row in rows:
            first = earlier.get(row.request_id) if earlier else None
            pending = self._answer_retry(call, row, first) if first else self._decide_row(call, row)
            size += size_bound(pending.result)
            if size > self._max_bytes:
                raise ServiceError(
                    RefusalStatus.RESOURCE_EXHAUSTED,
                    f"the answer would pass the limit of {self._max_bytes:,} bytes after "
                    f"{len(decided):,} of {len(rows):,} rows; send fewer rows, or set omit_traces",
                )
            decided.append(pending)
        return decided

    async def _earlier_decisions(
        self, rows: Sequence[pb.BatchRow], caller: str
    ) -> dict[str, Record]:
        """Find the decisions that already hold any of the rows' request IDs, by request ID."""
        request_ids = [row.request_id for row in rows if row.request_id]
        if not request_ids:
            return {}
        self._rows_in_lookup += len(rows)
        try:
            return await asyncio.to_thread(self._audit.store.decided, request_ids, caller)
        finally:
            self._rows_in_lookup -= len(rows)

    def _decide_row(self, call: Call, row: RequestRow) -> PendingResult:
        """Decide or refuse one row, and prepare its audit entry."""
        request_id, subject_ref = row.request_id, row.subject_ref
        _, served, trace, caller = call
        try:
            if len(request_id) > MAX_ID_CHARACTERS:
                raise past_limit("request_id", len(request_id), MAX_ID_CHARACTERS, "characters")
            if len(subject_ref) > MAX_ID_CHARACTERS:
                raise past_limit("subject_ref", len(subject_ref), MAX_ID_CHARACTERS, "characters")
            if served is None:
                raise _no_model(call.model_name)
            # `read_inputs` enforces the default limit, so only a lower one needs this extra pass.
            if self._max_text < MAX_TEXT_CHARACTERS:
                self._check_text_lengths(served, row.features)
            answer = served.answer(row.features, subject_ref, trace=trace)
        except (DataError, ServiceError) as error:
            return pending_refusal(call, row, refusal_for(error))
        entry = Entry(answer.event, request_id, subject_ref, answer.payload, True, caller)
        return PendingResult(row, answer.response, entry, answer.labels)

    def _check_text_lengths(self, served: ServedModel, inputs: Struct) -> None:
        known = served.model.inputs.by_name
        for name, value in inputs.fields.items():
            if (size := len(value.string_value)) > self._max_text and name in known:
                raise past_limit(f"feature {name!r}", size, self._max_text, "characters")

    def _answer_retry(self, call: Call, row: RequestRow, first: Record) -> PendingResult:
        """Repeat the decision that holds the row's request ID, or refuse a row that differs."""
        if self._archive.is_same_request(first, call.model_name, row.subject_ref, row.features):
            self._metrics.count_retry()
            return PendingResult(row, self._archive.response(first, trace=call.trace), None)
        return pending_refusal(call, row, ServiceError(RefusalStatus.ALREADY_EXISTS, REUSED_ID))

    async def _commit(self, call: Call, decided: list[PendingResult]) -> list[DecisionOrError]:
        """Record the results, and return them in order with their record IDs.

        The log may find that a row's request ID is taken. That row is then answered as a retry.
        """
        results = [pending.result for pending in decided]
        entries = {index: pending.entry for index, pending in enumerate(decided) if pending.entry}
        receipts = await self._audit.append(list(entries.values())) if entries else []
        retries = {}
        for index, receipt in zip(entries, receipts, strict=True):
            if isinstance(receipt, str):
                self._mark_recorded(decided[index], receipt)
            else:
                retries[index] = self._answer_retry(call, decided[index].row, receipt)
        if retries:
            repeated = await self._commit(call, list(retries.values()))
            for index, result in zip(retries, repeated, strict=True):
                results[index] = result
        return results

    def _mark_recorded(self, pending: PendingResult, record_id: str) -> DecisionOrError:
        """Write the new record's ID into the result, and count it if it is a decision."""
        _, result, _, labels = pending
        if isinstance(result, ServiceError):
            result.record_id = record_id
            return result
        assert labels
        result.decision_id = record_id
        self._metrics.count_decision(labels)
        return result


def _no_model(name: str) -> ServiceError:
    if not name:
        return ServiceError(
            RefusalStatus.INVALID_ARGUMENT, "several models are served; name one in `model`"
        )
    message = f"no model {name[:MAX_ID_CHARACTERS]!r} is served; give a name or a whole digest"
    return ServiceError(RefusalStatus.NOT_FOUND, message)
