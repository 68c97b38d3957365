"""Caps on what one worker holds for its callers at one time."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from loe_serve.errors import ServiceError
from loe_serve.service.runtime.limits import SMALL_REQUEST_BYTES
from loe_serve.service.runtime.refusals import RefusalStatus
from loe_serve.service.runtime.settings import Settings


class Quota:
    """Counts one thing that callers hold, and refuses more once its limit is reached.

    While there is any room, a request is accepted whole. So the limit never refuses a lone request.
    """

    def __init__(self, what: str, limit: int, unit: str) -> None:
        self.limit = limit
        self.used = 0
        self._refusal = f"{what} is at its limit of {limit:,} {unit}; try again later"
        self._by_caller: Counter[str] = Counter()

    def refusal(self) -> ServiceError:
        return ServiceError(RefusalStatus.RESOURCE_EXHAUSTED, self._refusal)

    def is_within_share(self, caller: str, held: int) -> bool:
        """Whether an authenticated caller holds under a tenth of the limit.

        Such a caller is let in past the limit, so that others cannot keep it out by filling it.
        """
        return bool(caller) and held * 10 < self.limit

    def take(self, caller: str, amount: int) -> None:
        """Count an amount for the caller, or raise a RESOURCE_EXHAUSTED ServiceError."""
        if self.used >= self.limit and not self.is_within_share(caller, self._by_caller[caller]):
            raise self.refusal()
        self.used += amount
        self._by_caller[caller] += amount

    def release(self, caller: str, amount: int) -> None:
        self.used -= amount
        self._by_caller[caller] -= amount

    @contextmanager
    def holding(self, caller: str, amount: int) -> Iterator[None]:
        """Take an amount, and release it on leaving."""
        self.take(caller, amount)
        try:
            yield
        finally:
            self.release(caller, amount)


class Capacity:
    """The quotas of one worker, which all of its transports share."""

    def __init__(self, settings: Settings) -> None:
        self.rows = Quota("the queue", settings.max_pending, "rows")
        """The rows of unanswered batches and searches for recourse."""
        self.streams = Quota("the server", settings.max_streams, "open streams")
        self.bytes = Quota("the server", settings.max_bytes_in_flight, "bytes in flight")
        self.read_ahead = 0
        """The messages that all streams together have read, and not yet answered."""

    def take_bytes(self, caller: str, body: bytes) -> int:
        """Count a request's bytes unless it is small, and return the amount to release later."""
        if len(body) <= SMALL_REQUEST_BYTES:
            return 0
        self.bytes.take(caller, len(body))
        return len(body)
