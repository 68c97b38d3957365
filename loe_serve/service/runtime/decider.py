"""From a request to an answer whose record is durable. It knows no transport."""

import asyncio
from collections.abc import Sequence

from google.protobuf.struct_pb2 import Struct

from loe_serve.audit.group_commit import GroupCommit
from loe_serve.audit.records import Entry, Record
from loe_serve.audit.writer import Receipt
from loe_serve.errors import DataError
from loe_serve.service.runtime.answers import ServedModel
from loe_serve.service.runtime.archive import Archive
from loe_serve.service.runtime.limits import MAX_ID_CHARACTERS, MAX_TEXT_CHARACTERS
from loe_serve.service.runtime.metrics import Metrics
from loe_serve.service.runtime.pending import (
    REUSED_ID,
    Application,
    Call,
    Draft,
    Result,
    refusal,
    size_bound,
)
from loe_serve.service.runtime.refusals import ServiceError, Status, past_limit, refusal_for
from loe_serve.service.runtime.registry import Registry
from loe_serve.service.runtime.settings import Settings
from loe_serve.v1 import decision_pb2 as pb

Submitted = tuple[Call, list[Draft], asyncio.Future[list[Receipt]]]
"""The list gets its one draft just before the commit."""


class Decider:
    """For one event loop. A recorded refusal of a row is a result; any other is raised."""

    def __init__(
        self, registry: Registry, log: GroupCommit, metrics: Metrics, settings: Settings
    ) -> None:
        self._registry = registry
        self._log = log
        self._metrics = metrics
        self._archive = Archive(log.store)
        self._max_pending = settings.max_pending
        self._max_rows = settings.max_batch_rows
        self._max_bytes = settings.max_message_bytes
        self._max_text = settings.max_text_characters
        self._rows_in_lookup = 0

    def describe(self, request: pb.GetModelRequest) -> pb.GetModelResponse:
        return self._require(request.model).description

    def recourse(self, request: pb.FindRecourseRequest) -> pb.FindRecourseResponse:
        served = self._require(request.model)
        self._check_texts(served, request.features)
        return served.recourse(request.features, request.max_options)

    def submit(self, request: pb.DecideRequest, caller: str, trace: bool) -> Submitted:
        """Queues the request, without waiting. `settle` gives the result."""
        self._admit()
        name = request.model
        call = Call(name, self._registry.by_key.get(name), trace, caller)
        drafts: list[Draft] = []

        def decide() -> Entry:
            draft = self._draft(call, request)
            if (size := size_bound(draft.result)) > self._max_bytes:
                error = past_limit("the answer", size, self._max_bytes, "bytes")
                draft = refusal(call, request, error)
            drafts.append(draft)
            assert draft.entry
            return draft.entry

        return call, drafts, self._log.append_later(decide)

    async def settle(self, submitted: Submitted) -> Result:
        call, drafts, receipts = submitted
        (receipt,) = await receipts
        (draft,) = drafts
        if isinstance(receipt, str):
            return self._recorded(draft, receipt)
        return (await self._commit(call, [self._draft_retry(call, draft.application, receipt)]))[0]

    async def decide_batch(self, request: pb.DecideBatchRequest, caller: str) -> list[Result]:
        self._admit()
        name = request.model
        call = Call(name, self._registry.by_key.get(name), not request.omit_traces, caller)
        try:
            drafts = await self._draft_batch(call, request.rows)
        except ServiceError as error:
            await self._commit(call, [refusal(call, pb.BatchRow(), error)])
            raise
        return await self._commit(call, drafts)

    def _admit(self) -> None:
        """This refusal has no record, since it would have to wait in the same queue."""
        if self._log.pending + self._rows_in_lookup >= self._max_pending:
            message = f"the queue is at its limit of {self._max_pending:,} rows; try again later"
            raise ServiceError(Status.RESOURCE_EXHAUSTED, message)

    def _require(self, model_name: str) -> ServedModel:
        served = self._registry.by_key.get(model_name)
        if served is None:
            raise _no_model(model_name)
        return served

    async def _draft_batch(self, call: Call, given: Sequence[pb.BatchRow]) -> list[Draft]:
        if call.served is None:
            raise _no_model(call.model_name)
        if len(given) > self._max_rows:
            raise past_limit("the batch", len(given), self._max_rows, "rows")
        rows = given[:]
        # Retries are found first: an older model's answers count toward the size too.
        earlier = await self._earlier_decisions(rows, call.caller)
        drafts: list[Draft] = []
        size = 0
        for row in rows:
            first = earlier.get(row.request_id) if earlier else None
            draft = self._draft_retry(call, row, first) if first else self._draft(call, row)
            size += size_bound(draft.result)
            if size > self._max_bytes:
                raise ServiceError(
                    Status.RESOURCE_EXHAUSTED,
                    f"the answer would pass the limit of {self._max_bytes:,} bytes after "
                    f"{len(drafts):,} of {len(rows):,} rows; send fewer rows, or set omit_traces",
                )
            drafts.append(draft)
        return drafts

    async def _earlier_decisions(
        self, rows: Sequence[pb.BatchRow], caller: str
    ) -> dict[str, Record]:
        request_ids = [row.request_id for row in rows if row.request_id]
        if not request_ids:
            return {}
        self._rows_in_lookup += len(rows)
        try:
            return await asyncio.to_thread(self._log.store.decided, request_ids, caller)
        finally:
            self._rows_in_lookup -= len(rows)

    def _draft(self, call: Call, application: Application) -> Draft:
        request_id, subject_ref = application.request_id, application.subject_ref
        _, served, trace, caller = call
        try:
            if len(request_id) > MAX_ID_CHARACTERS:
                raise past_limit("request_id", len(request_id), MAX_ID_CHARACTERS, "characters")
            if len(subject_ref) > MAX_ID_CHARACTERS:
                raise past_limit("subject_ref", len(subject_ref), MAX_ID_CHARACTERS, "characters")
            if served is None:
                raise _no_model(call.model_name)
            if self._max_text < MAX_TEXT_CHARACTERS:  # reading the inputs checks that one
                self._check_texts(served, application.features)
            answer = served.answer(application.features, subject_ref, trace=trace)
        except (DataError, ServiceError) as error:
            return refusal(call, application, refusal_for(error))
        entry = Entry(answer.event, request_id, subject_ref, answer.payload, True, caller)
        return Draft(application, answer.response, entry)

    def _check_texts(self, served: ServedModel, inputs: Struct) -> None:
        for name, value in inputs.fields.items():
            if (size := len(value.string_value)) > self._max_text and name in served.model.by_name:
                raise past_limit(f"feature {name!r}", size, self._max_text, "characters")

    def _draft_retry(self, call: Call, application: Application, first: Record) -> Draft:
        subject_ref, inputs = application.subject_ref, application.features
        if self._archive.is_same_request(first, call.model_name, subject_ref, inputs):
            self._metrics.counts["loe_retries",] += 1
            return Draft(application, self._archive.response(first, trace=call.trace), None)
        return refusal(call, application, ServiceError(Status.ALREADY_EXISTS, REUSED_ID))

    async def _commit(self, call: Call, drafts: list[Draft]) -> list[Result]:
        results = [draft.result for draft in drafts]
        entries = {index: draft.entry for index, draft in enumerate(drafts) if draft.entry}
        receipts = await self._log.append(list(entries.values())) if entries else []
        retries = {}
        for index, receipt in zip(entries, receipts, strict=True):
            if isinstance(receipt, str):
                self._recorded(drafts[index], receipt)
            else:
                retries[index] = self._draft_retry(call, drafts[index].application, receipt)
        if retries:
            settled = await self._commit(call, list(retries.values()))
            for index, result in zip(retries, settled, strict=True):
                results[index] = result
        return results

    def _recorded(self, draft: Draft, record_id: str) -> Result:
        _, result, entry = draft
        if isinstance(result, ServiceError):
            result.record_id = record_id
            return result
        result.decision_id = record_id
        if entry and entry.event.rule_id:
            self._metrics.fired[entry.event.header_part] += 1
        else:
            self._metrics.counts["loe_decisions", result.model] += 1
        return result


def _no_model(name: str) -> ServiceError:
    if not name:
        return ServiceError(
            Status.INVALID_ARGUMENT, "several models are served; name one in `model`"
        )
    message = f"no model {name[:MAX_ID_CHARACTERS]!r} is served; give a name or a whole digest"
    return ServiceError(Status.NOT_FOUND, message)
