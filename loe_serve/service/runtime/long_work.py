"""Runs long work without holding up other calls, and stops it when its call is cancelled."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from threading import Event
from typing import TypeVar

from loe_serve.lending.reasons.boxes import search_checkpoint
from loe_serve.lending.reasons.rankings import Steps

_Result = TypeVar("_Result")

_TURN_SECONDS = 0.004
# The event loop must really be idle between turns. If it only yielded, it would take the GIL back
# before gRPC's thread or the audit log's had woken up.
_REST_SECONDS = 0.001


class _AbandonedError(Exception):
    """Ends a search whose result nobody waits for."""


class LongWork:
    """Shares the event loop among batches, and one thread among searches.

    Each caller has at most one place in either queue, so callers take turns however many calls each
    has made.
    """

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._own_turn: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._search = asyncio.Lock()
        self._own_search: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def next_turn(self, caller: str, *, is_first: bool = False) -> float:
        """Let other calls run, and return the `perf_counter` time at which to call this again.

        A round of the event loop has at most one turn, however many batches there are. No rest
        comes before a first turn, so that a small batch is not delayed.
        """
        async with self._own_turn[caller], self._turn:
            await asyncio.sleep(0 if is_first else _REST_SECONDS)
        return time.perf_counter() + _TURN_SECONDS

    async def run(self, caller: str, steps: Steps[_Result]) -> _Result:
        """Run work in turns, starting with the turn that the caller has now."""
        turn_ends = time.perf_counter() + _TURN_SECONDS
        try:
            while True:
                next(steps)
                if time.perf_counter() >= turn_ends:
                    turn_ends = await self.next_turn(caller)
        except StopIteration as end:
            result: _Result = end.value
            return result

    async def search(self, caller: str, find: Callable[[], _Result]) -> _Result:
        """Run a search for recourse on another thread, since it cannot be split into turns."""
        abandoned = Event()

        def checkpoint() -> None:
            if abandoned.is_set():
                raise _AbandonedError
            time.sleep(0)  # hands over the GIL, for which the event loop would wait 5 ms each time

        def run() -> _Result:
            search_checkpoint.set(checkpoint)
            return find()

        async with self._own_search[caller], self._search:
            try:
                return await asyncio.to_thread(run)
            finally:
                abandoned.set()
