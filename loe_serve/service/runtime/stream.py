"""Answers one DecideStream call."""

import asyncio
from time import perf_counter

from loe_serve.errors import ServiceError
from loe_serve.service.runtime.decider import Decider, QueuedRequest
from loe_serve.service.runtime.metrics import Metrics
from loe_serve.service.runtime.pending import DecisionOrError, fill_row_result
from loe_serve.service.runtime.refusals import refusal_for
from loe_serve.service.runtime.transport import IncomingStream
from loe_serve.v1.decision_pb2 import DecideStreamRequest, DecideStreamResponse

STREAM_METHOD = "DecideStream"
READ_AHEAD_MESSAGES = 256
_READ_AHEAD_BYTES = 4 * 1024 * 1024

_Waiting = tuple[QueuedRequest | ServiceError, int, float]
"""A message that is not yet answered, its size in bytes, and the time at which it was read."""


class DecisionStream:
    """Reads messages on one task and answers them, in order, on another.

    Reading runs ahead of the answers, up to a limit, so that many messages share one commit.
    """

    def __init__(
        self, decider: Decider, metrics: Metrics, call: IncomingStream, caller: str
    ) -> None:
        self._decider = decider
        self._metrics = metrics
        self._call = call
        self._waiting: asyncio.Queue[_Waiting | None] = asyncio.Queue()
        self._waiting_bytes = 0
        self._has_room = asyncio.Event()
        self._reading = asyncio.create_task(self._read(caller))
        self._reading.add_done_callback(lambda _: self._waiting.put_nowait(None))

    def stop_reading(self) -> None:
        """Read no further messages. Those that were read are still answered."""
        self._reading.cancel()

    async def answer(self) -> bool:
        """Answer each message that is read. Return False if `stop_reading` cut the stream short."""
        latency = self._metrics.latency[STREAM_METHOD]
        try:
            while waiting := await self._waiting.get():
                queued, size, started = waiting
                self._waiting_bytes -= size
                self._has_room.set()
                result: DecisionOrError
                if isinstance(queued, ServiceError):
                    result = queued
                else:
                    try:
                        result = await self._decider.result(queued)
                    except Exception as error:
                        result = refusal_for(error)
                if isinstance(result, ServiceError):
                    self._metrics.count_error(STREAM_METHOD, result)
                response = DecideStreamResponse()
                fill_row_result(response.result, result)
                latency.observe(perf_counter() - started)
                await self._call.write(response)
            if self._reading.cancelled():
                return False
            self._reading.result()  # raises the error, if reading ended with one
            return True
        finally:
            self._abandon()

    async def _read(self, caller: str) -> None:
        """Submit each message as it arrives, and pause while too many wait for an answer."""
        call, submit, waiting = self._call, self._decider.submit, self._waiting
        while (body := await call.read()) is not None:
            started = perf_counter()
            queued: QueuedRequest | ServiceError
            try:
                message = call.decode(DecideStreamRequest, body)
                queued = submit(message.request, caller, not message.omit_trace)
            except Exception as error:
                queued = refusal_for(error)
            waiting.put_nowait((queued, len(body), started))
            self._waiting_bytes += len(body)
            while waiting.qsize() >= READ_AHEAD_MESSAGES or self._waiting_bytes > _READ_AHEAD_BYTES:
                self._has_room.clear()
                await self._has_room.wait()

    def _abandon(self) -> None:
        """Stop waiting for the messages that will get no answer. They are still recorded."""
        self._reading.cancel()
        while not self._waiting.empty():
            if (waiting := self._waiting.get_nowait()) and isinstance(waiting[0], QueuedRequest):
                waiting[0].receipts.cancel()
