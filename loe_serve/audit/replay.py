"""Decides recorded requests again, and finds the outcomes that differ."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from loe_serve.audit.records import Record
from loe_serve.audit.verification import Problem
from loe_serve.errors import DataError, LoeError
from loe_serve.model.values import number_text
from loe_serve.v1.audit_pb2 import Outcome, RecordPayload
from loe_serve.v1.decision_pb2 import MATCH_PARTIAL, ReasonBasis
from loe_serve.v1.model_pb2 import Action


class NotStoredError(DataError):
    """A model needs a feature that a record does not hold."""


class _Pass(ABC):
    """Iterate over it for the decisions that differ. The counts are then complete."""

    def __init__(self, records: Iterable[Record], redecide: Callable[[Record], Outcome]) -> None:
        self.decisions = 0
        self.refusals = 0
        self.erased = 0
        self._records = records
        self._redecide = redecide

    def __iter__(self) -> Iterator[Problem]:
        for record in self._records:
            if not record.is_decision:
                self.refusals += record.header.HasField("refusal")
            elif record.erased_by:
                self.erased += 1
            else:
                self.decisions += 1
                if text := self._difference(record):
                    yield Problem(record.header.decision_id, text)

    @abstractmethod
    def _difference(self, record: Record) -> str | None: ...


class Replay(_Pass):
    """By the model that decided: any difference is a fault."""

    def __init__(
        self,
        records: Iterable[Record],
        redecide: Callable[[Record], Outcome],
        repayload: Callable[[Record], RecordPayload] | None = None,
    ) -> None:
        """With `repayload`, the reasons are compared too."""
        super().__init__(records, redecide)
        self._repayload = repayload

    def _difference(self, record: Record) -> str | None:
        try:
            outcome = self._redecide(record)
            payload = self._repayload(record) if self._repayload else None
        except LoeError as error:
            return f"cannot be replayed: {error}"
        if outcome != record.header.outcome:
            was, now = outcome_text(record.header.outcome), outcome_text(outcome)
            return f"recorded {was}; replayed {now}"
        stored = record.payload
        if payload is None or stored is None:
            return None
        if payload.reasons != stored.reasons or payload.reason_basis != stored.reason_basis:
            return f"recorded reasons {_reasons_text(stored)}; replayed {_reasons_text(payload)}"
        return None


class Comparison(_Pass):
    """By another model: only a change of prediction or action counts."""

    def __init__(self, records: Iterable[Record], redecide: Callable[[Record], Outcome]) -> None:
        super().__init__(records, redecide)
        self.changes: Counter[str] = Counter()
        """How many decisions would make each move, such as `good -> bad`."""
        self.undecided: Counter[str] = Counter()
        """How many decisions the other model cannot make, by cause."""

    def _difference(self, record: Record) -> str | None:
        was = record.header.outcome
        try:
            now = self._redecide(record)
        except NotStoredError as error:
            self.undecided[str(error)] += 1
            return None
        except LoeError as error:
            self.undecided["the stored inputs are unusable"] += 1
            return f"cannot be compared: {error}"
        if (was.prediction, was.values, was.action) == (now.prediction, now.values, now.action):
            return None
        self.changes[f"{_class_text(was)} -> {_class_text(now)}"] += 1
        return f"recorded {outcome_text(was)}; would be {outcome_text(now)}"


def _class_text(outcome: Outcome) -> str:
    """One of a few texts, even for a regression, so that counting them takes little memory."""
    text = "a value" if outcome.values else outcome.prediction
    return f"{action_text(outcome.action)} ({text})" if outcome.action else text


def _reasons_text(payload: RecordPayload) -> str:
    reasons = ", ".join(f"{reason.text} [{reason.code}]" for reason in payload.reasons)
    if not payload.reason_basis:
        return reasons or "none"
    return f"{reasons or 'none'} ({ReasonBasis.Name(payload.reason_basis)})"


def prediction_text(outcome: Outcome) -> str:
    return outcome.prediction or ", ".join(map(number_text, outcome.values))


def source_text(outcome: Outcome) -> str:
    if not outcome.rule_id:
        return f"expert {outcome.expert}"
    return f"rule {outcome.rule_id}" + (" (partial)" if outcome.match == MATCH_PARTIAL else "")


def outcome_text(outcome: Outcome) -> str:
    text = f"{prediction_text(outcome)} by {source_text(outcome)}"
    return f"{action_text(outcome.action)}: {text}" if outcome.action else text


def action_text(action: Action.ValueType) -> str:
    return Action.Name(action).removeprefix("ACTION_")
