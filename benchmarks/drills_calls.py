"""Calls a server from several threads, and checks the audit log against the answers."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from threading import Event
from typing import NamedTuple

from benchmarks.drills_server import applicant, require, wait_until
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
    """What each request was answered, by its number. The number fixes its ID and its applicant."""

    def __init__(self) -> None:
        self.answers: dict[int, Answer] = {}
        self.errors: dict[int, str] = {}
        """The status of each request that failed, even if a retry was answered."""
        self._numbers = count()

    @contextmanager
    def under_load(self, address: str) -> Iterator[None]:
        """Keep sending new requests from several threads until the context is left."""
        stop = Event()

        def keep_calling(client: Client) -> None:
            for _ in range(_MOST_CALLS_EACH):
                answered = self._call(client, next(self._numbers))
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

    def retry_unanswered(self, address: str) -> list[Answer]:
        """Send each failed request again under the same ID, and require an answer."""
        numbers = sorted(self.errors.keys() - self.answers.keys())
        with Client(address) as client:
            for number in numbers:
                answered = self._call(client, number)
                require(answered, f"the retry of request {number} gave {self.errors[number]}")
        return [self.answers[number] for number in numbers]

    def check_log(self, audit: str) -> int:
        """Require a record for each answer and no other but releases, and return their number."""
        with open_store(audit) as store:
            problem = next(iter(Verification(store)), None)
            require(problem is None, f"the log does not verify: {problem}")
            releases = ("model_start", "model_end")
            headers = [record.header for record in store.records() if record.kind not in releases]
        copies = Counter(header.request_id for header in headers)
        logged = {
            h.request_id: Answer(
                h.decision_id, h.model_digest, h.outcome.rule_id, h.outcome.prediction
            )
            for h in headers
        }
        for number, answer in self.answers.items():
            found, record = copies[str(number)], logged.get(str(number))
            require(found == 1, f"request {number} was answered, and has {found} records")
            require(record == answer, f"request {number} got {answer}; the log has {record}")
        strays = len(headers) - len(self.answers)
        require(not strays, f"{strays} records belong to no answer")
        return len(headers)

    def _call(self, client: Client, number: int) -> bool:
        try:
            told = client.decide(applicant(number), request_id=str(number))
        except ServiceError as error:
            self.errors[number] = error.status
            return False
        self.answers[number] = Answer(
            told.decision_id, told.model_digest, told.rule.id, told.prediction
        )
        return True
