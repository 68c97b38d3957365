"""Decides a batch of columns with one model's table evaluator."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from loe_serve.errors import DataError, LoeError
from loe_serve.lending.reasons.rankings import Steps
from loe_serve.lending.reasons.table import ReasonTable
from loe_serve.model.columns import Column, Columns, distinct_rows
from loe_serve.model.decisions import Decision
from loe_serve.model.model import Model
from loe_serve.model.policy import Action
from loe_serve.model.results import ResultColumns
from loe_serve.model.values import Indices
from loe_serve.service.runtime.answers import ServedModel, ignored_warning, invalid_warning
from loe_serve.service.runtime.column_inputs import ColumnBatch, FaultyRowError
from loe_serve.service.runtime.kinds.builder import Summary
from loe_serve.v1.decision_pb2 import FeatureWarning

_ANSWERS_PER_STEP = 32


class SharedWarning(NamedTuple):
    warning: FeatureWarning
    rows: Indices


class DecidedTable(NamedTuple):
    """One model's decisions for a table, with each distinct answer given once."""

    columns: Columns
    results: ResultColumns
    decisions: list[Decision]
    """The distinct decisions, without any applicant's values."""
    codes: Indices
    """Each row's position in `decisions`."""


class ColumnAnswers(NamedTuple):
    """All that one model says of a batch."""

    decided: DecidedTable
    summaries: list[Summary]
    """One for each distinct decision."""
    warnings: list[SharedWarning]
    """In the order in which `Decide` lists a row's warnings."""
    reasons: ReasonTable | None


def answer_table(
    served: ServedModel, batch: ColumnBatch, rows: Indices, max_text: int, *, with_reasons: bool
) -> Steps[ColumnAnswers]:
    """Decide a batch, and find its warnings and reasons.

    A ServiceError names the first row that the model refuses, by its entry in `rows`.
    """
    table, faults = yield from batch.read(served.model, max_text)
    if faults:
        raise FaultyRowError(rows[min(faults)], faults[min(faults)])
    columns = feature_columns(served.model, table, batch.rows)
    try:
        decided = decide_table(served.model, columns)
    except DataError:
        row, fault = next(_undecidable(served.model, columns, 0, batch.rows))
        raise FaultyRowError(rows[row], fault) from None
    summaries: list[Summary] = []
    for start in range(0, len(decided.decisions), _ANSWERS_PER_STEP):
        summaries += map(served.summary, decided.decisions[start : start + _ANSWERS_PER_STEP])
        yield
    warnings = []
    for warning in _warnings(served.model, batch, table, decided.columns):
        warnings.append(warning)
        yield
    reasons = None
    if with_reasons and (advisor := served.advisor):
        reasons = yield from advisor.table_reasons(decided.columns, decided.results)
    return ColumnAnswers(decided, summaries, warnings, reasons)


def decide_table(model: Model, columns: Columns) -> DecidedTable:
    """Decide a table of features, and group the rows that get the same answer."""
    results = ResultColumns(model, columns)
    decisions = results.decisions
    answer = decisions.answer
    if decisions.scores is None:  # each row of a league has its own answer, but many may be equal
        answer = distinct_rows(decisions.answer_outputs)[1][answer]
    keys = (
        answer * (decisions.source.max(initial=0) + 1) + decisions.source
    ) * 2 + decisions.partial
    if results.actions is not None:
        keys = keys * 3 + (results.actions == "REFER") + 2 * (results.actions == "DECLINE")
    _, first, codes = np.unique(keys, return_index=True, return_inverse=True)
    return DecidedTable(columns, results, [*_decisions(model, results, first)], codes)


def refused_rows(model: Model, batch: ColumnBatch, max_text: int) -> Steps[dict[int, LoeError]]:
    """The rows of a batch that a model cannot decide, each with its error."""
    table, faults = yield from batch.read(model, max_text)
    try:
        columns = feature_columns(model, table, batch.rows)
    except DataError as error:
        return dict.fromkeys(range(batch.rows), error.with_traceback(None)) | faults
    for row, fault in _undecidable(model, columns, 0, batch.rows):
        faults.setdefault(row, fault)
        yield
    return faults


def feature_columns(model: Model, table: dict[str, Column], rows: int) -> Columns:
    """The features of a table of inputs. A DataError names any required input that is absent."""
    # A model that needs no input still has to learn the number of rows.
    return model.inputs.feature_columns(table or {"": np.empty(rows)})


def _decisions(model: Model, results: ResultColumns, rows: Indices) -> Iterator[Decision]:
    """What was decided for some rows, without their values."""
    table, nothing = results.decisions, [None] * len(rows)
    answers = table.answer[rows]
    risks = table.answer_risks[answers]
    for output, source, partial, risk, action, score, label in zip(
        table.answer_outputs[answers].tolist(),
        table.source[rows].tolist(),
        table.partial[rows].tolist(),
        np.where(np.isnan(risks), np.array(None), risks).tolist(),
        nothing if results.actions is None else results.actions[rows].tolist(),
        nothing if table.scores is None else table.scores[rows].tolist(),
        nothing if table.answer_classes is None else table.answer_classes[answers].tolist(),
        strict=True,
    ):
        decision = Decision(model.target, {}, tuple(output), source, [], None, partial, 0, risk)
        decision.action, decision.score, decision.label = action and Action[action], score, label
        if model.policy and score is not None:
            decision.grade = model.policy.grade_at(score)
        yield decision


def _undecidable(
    model: Model, columns: Columns, start: int, stop: int
) -> Iterator[tuple[int, DataError]]:
    """Find by halving the rows that raise an error, as when a league's arithmetic overflows."""
    try:
        model.decide_table(columns.take(slice(start, stop)))
    except DataError as error:
        if stop - start == 1:
            yield start, error.with_traceback(None)
        else:
            middle = (start + stop) // 2
            yield from _undecidable(model, columns, start, middle)
            yield from _undecidable(model, columns, middle, stop)


def _warnings(
    model: Model, batch: ColumnBatch, table: dict[str, Column], columns: Columns
) -> Iterator[SharedWarning]:
    for feature in model.used:
        name = feature.name
        if not (flags := columns.unseen(name)).any():
            continue
        rows, by_value = np.flatnonzero(flags), dict[float | str | None, list[int]]()
        values = (columns if feature.is_number else table)[name][rows].tolist()
        for row, value, is_missing in zip(
            rows.tolist(), values, columns.missing(name)[rows], strict=True
        ):
            by_value.setdefault(None if is_missing else value, []).append(row)
        for value, own in by_value.items():
            warning = FeatureWarning(feature=name, text=feature.unseen_warning(value))
            yield SharedWarning(warning, np.array(own))
    for name, valid in model.policy_engine.validity.items() if model.policy else ():
        if not (flags := valid.mask(columns)).all():
            yield SharedWarning(invalid_warning(name), np.flatnonzero(~flags))
    for feature in model.features:
        if feature.expression and feature.name in batch.columns and batch.rows:
            yield SharedWarning(ignored_warning(feature.name), np.arange(batch.rows))
