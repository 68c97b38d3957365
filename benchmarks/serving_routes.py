"""How rows are sent to each method of loe-serve, and how its answers are checked."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from google.protobuf.json_format import Parse

from benchmarks.serving_callers import framed, unframed
from benchmarks.serving_load import Endpoint, Measurement, drive
from loe_serve import Model
from loe_serve.v1 import decision_pb2 as pb
from loe_serve.v1.model_pb2 import Action

CALLERS = 32
BATCH_ROWS = 1000
_BORROWED_SHARE = 0.25


class Applicants:
    """Deals rows that never repeat: real ones, with a quarter of the values from other rows."""

    def __init__(self, real: pd.DataFrame, seed: int = 0) -> None:
        self._columns = real.columns
        self._real = real.to_numpy(float)
        self._chance = np.random.default_rng(seed)
        self._dealt: set[int] = set()

    def deal(self, count: int) -> pd.DataFrame:
        """Give new rows, indexed by how many were dealt before each."""
        first, rows = len(self._dealt), list[np.ndarray]()
        while missing := count - len(rows):
            shape = missing, len(self._columns)
            own = self._chance.integers(len(self._real), size=(missing, 1))
            other = self._chance.integers(len(self._real), size=shape)
            source = np.where(self._chance.random(shape) < _BORROWED_SHARE, other, own)
            for row in np.take_along_axis(self._real, source, axis=0):
                if (key := hash(row.tobytes())) not in self._dealt:
                    self._dealt.add(key)
                    rows.append(row)
        return pd.DataFrame(np.array(rows), pd.RangeIndex(first, first + count), self._columns)


@dataclass(frozen=True)
class Route:
    """A method of a running server, with the way to call it."""

    endpoint: Endpoint
    encode: Callable[[pd.DataFrame], list[bytes]]
    """Gives the body of each call that the rows need."""
    check: Callable[[pd.DataFrame, list[bytes]], None]
    """Exits unless the bodies of the answers are right for the rows."""
    callers: int = CALLERS

    def measure(self, rows: pd.DataFrame) -> Measurement:
        """Send the rows once. Only the calls are timed, and not the encoding or the checks."""
        bodies = self.encode(rows)
        result, answers = drive(self.endpoint, bodies, self.callers, len(rows) // len(bodies))
        self.check(rows, answers)
        return result


def batches(rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
    return (rows.iloc[start : start + BATCH_ROWS] for start in range(0, len(rows), BATCH_ROWS))


def messages(answers: list[bytes]) -> list[bytes]:
    """All the messages of some gRPC answers, in order."""
    return unframed(b"".join(answers))


def unary_bodies(rows: pd.DataFrame) -> list[bytes]:
    return [framed(pb.DecideRequest(**own).SerializeToString()) for own in _requests(rows)]


def unary(endpoint: Endpoint, model: Model) -> Route:
    def check(rows: pd.DataFrame, answers: list[bytes]) -> None:
        _check_traced(model, rows, [*map(pb.DecideResponse.FromString, messages(answers))])

    return Route(endpoint, unary_bodies, check)


def http(endpoint: Endpoint, model: Model) -> Route:
    def check(rows: pd.DataFrame, answers: list[bytes]) -> None:
        _check_traced(model, rows, [Parse(answer, pb.DecideResponse()) for answer in answers])

    return Route(endpoint, lambda rows: [json.dumps(r).encode() for r in _requests(rows)], check)


def stream(endpoint: Endpoint, model: Model) -> Route:
    def encode(rows: pd.DataFrame) -> list[bytes]:
        sent = (pb.DecideStreamRequest(request=own) for own in _requests(rows))
        return [b"".join(framed(message.SerializeToString()) for message in sent)]

    def check(rows: pd.DataFrame, answers: list[bytes]) -> None:
        received = map(pb.DecideStreamResponse.FromString, messages(answers))
        _check_traced(model, rows, [message.result.decision for message in received])

    return Route(endpoint, encode, check, callers=1)


def row_batch(endpoint: Endpoint, model: Model) -> Route:
    def encode(rows: pd.DataFrame) -> bytes:
        request = pb.DecideBatchRequest(omit_traces=True, rows=_requests(rows))
        return framed(request.SerializeToString())

    def check(rows: pd.DataFrame, answers: list[bytes]) -> None:
        received = map(pb.DecideBatchResponse.FromString, messages(answers))
        decided = [row.decision for answer in received for row in answer.results]
        _check(model, rows, decided, [bool(own.reasons) for own in decided])

    return Route(endpoint, lambda rows: [*map(encode, batches(rows))], check, callers=1)


def columns(endpoint: Endpoint, model: Model, *, in_full: bool) -> Route:
    """`in_full` sends a subject for each row, and asks for reasons."""

    def encode(rows: pd.DataFrame) -> bytes:
        request = pb.DecideColumnsRequest(omit_reasons=not in_full)
        for name in rows.columns:
            request.columns.add(name=name).numbers.values.extend(rows[name].tolist())
        if in_full:
            request.subject_refs.extend(map(_subject, rows.index))
        return framed(request.SerializeToString())

    check = partial(_check_columns, model, in_full)
    return Route(endpoint, lambda rows: [*map(encode, batches(rows))], check, callers=1)


def _check_columns(model: Model, in_full: bool, rows: pd.DataFrame, answers: list[bytes]) -> None:
    received = [*map(pb.DecideColumnsResponse.FromString, messages(answers))]
    decided = [own.answers[code] for own in received for code in own.answer_indexes]
    reasons = [
        bool(own.reason_lists[c].reasons) for own in received for c in own.reason_list_indexes
    ]
    _check(model, rows, decided, reasons if in_full else None)
    if len({name for own in received for name in own.decision_ids}) != len(rows):
        raise SystemExit("loe-serve did not give each row its own decision ID")


def _check_traced(model: Model, rows: pd.DataFrame, decided: list[pb.DecideResponse]) -> None:
    _check(model, rows, decided, [bool(own.reasons) for own in decided])
    traces = [own.trace for own in decided if not own.rule.otherwise]  # that rule has no clauses
    if not all(own.clauses or own.scorecard.characteristics for own in traces):
        raise SystemExit("loe-serve gave no trace")


def _check(
    model: Model,
    rows: pd.DataFrame,
    decided: Sequence[pb.DecideResponse],
    has_reasons: list[bool] | None,
) -> None:
    """Exit unless each row has the model's prediction, action and score, and any reasons due."""
    actions = model.predict_action(rows) if model.policy else ["UNSPECIFIED"] * len(rows)
    scores = model.predict_score(rows).tolist() if model.scorecard else [0] * len(rows)
    expected = [*zip(model.predict(rows), (f"ACTION_{a}" for a in actions), scores, strict=True)]
    if [(own.prediction, Action.Name(own.action), own.score) for own in decided] != expected:
        raise SystemExit("loe-serve gave a wrong answer, or none")
    if has_reasons not in (None, [action in ("REFER", "DECLINE") for action in actions]):
        raise SystemExit("loe-serve gave reasons to the wrong rows")


def _requests(rows: pd.DataFrame) -> list[dict]:
    return [
        {"subject_ref": _subject(number), "features": features}
        for number, features in zip(rows.index, rows.to_dict("records"), strict=True)
    ]


def _subject(number: int) -> str:
    # Multiplying by an odd number scatters the subjects over the index, as real ones would be.
    return f"applicant-{number * 2_654_435_761 % 2**32:010}"
