"""Decides recorded requests again, and finds the decisions that come out differently.

The caller passes in the functions that decide, because they belong to the service, which this
package must not import.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from enum import StrEnum
from typing import Generic, TypeVar

from loe_serve.audit.records import Record
from loe_serve.errors import AuditError, DataError, LoeError
from loe_serve.v1.audit_pb2 import Outcome, RecordPayload
from loe_serve.v1.decision_pb2 import DecideResponse
from loe_serve.v1.model_pb2 import Action

_Difference = TypeVar("_Difference")


class NotStoredError(DataError):
    """A model needs an input that a record does not hold."""


def is_same_outcome(recorded: Outcome, replayed: Outcome) -> bool:
    """Whether deciding again gave the recorded outcome. A rule's record need not hold its PD."""
    if recorded.arm:  # the split chose the model, and is no part of what the model decided
        recorded = copy(recorded)
        recorded.arm = recorded.champion = recorded.challenger = ""
    if recorded.HasField("pd") or recorded.HasField("score"):
        return recorded == replayed
    without_pd = copy(replayed)
    without_pd.ClearField("pd")
    return recorded == without_pd


@dataclass(frozen=True)
class OutcomeDifference:
    """Deciding a record's inputs again gave another outcome."""

    decision_id: str
    recorded: Outcome
    replayed: Outcome


@dataclass(frozen=True)
class ReasonDifference:
    """Deciding a record's inputs again gave the same outcome, but other reasons."""

    decision_id: str
    recorded: RecordPayload
    replayed: RecordPayload


@dataclass(frozen=True)
class ReplayFailure:
    """A record's inputs could not be decided again."""

    decision_id: str
    error: str
    """The message of the error that deciding raised."""


ReplayDifference = OutcomeDifference | ReasonDifference | ReplayFailure
ComparisonDifference = OutcomeDifference | ReplayFailure


@dataclass(frozen=True)
class OutcomeGroup:
    """The action and label that changed decisions are counted by."""

    action: Action.ValueType
    """It is 0 if the model has no lending policy."""
    label: str | None
    """None for a regression. Counting each distinct value would take unbounded memory."""

    @classmethod
    def of(cls, outcome: Outcome) -> "OutcomeGroup":
        return cls(outcome.action, None if outcome.values else outcome.prediction)


class ScoringChange(StrEnum):
    """A way in which a decision can differ although its action and prediction are the same."""

    GAINS_SCORE = "gains_score"
    """A scorecard would make a decision that another kind of model made."""
    LOSES_SCORE = "loses_score"
    CARD = "card"
    SCORE = "score"
    PD = "pd"
    """The score is the same but its PD is not, because the scale differs."""
    GRADE = "grade"
    RULE_PD = "rule_pd"
    """Neither decision has a score, and their rules give different PDs."""

    @classmethod
    def between(cls, was: Outcome, now: Outcome) -> "list[ScoringChange]":
        """Each way in which two outcomes differ. There are none unless one has a PD."""
        if was.HasField("score") != now.HasField("score"):
            return [cls.GAINS_SCORE if now.HasField("score") else cls.LOSES_SCORE]
        if not was.HasField("score"):
            is_same_pd = (was.HasField("pd"), was.pd) == (now.HasField("pd"), now.pd)
            return [] if is_same_pd else [cls.RULE_PD]
        differs = {
            cls.CARD: was.rule_id != now.rule_id,
            cls.SCORE: was.score != now.score,
            cls.PD: was.score == now.score and was.pd != now.pd,
            cls.GRADE: was.grade != now.grade,
        }
        return [change for change, applies in differs.items() if applies]


class Rerun(ABC, Generic[_Difference]):
    """Decides records again as you iterate over it, and yields each difference as it is found.

    Refusals and erased decisions are skipped. The counts are complete once the iteration has
    finished.
    """

    def __init__(self, records: Iterable[Record], outcome_of: Callable[[Record], Outcome]) -> None:
        self.decisions = 0
        self.refusals = 0
        self.erased = 0
        self._records = records
        self._outcome_of = outcome_of

    def __iter__(self) -> Iterator[_Difference]:
        for record in self._records:
            if not record.is_decision:
                self.refusals += record.header.HasField("refusal")
            elif record.erased_by:
                self.erased += 1
            else:
                self.decisions += 1
                if difference := self._difference(record):
                    yield difference

    @abstractmethod
    def _difference(self, record: Record) -> _Difference | None:
        """Decide one record again, and return how the result differs, if it does."""


class Replay(Rerun[ReplayDifference]):
    """Decides each record again with the model that decided it, so any difference is a fault.

    If `payload_of` is given, the reasons and shadows in its payload are compared too.
    """

    def __init__(
        self,
        records: Iterable[Record],
        outcome_of: Callable[[Record], Outcome],
        payload_of: Callable[[Record], RecordPayload] | None = None,
    ) -> None:
        super().__init__(records, outcome_of)
        self._payload_of = payload_of

    def _difference(self, record: Record) -> ReplayDifference | None:
        header, stored = record.header, record.payload
        try:
            outcome = self._outcome_of(record)
            payload = self._payload_of(record) if self._payload_of else None
        except LoeError as error:
            return ReplayFailure(header.decision_id, str(error))
        if not is_same_outcome(header.outcome, outcome):
            return OutcomeDifference(header.decision_id, header.outcome, outcome)
        if payload is None or stored is None:
            return None
        if payload.reasons != stored.reasons or payload.reason_basis != stored.reason_basis:
            return ReasonDifference(header.decision_id, stored, payload)
        for was, now in zip(stored.shadows, payload.shadows, strict=True):
            if was != now:
                cause = f"the shadow {was.model!r} now gives another outcome"
                return ReplayFailure(header.decision_id, cause)
        return None


class ModelComparison(Rerun[ComparisonDifference]):
    """Decides each record with another model. Only a changed prediction or action is yielded."""

    def __init__(self, records: Iterable[Record], outcome_of: Callable[[Record], Outcome]) -> None:
        super().__init__(records, outcome_of)
        self.changes: Counter[tuple[OutcomeGroup, OutcomeGroup]] = Counter()
        """The number of decisions that would change, by their recorded and their new outcome."""
        self.undecided: Counter[str] = Counter()
        """The number of decisions that the other model cannot make, by cause."""
        self.rescored = 0
        """The number of decisions that would keep their action and prediction, but be scored
        differently."""
        self.scoring_changes: Counter[ScoringChange] = Counter()
        """Those decisions, by what would differ. One decision can count under several changes."""
        self.has_pds = False
        """Whether any of the compared decisions has a PD, or would have one."""

    @property
    def compared(self) -> int:
        """The number of decisions that the other model could make."""
        return self.decisions - self.undecided.total()

    @property
    def changed_actions(self) -> int:
        """The number of decisions that would get another action."""
        return sum(n for (was, now), n in self.changes.items() if was.action != now.action)

    def _difference(self, record: Record) -> ComparisonDifference | None:
        decision_id, was = record.header.decision_id, record.header.outcome
        try:
            now = self._outcome_of(record)
        except NotStoredError as error:
            self.undecided[str(error)] += 1
            return None
        except LoeError as error:
            self.undecided["the stored inputs are unusable"] += 1
            return ReplayFailure(decision_id, str(error))
        self.has_pds |= was.HasField("pd") or now.HasField("pd")
        if (was.prediction, was.values, was.action) == (now.prediction, now.values, now.action):
            scoring_changes = ScoringChange.between(was, now)
            self.rescored += bool(scoring_changes)
            self.scoring_changes.update(scoring_changes)
            return None
        self.changes[OutcomeGroup.of(was), OutcomeGroup.of(now)] += 1
        return OutcomeDifference(decision_id, was, now)


@dataclass(frozen=True)
class ExplainedRecord:
    """A record, with its full answer and trace as the archived model gives them again."""

    record: Record
    answer: DecideResponse | None = None
    """None if the record is not a decision, if it is erased, or if there is an `error`."""
    error: str | None = None
    """Why the answer to a decision that is not erased could not be given again."""


def explain(record: Record, response_of: Callable[[Record], DecideResponse]) -> ExplainedRecord:
    """Work out a record's answer again. The record is returned even if that fails."""
    if not record.is_decision or record.erased_by:
        return ExplainedRecord(record)
    try:
        return ExplainedRecord(record, response_of(record))
    except AuditError as error:
        return ExplainedRecord(record, error=str(error))
