"""Answers one DecideStream call."""

import asyncio
from functools import partial
from time import perf_counter

from loe_serve.errors import ServiceError
from loe_serve.service.runtime.decider import Decider, QueuedRequest
from loe_serve.service.runtime.metrics import Metrics
from loe_serve.service.runtime.pending import DecisionOrError, fill_row_result
from loe_serve.service.runtime.refusals import refusal_for
from loe_serve.service.runtime.transport import IncomingStream
from loe_serve.v1.decision_pb2 import DecideRequest, DecideStreamRequest, DecideStreamResponse

STREAM_METHOD = "DecideStream"
READ_AHEAD_MESSAGES = 256
_READ_AHEAD_BYTES = 1024 * 1024
# Once all streams together have read this far ahead, each may read only a few messages ahead.
_SHARED_READ_AHEAD, _LEAST_READ_AHEAD = 512, 4

_Waiting = tuple[QueuedRequest | ServiceError, int, float]
"""A message that is not yet recorded, its bytes in flight, and the time at which it was read."""


class DecisionStream:
    """Reads messages, waits for their records and writes their answers, each on its own task.

    Reading runs ahead of the answers, up to a limit, so that many messages share one commit. A
    recorded message is freed at once, so a caller who does not read holds only a few answers.
    """

    def __init__(
        self, decider: Decider, metrics: Metrics, call: IncomingStream, caller: str
    ) -> None:
        self._decider = decider
        self._capacity = decider.capacity
        self._metrics = metrics
        self._call = call
        self._caller = caller
        self._waiting: asyncio.Queue[_Waiting | None] = asyncio.Queue()
        self._results: asyncio.Queue[tuple[DecisionOrError, float] | None] = asyncio.Queue()
        self._waiting_bytes = 0
        self._unanswered = 0
        self._has_room = asyncio.Event()
        self._reading = asyncio.create_task(self._read())
        self._reading.add_done_callback(lambda _: self._waiting.put_nowait(None))
        self._collecting = asyncio.create_task(self._collect())

    def stop_reading(self) -> None:
        """Read no further messages. Those that were read are still answered."""
        self._reading.cancel()

    async def answer(self) -> bool:
        """Answer each message that is read. Return False if `stop_reading` cut the stream short."""
        latency = self._metrics.latency[STREAM_METHOD]
        try:
            while collected := await self._results.get():
                result, started = collected
                response = DecideStreamResponse()
                fill_row_result(response.result, result)
                latency.observe(perf_counter() - started)
                self._count_unanswered(-1)
                self._has_room.set()
                await self._call.write(response)
            if self._reading.cancelled():
                return False
            self._reading.result()  # raises the error, if reading ended with one
            return True
        finally:
            self._abandon()

    async def _read(self) -> None:
        """Submit each message as it arrives, and pause while too many wait for an answer."""
        while self._submit(await self._call.read()):
            while self._is_full():
                self._has_room.clear()
                await self._has_room.wait()

    def _submit(self, body: bytes | None) -> bool:
        """Queue a message or its refusal. Return False at the end of the stream."""
        if body is None:
            return False
        caller, size = self._caller, 0
        queued: QueuedRequest | ServiceError
        try:
            size = self._capacity.take_bytes(caller, body)
            # Without authentication callers have no names, so each stream counts as one of them.
            queued = self._decider.submit(partial(self._parse, body), caller, caller or self)
        except ServiceError as error:
            queued = error.with_traceback(None)
        self._waiting_bytes += size
        self._count_unanswered(1)
        self._waiting.put_nowait((queued, size, perf_counter()))
        return True

    def _parse(self, body: bytes) -> tuple[DecideRequest, bool]:
        message = self._call.decode(DecideStreamRequest, body)
        return message.request, not message.omit_trace

    def _is_full(self) -> bool:
        is_crowded = self._capacity.read_ahead >= _SHARED_READ_AHEAD
        most = _LEAST_READ_AHEAD if is_crowded else READ_AHEAD_MESSAGES
        return self._unanswered >= most or self._waiting_bytes > _READ_AHEAD_BYTES

    async def _collect(self) -> None:
        """Pass on each message's result, in order, once it is recorded."""
        while waiting := await self._waiting.get():
            queued, size, started = waiting
            result: DecisionOrError
            if isinstance(queued, ServiceError):
                result = queued
            else:
                try:
                    result = await self._decider.result(queued)
                except Exception as error:
                    result = refusal_for(error).with_traceback(None)
            if isinstance(result, ServiceError):
                self._metrics.count_error(STREAM_METHOD, result)
            if size:
                self._release_bytes(size)
                self._has_room.set()
            self._results.put_nowait((result, started))
        self._results.put_nowait(None)

    def _count_unanswered(self, change: int) -> None:
        self._unanswered += change
        self._capacity.read_ahead += change

    def _release_bytes(self, size: int) -> None:
        self._waiting_bytes -= size
        self._capacity.bytes.release(self._caller, size)

    def _abandon(self) -> None:
        """Give up the messages that will get no answer. Those already decided are recorded."""
        self._reading.cancel()
        self._collecting.cancel()
        while not self._waiting.empty():
            if (waiting := self._waiting.get_nowait()) and isinstance(waiting[0], QueuedRequest):
                waiting[0].abandon()
        self._release_bytes(self._waiting_bytes)
        self._count_unanswered(-self._unanswered)
