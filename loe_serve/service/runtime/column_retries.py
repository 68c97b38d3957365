"""Answers a batch of columns whose request ID already has decisions."""

from collections.abc import Iterator, Mapping, Sequence

from loe_serve.audit.records import Record
from loe_serve.audit.store import Store
from loe_serve.errors import DataError, ServiceError
from loe_serve.lending.reasons.rankings import Steps
from loe_serve.service.runtime.answers import ServedModel
from loe_serve.service.runtime.archive import is_same_request, recorded_response
from loe_serve.service.runtime.column_inputs import ColumnBatch, row_count
from loe_serve.service.runtime.column_response import joined_responses
from loe_serve.service.runtime.pending import REUSED_ID
from loe_serve.service.runtime.refusals import RefusalStatus
from loe_serve.v1 import decision_pb2 as pb


def rows_decided_with(store: Store, first: Record) -> int:
    """The number of decisions under the request ID that a record holds."""
    block = store.block(first.header.block_id) if first.header.block_id else None
    return block.rows if block else 1


def earlier_rows(store: Store, first: Record, rows: int) -> list[Record]:
    """Read the decisions under the request ID that a record holds, unless they are not `rows`."""
    if rows_decided_with(store, first) != rows:
        return []
    return list(store.block_records(first.header.block_id)) if first.header.block_id else [first]


def repeat_block(
    request: pb.DecideColumnsRequest,
    records: Sequence[Record],
    models: Mapping[tuple[str, str], ServedModel],
) -> Steps[pb.DecideColumnsResponse]:
    """Give the recorded decisions again, or raise ALREADY_EXISTS if the request is another one.

    `models` holds the models that decided, by name and digest.
    """
    reused = ServiceError(RefusalStatus.ALREADY_EXISTS, REUSED_ID)
    if not records or len(records) != row_count(request):
        raise reused
    names = {name for served in models.values() for name in served.model.inputs.by_name}
    try:
        batch = yield from ColumnBatch.of(request, names)
    except (DataError, ServiceError):
        raise reused from None

    def answers() -> Iterator[pb.DecideResponse]:
        subjects = batch.subjects or [""] * batch.rows
        for record, subject, inputs in zip(records, subjects, batch.structs(), strict=True):
            served = models[record.header.model, record.header.model_digest]
            if not is_same_request(served, record, request.model, subject, inputs):
                raise reused
            yield recorded_response(served, record, trace=False)

    response = yield from joined_responses(answers())
    if request.omit_reasons or not any(served.model.policy for served in models.values()):
        for field in ("reasons", "reason_lists", "reason_list_indexes"):
            response.ClearField(field)
    return response
