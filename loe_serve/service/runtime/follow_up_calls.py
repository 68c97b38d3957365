"""Answers the calls that record a final decision or a loan's outcome."""

import asyncio
from collections.abc import Callable
from dataclasses import asdict
from typing import TypeVar

from loe_serve.audit.follow_ups import (
    FollowUp,
    FollowUpConflictError,
    FollowUpReceipt,
    FollowUps,
    UnknownDecisionError,
    find_decision,
)
from loe_serve.audit.store import Store
from loe_serve.errors import DataError, ServiceError
from loe_serve.service.runtime.capacity import Capacity
from loe_serve.service.runtime.permissions import require_model
from loe_serve.service.runtime.refusals import RefusalStatus
from loe_serve.v1 import decision_pb2 as pb
from loe_serve.v1.audit_pb2 import RecordHeader

_Request = TypeVar("_Request", pb.RecordFinalDecisionRequest, pb.RecordOutcomeRequest)


class FollowUpCalls:
    """Records one follow-up at a time, on a thread, and answers once it is durable."""

    def __init__(self, store: Store, capacity: Capacity) -> None:
        self._store = store
        self._capacity = capacity
        self._follow_ups = FollowUps(store)
        # Calls wait here, so that they cannot fill the threads that decisions also use.
        self._turn = asyncio.Lock()

    async def final_decision(
        self, read: Callable[[], pb.RecordFinalDecisionRequest], caller: str
    ) -> pb.RecordFinalDecisionResponse:
        """Record what the lender finally did with an application."""

        def check(request: pb.RecordFinalDecisionRequest, decided: RecordHeader) -> FollowUp:
            return self._follow_ups.final_decision(
                decided.decision_id, request.action, request.underwriter or caller, request.reason
            )

        return pb.RecordFinalDecisionResponse(**asdict(await self._answer(read, caller, check)))

    async def outcome(
        self, read: Callable[[], pb.RecordOutcomeRequest], caller: str
    ) -> pb.RecordOutcomeResponse:
        """Record what became of a loan."""

        def check(request: pb.RecordOutcomeRequest, decided: RecordHeader) -> FollowUp:
            return self._follow_ups.outcome(
                decided.decision_id, decided.model_digest, request.outcome
            )

        return pb.RecordOutcomeResponse(**asdict(await self._answer(read, caller, check)))

    async def _answer(
        self,
        read: Callable[[], _Request],
        caller: str,
        check: Callable[[_Request, RecordHeader], FollowUp],
    ) -> FollowUpReceipt:
        def record() -> FollowUpReceipt:
            request = read()
            sender = request.request_caller if request.HasField("request_caller") else caller
            if request.HasField("request_caller") and not request.request_id:
                raise DataError("request_caller goes with a request_id")
            decided = find_decision(self._store, request.decision_id, request.request_id, sender)
            require_model(caller, decided.header.model)
            supersedes = request.supersedes if request.HasField("supersedes") else None
            follow_up = check(request, decided.header)
            return self._follow_ups.record(follow_up, caller=caller, supersedes=supersedes)

        with self._capacity.rows.holding(caller, 1):
            try:
                async with self._turn:
                    return await asyncio.to_thread(record)
            except UnknownDecisionError as error:
                raise ServiceError(RefusalStatus.NOT_FOUND, str(error)) from None
            except FollowUpConflictError as error:
                raise ServiceError(RefusalStatus.FAILED_PRECONDITION, str(error)) from None
