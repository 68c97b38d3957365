"""Records what follows a decision: the lender's final decision, and the loan's outcome."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from threading import Lock

from loe_serve.audit.records import Entry, Event, Record, event_index
from loe_serve.audit.store import Store
from loe_serve.audit.writer import Writer
from loe_serve.errors import DataError
from loe_serve.model.statuses import status_key
from loe_serve.model.target import Target
from loe_serve.v1.audit_pb2 import (
    Attribution,
    FinalDecision,
    LoanOutcome,
    RecordHeader,
    RecordPayload,
)
from loe_serve.v1.model_pb2 import ACTION_APPROVE, ACTION_DECLINE, Action

MAX_NAME_CHARACTERS = 256
MAX_REASON_CHARACTERS = 4096

_MOST_LABELS_LISTED = 12


class UnknownDecisionError(DataError):
    """The log has no decision under the given ID."""


class FollowUpConflictError(DataError):
    """The decision was erased, or its latest follow-up is not the one that was expected."""


@dataclass(frozen=True)
class FollowUp:
    """A checked final decision or outcome that is not yet recorded. `FollowUps` makes them."""

    decision_id: str
    action: Action.ValueType | None = None
    """The final action, or None if this is an outcome."""
    underwriter: str = ""
    reason: str = ""
    outcome: str = ""

    @property
    def kind(self) -> str:
        return "loan_outcome" if self.action is None else "final_decision"

    def is_stated_by(self, record: Record) -> bool:
        """Whether an earlier record of the same kind says just what this does."""
        said = record.payload or RecordPayload()
        action = record.header.final_decision.action or None
        earlier = (action, said.underwriter, said.underwriter_reason, said.loan_status)
        return earlier == (self.action, self.underwriter, self.reason, self.outcome)


@dataclass(frozen=True)
class FollowUpReceipt:
    """The record that holds a follow-up."""

    record_id: str
    decision_id: str
    repeated: bool = False
    """The log already said this, so no record was added."""
    superseded_id: str = ""
    """The record that held until now, if there was one."""


def find_decision(
    store: Store, decision_id: str = "", request_id: str = "", caller: str | None = None
) -> Record:
    """Find a decision by its own ID, or by the request ID that `caller` sent.

    If `caller` is None, any one caller may have sent it.
    """
    if bool(decision_id) == bool(request_id):
        raise DataError("give either a decision ID or a request ID")
    if max(len(decision_id), len(request_id), len(caller or "")) > MAX_NAME_CHARACTERS:
        raise DataError(f"an ID or a caller's name has at most {MAX_NAME_CHARACTERS} characters")
    if decision_id:
        (found,) = decisions_by_id(store, [decision_id])
        absent = f"the log has no decision {decision_id!r}"
    else:
        (found,) = decisions_by_request(store, [request_id], caller)
        whose = f" from the caller {caller!r}" if caller else ""
        absent = f"the log has no decision on the request {request_id!r}{whose}"
    if found is None:
        raise UnknownDecisionError(absent)
    return found


def decisions_by_id(store: Store, decision_ids: Sequence[str]) -> list[Record | None]:
    """The decision that each of up to a page of IDs names, or None."""
    # The lender's database may have stored an ID as a UUID, with capitals and hyphens.
    plain = [given.lower().replace("-", "") for given in decision_ids]
    records = store.find_all([one for one in plain if one.isascii() and one.isalnum()])
    decisions = {key: record for key, record in records.items() if record.is_decision}
    return [decisions.get(one) for one in plain]


def decisions_by_request(
    store: Store, request_ids: Sequence[str], caller: str | None
) -> list[Record | None]:
    """The decision on each of up to a page of requests, or None. `caller` None means anyone."""
    found: dict[str, Record] = {}
    for record in store.decided_by_anyone(request_ids):
        header = record.header
        if caller not in (None, header.caller):
            continue
        if header.block_id:
            raise DataError(
                f"the request {header.request_id!r} was a batch; name a row by its decision ID"
            )
        if (first := found.setdefault(header.request_id, record)) is not record:
            raise DataError(
                f"both {first.header.caller!r} and {header.caller!r} sent the request "
                f"{header.request_id!r}; name one with --caller"
            )
    return [found.get(request_id) for request_id in request_ids]


class FollowUps:
    """Checks and records final decisions and outcomes. Threads can share an instance."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._targets: dict[str, Target] = {}
        self._lock = Lock()
        self._not_before_us = 0
        self._writer = Writer(store, self._clock_ns)

    def final_decision(
        self, decision_id: str, action: Action.ValueType, underwriter: str, reason: str
    ) -> FollowUp:
        """Check an underwriter's decision, or raise a DataError."""
        if action not in (ACTION_APPROVE, ACTION_DECLINE):
            raise DataError("a final decision's action is ACTION_APPROVE or ACTION_DECLINE")
        underwriter = _required_text("underwriter", underwriter, MAX_NAME_CHARACTERS)
        reason = _required_text("reason", reason, MAX_REASON_CHARACTERS)
        return FollowUp(decision_id, action, underwriter, reason)

    def outcome(self, decision_id: str, model_digest: str, outcome: str) -> FollowUp:
        """Check an outcome against the model that decided, and spell it as that model does."""
        target = self.target_of(model_digest)
        text = _required_text("outcome", outcome, MAX_REASON_CHARACTERS)
        spelt = _known_label(target, text) if target.classes else _finite_number(text)
        return FollowUp(decision_id, outcome=spelt)

    def target_of(self, model_digest: str) -> Target:
        """What an archived model predicts."""
        if model_digest not in self._targets:
            self._targets[model_digest] = self._store.model(model_digest).target
        return self._targets[model_digest]

    def record(
        self,
        follow_up: FollowUp,
        *,
        caller: str = "",
        operator: Attribution | None = None,
        supersedes: str | None = None,
    ) -> FollowUpReceipt:
        """Record one follow-up durably, unless the latest of its kind already says the same.

        A FollowUpConflictError is raised if the decision was erased, or if `supersedes` is given
        and is not the ID of that latest record ("" for none).
        """
        (receipt,) = self._commit([follow_up], caller, operator, supersedes)
        if receipt is None:
            raise FollowUpConflictError(
                f"the data of decision {follow_up.decision_id} was erased; nothing was stored"
            )
        return receipt

    def record_all(
        self, follow_ups: Sequence[FollowUp], operator: Attribution
    ) -> list[FollowUpReceipt | None]:
        """Commit up to a page of follow-ups of different decisions. An erased one gives None."""
        return self._commit(follow_ups, "", operator, None)

    def latest(self, follow_ups: Sequence[FollowUp]) -> list[Record | None]:
        """For each of up to a page of follow-ups, the record of its kind that now holds, if any."""
        events = self._store.events_about(*(one.decision_id for one in follow_ups))
        newest = {event_index(record.header): record for record in events}
        return [newest.get((one.kind, one.decision_id)) for one in follow_ups]

    def _commit(
        self,
        follow_ups: Sequence[FollowUp],
        caller: str,
        operator: Attribution | None,
        supersedes: str | None,
    ) -> list[FollowUpReceipt | None]:
        with self._lock:
            try:
                # Exclusive, so that no erasure or other replica comes between a check and a write.
                with self._store.transaction(exclusive=True):
                    return self._stage(follow_ups, caller, operator, supersedes)
            except FollowUpConflictError:
                raise  # nothing was written, so the chain can continue
            except BaseException:
                # A failed commit may yet have reached the disk, so this chain's end is unknown.
                self._writer = Writer(self._store, self._clock_ns)
                raise

    def _stage(
        self,
        follow_ups: Sequence[FollowUp],
        caller: str,
        operator: Attribution | None,
        supersedes: str | None,
    ) -> list[FollowUpReceipt | None]:
        receipts: list[FollowUpReceipt | None] = [None] * len(follow_ups)
        new: list[tuple[int, str, Entry]] = []
        self._not_before_us = 0
        decisions = self._store.find_all([one.decision_id for one in follow_ups])
        pairs = zip(follow_ups, self.latest(follow_ups), strict=True)
        for position, (follow_up, latest) in enumerate(pairs):
            decision = decisions[follow_up.decision_id]
            if decision.payload is None:
                continue
            latest_id = latest.header.decision_id if latest else ""
            if latest and follow_up.is_stated_by(latest):
                receipts[position] = FollowUpReceipt(latest_id, follow_up.decision_id, True)
                continue
            if supersedes not in (None, latest_id):
                held = (
                    f"record {latest_id} now holds" if latest else "there is nothing to supersede"
                )
                raise FollowUpConflictError(f"{held}; nothing was stored")
            self._not_before_us = max(self._not_before_us, (latest or decision).header.time_us + 1)
            entry = _entry(follow_up, decision.header, decision.payload, caller, operator)
            new.append((position, latest_id, entry))
        written = self._writer.stage([entry for *_, entry in new]) if new else []
        for (position, latest_id, _), record_id in zip(new, written, strict=True):
            assert isinstance(record_id, str)
            decision_id = follow_ups[position].decision_id
            receipts[position] = FollowUpReceipt(record_id, decision_id, False, latest_id)
        return receipts

    def _clock_ns(self) -> int:
        """The time, or just after the record being followed if another machine's clock is ahead.

        Readers take the record with the highest ID as the latest.
        """
        return max(time.time_ns(), self._not_before_us * 1000)


def _entry(
    follow_up: FollowUp,
    decided: RecordHeader,
    personal: RecordPayload,
    caller: str,
    operator: Attribution | None,
) -> Entry:
    header = RecordHeader(model=decided.model, model_digest=decided.model_digest, operator=operator)
    if follow_up.action is None:
        header.loan_outcome.CopyFrom(LoanOutcome(decision_id=decided.decision_id))
    else:
        final = FinalDecision(decision_id=decided.decision_id, action=follow_up.action)
        header.final_decision.CopyFrom(final)
    payload = RecordPayload(
        subject_ref=personal.subject_ref,
        underwriter=follow_up.underwriter,
        underwriter_reason=follow_up.reason,
        loan_status=follow_up.outcome,
    )
    stored = payload.SerializeToString()
    return Entry(Event.of(header), "", personal.subject_ref, stored, caller=caller)


def _required_text(name: str, text: str, limit: int) -> str:
    if not (text := text.strip()):
        raise DataError(f"the {name} is empty")
    if len(text) > limit:
        raise DataError(f"the {name} has {len(text):,} characters; the limit is {limit:,}")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise DataError(f"the {name} must be text in UTF-8") from None
    return text


def _known_label(target: Target, text: str) -> str:
    labels = target.known_labels
    if text in labels:
        return text
    alike = [label for label in labels if status_key(label) == status_key(text)]
    if len(alike) == 1:
        return alike[0]
    listed = ", ".join(map(repr, labels[:_MOST_LABELS_LISTED]))
    more = ", ..." if labels[_MOST_LABELS_LISTED:] else ""
    raise DataError(f"the outcome is {text[:80]!r}, but the model knows only {listed}{more}")


def _finite_number(text: str) -> str:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise DataError(f"the outcome is {text[:80]!r}, but a regression's is a finite number")
    return repr(number)
