"""Decides a batch of columns, and prepares its answer together with its block for the audit log."""

from collections import Counter
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from loe_serve.audit import blocks
from loe_serve.audit.arms import Arm
from loe_serve.audit.records import Entry
from loe_serve.lending.reasons.rankings import Steps
from loe_serve.model.values import Flags, Floats, Indices
from loe_serve.service.runtime.answers import ServedModel
from loe_serve.service.runtime.challengers import Split
from loe_serve.service.runtime.column_answers import ColumnAnswers, answer_table, refused_rows
from loe_serve.service.runtime.column_fragments import (
    input_fragments,
    merged,
    reason_fragments,
    warning_fragments,
)
from loe_serve.service.runtime.column_inputs import Coded, ColumnBatch
from loe_serve.service.runtime.column_response import columns_response
from loe_serve.service.runtime.column_shadows import shadow_fragments
from loe_serve.service.runtime.metrics import ArmLabels, DecisionLabels, ShadowLabels
from loe_serve.service.runtime.pending import Call
from loe_serve.v1.decision_pb2 import DecideColumnsResponse

_ARMS = list(Arm)


class Part(NamedTuple):
    """The rows of a batch that one model answered."""

    served: ServedModel
    rows: Indices
    answers: ColumnAnswers


class PendingBlock(NamedTuple):
    """A batch's answer, which may be sent only once its audit entry is durable."""

    response: DecideColumnsResponse
    """It lacks only the decision IDs."""
    entry: Entry
    parts: list[Part]
    decisions: list[tuple[DecisionLabels, int]]
    """What the decisions are counted under once they are recorded, with the number of rows."""
    trials: Counter[ShadowLabels | ArmLabels]


def known_names(call: Call) -> set[str]:
    """The names of the features of every model that may decide a call."""
    models = call.trial.models if call.trial else [call.served] if call.served else []
    return {name for served in models for name in served.model.by_name}


def decide_block(
    call: Call, batch: ColumnBatch, request_id: str, max_text: int, *, with_reasons: bool
) -> Steps[PendingBlock]:
    """Decide a batch of one or more rows. A row that its model refuses raises an error."""
    champion, trial = call.served, call.trial
    assert champion
    split = trial.split if trial else None
    trials = Counter[ShadowLabels | ArmLabels]()
    assigned = [(champion, np.arange(batch.rows))]
    if split:
        arms = yield from _arms(split, batch, max_text)
        trials.update({split.labels[_ARMS[at]]: n for at, n in Counter(arms.tolist()).items()})
        is_rival = arms == _ARMS.index(Arm.CHALLENGER)
        assigned = [
            (champion, np.flatnonzero(~is_rival)),
            (split.challenger, np.flatnonzero(is_rival)),
        ]

    parts, events, fragments, decisions = [], [], [], list[tuple[DecisionLabels, int]]()
    for served, rows in assigned:
        if not len(rows):
            continue
        own = batch.take(rows)
        answers = yield from answer_table(served, own, rows, max_text, with_reasons=with_reasons)
        parts.append(Part(served, rows, answers))
        codes = answers.decided.codes
        labels = [summary.labels for summary in answers.summaries]
        decisions += zip(labels, np.bincount(codes).tolist(), strict=True)
        headers = [summary.event.header_part for summary in answers.summaries]
        if split:
            headers = [header + split.header_parts[arm] for header in headers for arm in _ARMS]
            codes = codes * len(_ARMS) + arms[rows]
        events.append((rows, blocks.Coded(headers, codes)))
        columns = yield from _fragments(served, own, answers)
        for shadow in trial.shadows_of[served.name] if trial else ():
            columns.append((yield from shadow_fragments(shadow, own, max_text, trials)))
        fragments.append([(rows, column) for column in columns])
    response = columns_response(parts, batch.rows)
    yield

    names, numbers, absent = _numbers(batch, parts)
    entry = blocks.block_entry(
        merged(events, batch.rows),
        names,
        numbers,
        [merged([*filter(None, pieces)], batch.rows) for pieces in zip_longest(*fragments)],
        batch.subjects,
        absent=absent,
        request_id=request_id,
        caller=call.caller,
    )
    return PendingBlock(response, entry, parts, decisions, trials)


def _arms(split: Split, batch: ColumnBatch, max_text: int) -> Steps[Indices]:
    """Each row's position in `Arm`. A row that the challenger refuses is a fallback."""
    arms = np.array([_ARMS.index(split.arm_of(own)) for own in batch.subjects or [""] * batch.rows])
    yield
    if len(rows := np.flatnonzero(arms == _ARMS.index(Arm.CHALLENGER))):
        refused = yield from refused_rows(split.challenger.model, batch.take(rows), max_text)
        arms[rows[list(refused)]] = _ARMS.index(Arm.FALLBACK)
    return arms


def _fragments(
    served: ServedModel, batch: ColumnBatch, answers: ColumnAnswers
) -> Steps[list[blocks.Coded]]:
    """The columns of the payloads' text inputs, warnings and reasons."""
    columns = []
    for name in served.model.inputs.by_name:
        if isinstance(column := batch.columns.get(name), Coded):
            columns.append(input_fragments(name, column))
            yield
    columns += warning_fragments(answers.warnings, batch.rows)
    if answers.reasons:
        columns += reason_fragments(answers.reasons)
    return columns


def _numbers(batch: ColumnBatch, parts: list[Part]) -> tuple[list[str], Floats, Flags | None]:
    """The inputs that were sent as numbers, and where the model of a row does not know one."""
    known = [part.served.model.inputs.by_name for part in parts]
    columns = {
        name: column
        for name, column in batch.columns.items()
        if not isinstance(column, Coded) and any(name in own for own in known)
    }
    numbers = np.array(list(columns.values())).reshape(len(columns), batch.rows).T
    absent = None
    if len(parts) > 1:
        absent = np.empty(numbers.shape, bool)
        for part, own in zip(parts, known, strict=True):
            absent[part.rows] = [name not in own for name in columns]
    return list(columns), numbers, absent
