"""Calls a server from several threads, and checks the audit log against the answers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from threading import Event
from typing import NamedTuple

from benchmarks.drills_senders import Sender, Target, by_grpc
from benchmarks.drills_server import require, wait_until
from loe_serve import Client, ServiceError
from loe_serve.audit.locations import open_store
from loe_serve.audit.verification import Verification

CALLERS = 8
_MOST_CALLS_EACH = 100_000
_PAUSE_AFTER_ERROR_SECONDS = 0.02


class Answer(NamedTuple):
    """The fields of a decision that the caller and the audit log must agree on."""

    decision_id: str
    model_digest: str
    rule_id: str
    prediction: str


class CallHistory:
    """What each request was answered, by its number. The number fixes its ID and its applicant.

    Requests go to the `senders` in turn.
    """

    def __init__(self, senders: Sequence[Sender] = (by_grpc,)) -> None:
        self._senders = senders
        self.answers: dict[int, Answer] = {}
        """The answer to each request's first row."""
        self.further_rows: dict[int, list[Answer]] = {}
        self.errors: dict[int, str] = {}
        """The status of each request that failed, even if a retry was answered."""
        self._numbers = count()

    def sender_of(self, number: int) -> Sender:
        return self._senders[number % len(self._senders)]

    @contextmanager
    def under_load(self, address: str, http_address: str = "") -> Iterator[None]:
        """Keep sending new requests from several threads until the context is left."""
        stop = Event()

        def keep_calling(client: Client) -> None:
            for _ in range(_MOST_CALLS_EACH):
                answered = self._call(Target(client, http_address), next(self._numbers))
                if stop.wait(0 if answered else _PAUSE_AFTER_ERROR_SECONDS):
                    return

        with Client(address) as client, ThreadPoolExecutor(CALLERS) as pool:
            callers = [pool.submit(keep_calling, client) for _ in range(CALLERS)]
            try:
                yield
            finally:
                stop.set()
            for caller in callers:
                caller.result()

    def wait_for_answers(self, more: int) -> None:
        goal = len(self.answers) + more
        wait_until(lambda: len(self.answers) >= goal, f"{more} more answers")

    def wait_for_errors(self, more: int) -> None:
        goal = len(self.errors) + more
        wait_until(lambda: len(self.errors) >= goal, f"{more} more errors")

    def retry_unanswered(self, address: str, http_address: str = "") -> list[Answer]:
        """Send each failed request again under the same ID, and require an answer."""
        numbers = sorted(self.errors.keys() - self.answers.keys())
        with Client(address) as client:
            for number in numbers:
                answered = self._call(Target(client, http_address), number)
                require(answered, f"the retry of request {number} gave {self.errors[number]}")
        return [self.answers[number] for number in numbers]

    def check_log(self, audit: str) -> int:
        """Require a record for each answer and no other but releases, and return their number."""
        with open_store(audit) as store:
            problem = next(iter(Verification(store)), None)
            require(problem is None, f"the log does not verify: {problem}")
            releases = ("model_start", "model_end")
            headers = [record.header for record in store.records() if record.kind not in releases]
        logged = defaultdict[str, list[Answer]](list)
        for h in headers:
            record = Answer(h.decision_id, h.model_digest, h.outcome.rule_id, h.outcome.prediction)
            logged[h.request_id].append(record)
        for number, first in self.answers.items():
            told, found = [first, *self.further_rows[number]], logged.pop(str(number), [])
            require(len(found) == len(told), f"request {number} has {len(found)} records")
            require(found == told, f"request {number} got {told}; the log has {found}")
        require(not logged, f"{sum(map(len, logged.values()))} records belong to no answer")
        return len(headers)

    def _call(self, target: Target, number: int) -> bool:
        try:
            rows = self.sender_of(number)(target, number)
        except ServiceError as error:
            self.errors[number] = error.status
            return False
        told = [Answer(r.decision_id, r.model_digest, r.rule.id, r.prediction) for r in rows]
        self.further_rows[number], self.answers[number] = told[1:], told[0]
        return True
