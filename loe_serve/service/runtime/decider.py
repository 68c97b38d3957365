"""Decides requests within the limits, and gives each result once its audit record is durable."""

import asyncio
from collections.abc import Callable, Hashable
from functools import partial
from time import perf_counter

from loe_serve.audit.chunks import row_ids
from loe_serve.audit.group_commit import GroupCommit
from loe_serve.audit.records import Entry, Record
from loe_serve.audit.writer import Receipt
from loe_serve.errors import DataError, ServiceError
from loe_serve.lending.reasons.rankings import Steps
from loe_serve.service.runtime.answers import ServedModel
from loe_serve.service.runtime.archive import Archive, is_same_request, recorded_response
from loe_serve.service.runtime.capacity import Capacity
from loe_serve.service.runtime.challengers import Trials
from loe_serve.service.runtime.column_block import PendingBlock, decide_block, known_names
from loe_serve.service.runtime.column_inputs import ColumnBatch, row_count
from loe_serve.service.runtime.column_retries import earlier_rows, repeat_block, rows_decided_with
from loe_serve.service.runtime.inputs import check_text_lengths
from loe_serve.service.runtime.limits import MAX_ID_CHARACTERS, MAX_TEXT_CHARACTERS
from loe_serve.service.runtime.long_work import LongWork
from loe_serve.service.runtime.metrics import Metrics
from loe_serve.service.runtime.pending import (
    ERASED,
    REUSED_ID,
    Call,
    DecisionOrError,
    PendingResult,
    ReadRow,
    RequestRow,
    pending_refusal,
    size_bound,
)
from loe_serve.service.runtime.permissions import LimitedCaller, require_model
from loe_serve.service.runtime.refusals import RefusalStatus, TooLargeError, past_limit, refusal_for
from loe_serve.service.runtime.registry import Registry
from loe_serve.service.runtime.settings import Settings
from loe_serve.service.runtime.tracing import CallTrace, current_trace, stamped, traced_step
from loe_serve.v1 import decision_pb2 as pb

# The room that a decision ID takes in an answer, with its tag and its length.
_ID_BYTES = 34


class QueuedRequest:
    """A request that waits to be decided and recorded with a group commit."""

    __slots__ = ("call", "decided", "read", "receipts")

    call: Call
    decided: PendingResult
    """This and `call` are set when the request is decided, just before the commit."""
    read: Callable[[], tuple[pb.DecideRequest, bool]]
    """Parses the request, and says whether its answer is to have a trace."""
    receipts: asyncio.Future[list[Receipt]]

    def abandon(self) -> None:
        """Free the request's bytes. If it has not been decided yet, it never will be."""
        self.receipts.cancel()
        del self.read


class Decider:
    """Decides and records requests, and answers a retry with its first decision.

    A refused row that has an audit record is returned as a ServiceError. Every other failure is
    raised. Use an instance from one event loop only.

    A request comes as a function that parses it, and is parsed only while it is being worked on.
    Cancelling a call's task stops the work on it.
    """

    def __init__(
        self, registry: Registry, audit: GroupCommit, metrics: Metrics, settings: Settings
    ) -> None:
        self._registry = registry
        self._audit = audit
        self.store = audit.store
        self._metrics = metrics
        self._archive = Archive(audit.store)
        self._long_work = LongWork()
        self.capacity = Capacity(settings)
        self._max_rows = settings.max_batch_rows
        self._max_bytes = settings.max_message_bytes
        self._max_text = settings.max_text_characters
        self._pairings = settings.pairings
        self._trials = Trials(self._pairings, registry.by_key, self._max_text)

    @property
    def trials(self) -> Trials:
        """The shadows and the challengers of the models that are served now."""
        if self._trials.served is not self._registry.by_key:
            self._trials = Trials(self._pairings, self._registry.by_key, self._max_text)
        return self._trials

    def describe(self, request: pb.GetModelRequest, caller: str) -> pb.GetModelResponse:
        """Describe a served model. This leaves no record."""
        self._authorise(caller, request.model)
        return self._require_model(request.model).description

    async def recourse(
        self, read: Callable[[], pb.FindRecourseRequest], caller: str
    ) -> pb.FindRecourseResponse:
        """Find what an applicant could change to be approved. This leaves no record."""

        def find() -> pb.FindRecourseResponse:
            request = read()
            self._authorise(caller, request.model)
            served = self._require_model(request.model)
            check_text_lengths(served.model.inputs.by_name, request.features, self._max_text)
            return served.recourse(request.features, request.max_options)

        with self.capacity.rows.holding(caller, 1):
            return await self._long_work.search(caller, find)

    def submit(
        self, read: Callable[[], tuple[pb.DecideRequest, bool]], caller: str, lane: Hashable
    ) -> QueuedRequest:
        """Queue one request and return at once. Await `result` for its decision.

        The requests of one lane are decided in order, and lanes take turns.
        """
        rows, audit = self.capacity.rows, self._audit
        if audit.pending >= rows.limit and not rows.is_within_share(caller, audit.unmade_in(lane)):
            raise rows.refusal()  # with no record, which would join the same queue
        queued = QueuedRequest()
        queued.read = read
        if call_trace := current_trace.get():
            decide = partial(self._decide_traced, queued, caller, call_trace)
        else:
            decide = partial(self._decide_queued, queued, caller)
        queued.receipts = audit.append_later(decide, lane)
        return queued

    async def result(self, queued: QueuedRequest) -> DecisionOrError:
        """Wait until a submitted request is recorded, and return its decision or its refusal."""
        try:
            (receipt,) = await queued.receipts
            if isinstance(receipt, str):
                return self._mark_recorded(queued.decided, receipt)
            read = queued.read
        finally:
            queued.abandon()
        rows: list[ReadRow] = [lambda: read()[0]]
        retry = await self._answer_retry(queued.call, rows[0], receipt)
        return (await self._commit(queued.call, rows, [retry]))[0]

    async def decide_batch(
        self, read: Callable[[], pb.DecideBatchRequest], caller: str
    ) -> list[DecisionOrError]:
        """Decide and record each row. A batch that is refused as a whole leaves one record."""
        await self._long_work.next_turn(caller, is_first=True)
        if self._audit.pending >= self.capacity.rows.limit:
            raise self.capacity.rows.refusal()
        request = read()
        name, count = request.model, len(request.rows)
        self._authorise(caller, name)
        call = self._call_to(name, not request.omit_traces, caller)
        given = request.rows[:] if count <= self._max_rows else []
        request_ids = [row.request_id for row in given]
        rows: list[ReadRow] = [
            partial(pb.BatchRow.FromString, row.SerializeToString()) for row in given
        ]
        del request, given
        releases = self._registry.releases
        with self.capacity.rows.holding(caller, len(rows) or 1), releases.delaying_ends():
            try:
                if call.served is None:
                    raise _no_model(name)
                if count > self._max_rows:
                    raise past_limit("the batch", count, self._max_rows, "rows")
                with traced_step("decide"):
                    decided = await self._decide_rows(call, rows, request_ids)
            except ServiceError as error:
                refused = pending_refusal(call, pb.BatchRow(), error)
                await self._commit(call, [pb.BatchRow], [refused])
                raise
            return await self._commit(call, rows, decided)

    async def decide_columns(
        self, read: Callable[[], pb.DecideColumnsRequest], caller: str
    ) -> pb.DecideColumnsResponse | ServiceError:
        """Decide a batch of columns, and record it as one block. A refusal leaves one record."""
        await self._long_work.next_turn(caller, is_first=True)
        if self._audit.pending >= self.capacity.rows.limit:
            raise self.capacity.rows.refusal()
        request = read()
        self._authorise(caller, request.model)
        call, rows = self._call_to(request.model, False, caller), row_count(request)
        ids_only = pb.BatchRow(request_id=request.request_id)
        held = rows if 0 < rows <= self._max_rows else 1
        with self.capacity.rows.holding(caller, held), self._registry.releases.delaying_ends():
            try:
                with traced_step("decide"):
                    block = await self._long_work.run(caller, self._decide_block(call, request))
            except (DataError, ServiceError) as error:
                outcome = await self._record_refusal(call, ids_only, refusal_for(error))
            else:
                if block is None:
                    return pb.DecideColumnsResponse()
                (receipt,) = await self._append([block.entry])
                if isinstance(receipt, str):
                    block.response.decision_ids.extend(row_ids(receipt, rows))
                    self._metrics.count_block(block.decisions, block.trials)
                    return block.response
                outcome = receipt
            if isinstance(outcome, ServiceError):
                return outcome
            try:
                return await self._repeat_block(caller, request, outcome)
            except ServiceError as error:
                refusal = await self._record_refusal(call, ids_only, error)
                assert isinstance(refusal, ServiceError)
                return refusal

    def _decide_block(
        self, call: Call, request: pb.DecideColumnsRequest
    ) -> Steps[PendingBlock | None]:
        """Check a batch against the limits and decide it. A batch of no rows gives None."""
        request_id, rows = request.request_id, row_count(request)
        if len(request_id) > MAX_ID_CHARACTERS:
            raise past_limit("request_id", len(request_id), MAX_ID_CHARACTERS, "characters")
        if call.served is None:
            raise _no_model(call.model_name)
        if rows > self._max_rows:
            raise past_limit("the batch", rows, self._max_rows, "rows")
        batch = yield from ColumnBatch.of(request, known_names(call))
        if not rows:
            return None
        block = yield from decide_block(
            call, batch, request_id, self._max_text, with_reasons=not request.omit_reasons
        )
        if (size := block.response.ByteSize() + rows * _ID_BYTES) > self._max_bytes:
            raise past_limit("the answer", size, self._max_bytes, "bytes")
        return block

    async def _record_refusal(
        self, call: Call, row: pb.BatchRow, error: ServiceError
    ) -> ServiceError | Record:
        """Record a batch's refusal, unless a decision holds its request ID. Then return that."""
        entry = pending_refusal(call, row, error).entry
        assert entry
        (receipt,) = await self._append([entry])
        if not isinstance(receipt, str):
            return receipt
        error.record_id = receipt
        return error

    async def _repeat_block(
        self, caller: str, request: pb.DecideColumnsRequest, first: Record
    ) -> pb.DecideColumnsResponse | ServiceError:
        """Repeat the decisions that hold a batch's request ID, or raise if the batch differs."""
        records = await asyncio.to_thread(earlier_rows, self.store, first, row_count(request))
        if any(record.erased_by for record in records):
            return ServiceError(RefusalStatus.ALREADY_EXISTS, ERASED)
        by_model = {(own.header.model, own.header.model_digest): own for own in records}
        models = {key: await self._model_of(record) for key, record in by_model.items()}
        response = await self._long_work.run(caller, repeat_block(request, records, models))
        self._metrics.count_retry(len(records))
        return response

    async def _model_of(self, record: Record) -> ServedModel:
        served = self._registry.by_key.get(record.header.model_digest)
        if served is None or served.name != record.header.model:
            return await self._archive.load_model_of(record)
        return served

    def _call_to(self, name: str, trace: bool, caller: str) -> Call:
        trial = self.trials.by_key.get(name) if self._pairings else None
        return Call(name, self._registry.by_key.get(name), trace, caller, trial)

    def _authorise(self, caller: str, model_name: str) -> None:
        """Refuse a caller whose token does not cover the model that a name or a digest means."""
        served = self._registry.by_key.get(model_name)
        require_model(caller, served.name if served else model_name)

    def _require_model(self, model_name: str) -> ServedModel:
        served = self._registry.by_key.get(model_name)
        if served is None:
            if not self._registry.by_key:  # its bad file will be replaced from the audit log
                raise ServiceError(RefusalStatus.UNAVAILABLE, "no model is loaded yet; try again")
            raise _no_model(model_name)
        return served

    def _decide_queued(self, queued: QueuedRequest, caller: str) -> Entry:
        request, trace = queued.read()
        name = request.model
        if isinstance(caller, LimitedCaller):
            self._authorise(caller, name)
        queued.call = call = self._call_to(name, trace, caller)
        pending = self._decide_row(call, request)
        if (size := size_bound(pending.result)) > self._max_bytes:
            error = past_limit("the answer", size, self._max_bytes, "bytes")
            pending = pending_refusal(call, request, error)
        queued.decided = pending
        assert pending.entry
        return pending.entry

    def _decide_traced(self, queued: QueuedRequest, caller: str, call_trace: CallTrace) -> Entry:
        """Decide inside one span, and start another that ends when the entry is committed."""
        with call_trace.step("decide"):
            entry = self._decide_queued(queued, caller)
        end_commit = call_trace.start("commit")
        queued.receipts.add_done_callback(lambda _: end_commit())
        return entry._replace(event=call_trace.stamp(entry.event))

    async def _decide_rows(
        self, call: Call, rows: list[ReadRow], request_ids: list[str]
    ) -> list[PendingResult]:
        """Decide a batch without recording it, or raise if its answer would be too large."""
        # Look for retries first, because their earlier answers count toward the size limit too.
        earlier: dict[str, Record] = {}
        if any(request_ids):
            earlier = await asyncio.to_thread(self._audit.store.decided, request_ids, call.caller)
        decided: list[PendingResult] = []
        size, turn_ends = 0, 0.0
        for read, request_id in zip(rows, request_ids, strict=True):
            if perf_counter() >= turn_ends:
                turn_ends = await self._long_work.next_turn(call.caller, is_first=not decided)
            if first := earlier.get(request_id):
                pending = await self._answer_retry(call, read, first)
            else:
                pending = self._decide_row(call, read())
            size += size_bound(pending.result)
            if size > self._max_bytes:
                raise TooLargeError(
                    RefusalStatus.RESOURCE_EXHAUSTED,
                    f"the answer would pass the limit of {self._max_bytes:,} bytes after "
                    f"{len(decided):,} of {len(rows):,} rows; send fewer rows, or set omit_traces",
                )
            decided.append(pending)
        return decided

    def _decide_row(self, call: Call, row: RequestRow) -> PendingResult:
        """Decide or refuse one row, and prepare its audit entry."""
        request_id, subject_ref = row.request_id, row.subject_ref
        _, served, trace, caller, trial = call
        trial_labels = None
        try:
            if len(request_id) > MAX_ID_CHARACTERS:
                raise past_limit("request_id", len(request_id), MAX_ID_CHARACTERS, "characters")
            if len(subject_ref) > MAX_ID_CHARACTERS:
                raise past_limit("subject_ref", len(subject_ref), MAX_ID_CHARACTERS, "characters")
            if served is None:
                raise _no_model(call.model_name)
            # `read_inputs` enforces the default limit, so only a lower one needs this extra pass.
            if self._max_text < MAX_TEXT_CHARACTERS:
                check_text_lengths(served.model.inputs.by_name, row.features, self._max_text)
            if trial:
                answer, trial_labels = trial.answer(row.features, subject_ref, trace=trace)
            else:
                answer = served.answer(row.features, subject_ref, trace=trace)
        except (DataError, ServiceError) as error:
            return pending_refusal(call, row, refusal_for(error))
        entry = Entry(answer.event, request_id, subject_ref, answer.payload, True, caller)
        return PendingResult(answer.response, entry, answer.labels, trial_labels)

    async def _answer_retry(self, call: Call, read: ReadRow, first: Record) -> PendingResult:
        """Repeat the decision that holds the row's request ID, or refuse a row that differs."""
        if first.erased_by:  # a record of this refusal would store the erased data again
            return PendingResult(ServiceError(RefusalStatus.ALREADY_EXISTS, ERASED), None)
        served = await self._model_of(first)
        is_one_of_many = first.header.block_id and (
            await asyncio.to_thread(rows_decided_with, self.store, first) > 1
        )
        row = read()
        if is_one_of_many or not is_same_request(
            served, first, call.model_name, row.subject_ref, row.features
        ):
            return pending_refusal(call, row, ServiceError(RefusalStatus.ALREADY_EXISTS, REUSED_ID))
        try:
            response = recorded_response(served, first, trace=call.trace)
        except DataError as error:  # release 0.1.0 recorded predictions that were not finite
            return PendingResult(refusal_for(error), None)
        self._metrics.count_retry()
        return PendingResult(response, None)

    async def _commit(
        self, call: Call, rows: list[ReadRow], decided: list[PendingResult]
    ) -> list[DecisionOrError]:
        """Record the rows' results, and return them in order with their record IDs.

        The log may find that a row's request ID is taken. That row is then answered as a retry.
        """
        results = [pending.result for pending in decided]
        entries = {index: pending.entry for index, pending in enumerate(decided) if pending.entry}
        receipts = await self._append(list(entries.values())) if entries else []
        taken: dict[int, Record] = {}
        for index, receipt in zip(entries, receipts, strict=True):
            if isinstance(receipt, str):
                self._mark_recorded(decided[index], receipt)
            else:
                taken[index] = receipt
        if taken:
            retries: list[PendingResult] = []
            turn_ends = 0.0
            for index, first in taken.items():
                if perf_counter() >= turn_ends:
                    turn_ends = await self._long_work.next_turn(call.caller, is_first=not retries)
                retries.append(await self._answer_retry(call, rows[index], first))
            repeated = await self._commit(call, [rows[index] for index in taken], retries)
            for index, result in zip(taken, repeated, strict=True):
                results[index] = result
        return results

    async def _append(self, entries: list[Entry]) -> list[Receipt]:
        if current_trace.get():
            entries = [entry._replace(event=stamped(entry.event)) for entry in entries]
        with traced_step("commit"):
            return await self._audit.append(entries)

    def _mark_recorded(self, pending: PendingResult, record_id: str) -> DecisionOrError:
        """Write the new record's ID into the result, and count it if it is a decision."""
        result, _, labels, trial_labels = pending
        if isinstance(result, ServiceError):
            result.record_id = record_id
            return result
        assert labels
        result.decision_id = record_id
        self._metrics.count_decision(labels)
        if trial_labels:
            self._metrics.count_trial(trial_labels)
        return result


def _no_model(name: str) -> ServiceError:
    if not name:
        return ServiceError(
            RefusalStatus.INVALID_ARGUMENT, "several models are served; name one in `model`"
        )
    message = f"no model {name[:MAX_ID_CHARACTERS]!r} is served; give a name or a whole digest"
    return ServiceError(RefusalStatus.NOT_FOUND, message)
