"""Decides recorded requests again, and finds the outcomes that differ."""

from collections.abc import Callable, Iterable, Iterator

from loe_serve.audit.records import Record
from loe_serve.audit.verification import Problem
from loe_serve.errors import LoeError
from loe_serve.model.values import number_text
from loe_serve.v1.audit_pb2 import Outcome
from loe_serve.v1.decision_pb2 import MATCH_PARTIAL
from loe_serve.v1.model_pb2 import Action


class Replay:
    """Iterate over it for the decisions that do not repeat. The counts are then complete."""

    def __init__(self, records: Iterable[Record], redecide: Callable[[Record], Outcome]) -> None:
        self.decisions = 0
        self.refusals = 0
        self._records = records
        self._redecide = redecide

    def __iter__(self) -> Iterator[Problem]:
        for record in self._records:
            if not record.is_decision:
                self.refusals += 1
                continue
            self.decisions += 1
            header = record.header
            try:
                outcome = self._redecide(record)
            except LoeError as error:
                yield Problem(header.decision_id, f"cannot be replayed: {error}")
                continue
            if outcome != header.outcome:
                was, now = outcome_text(header.outcome), outcome_text(outcome)
                yield Problem(header.decision_id, f"recorded {was}; replayed {now}")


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
