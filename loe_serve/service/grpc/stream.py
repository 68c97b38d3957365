"""One DecideStream call. It reads ahead of its answers, so that many messages share a commit."""

import asyncio
from time import perf_counter

from loe_serve.service.grpc.callers import Context
from loe_serve.service.runtime.decider import Decider, Submitted
from loe_serve.service.runtime.metrics import Metrics
from loe_serve.service.runtime.pending import Result, fill_row
from loe_serve.service.runtime.refusals import ServiceError, parse, refusal_for
from loe_serve.v1.decision_pb2 import DecideStreamRequest, DecideStreamResponse

READ_AHEAD_MESSAGES = 256
_READ_AHEAD_BYTES = 4 * 1024 * 1024

_Waiting = tuple[Submitted | ServiceError, int, float]
"""A message that was read, its size, and when it was read."""


class Stream:
    def __init__(self, decider: Decider, metrics: Metrics, context: Context, caller: str) -> None:
        self._decider = decider
        self._metrics = metrics
        self._context = context
        self._waiting: asyncio.Queue[_Waiting | None] = asyncio.Queue()
        self._waiting_bytes = 0
        self._has_room = asyncio.Event()
        self._reading = asyncio.create_task(self._read(caller))
        self._reading.add_done_callback(lambda _: self._waiting.put_nowait(None))

    def stop_reading(self) -> None:
        self._reading.cancel()

    async def answer(self) -> bool:
        """Answers every message that is read. False if reading stopped before the caller's end."""
        latency = self._metrics.latency["DecideStream"]
        try:
            while waiting := await self._waiting.get():
                submitted, size, started = waiting
                self._waiting_bytes -= size
                self._has_room.set()
                result: Result
                if isinstance(submitted, ServiceError):
                    result = submitted
                else:
                    try:
                        result = await self._decider.settle(submitted)
                    except Exception as error:
                        result = refusal_for(error)
                if isinstance(result, ServiceError):
                    self._metrics.counts["loe_errors", "DecideStream", str(result.status)] += 1
                response = DecideStreamResponse()
                fill_row(response.result, result)
                latency.observe(perf_counter() - started)
                await self._context.write(response.SerializeToString())
            if self._reading.cancelled():
                return False
            self._reading.result()
            return True
        finally:
            self._abandon()

    async def _read(self, caller: str) -> None:
        read, submit, waiting = self._context.read, self._decider.submit, self._waiting
        while isinstance(data := await read(), bytes):
            started = perf_counter()
            submitted: Submitted | ServiceError
            try:
                message = parse(DecideStreamRequest, data)
                submitted = submit(message.request, caller, not message.omit_trace)
            except Exception as error:
                submitted = refusal_for(error)
            waiting.put_nowait((submitted, len(data), started))
            self._waiting_bytes += len(data)
            while waiting.qsize() >= READ_AHEAD_MESSAGES or self._waiting_bytes > _READ_AHEAD_BYTES:
                self._has_room.clear()
                await self._has_room.wait()

    def _abandon(self) -> None:
        """No one will wait for the receipts that are left. Their records stand."""
        self._reading.cancel()
        while not self._waiting.empty():
            if (waiting := self._waiting.get_nowait()) and isinstance(waiting[0], tuple):
                *_, receipts = waiting[0]
                receipts.cancel()
