"""Scores a user's file and writes the results as CSV, in constant memory."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from loe_serve.errors import DataError
from loe_serve.lending.reasons.rankings import NO_ENTRY, finish
from loe_serve.lending.reasons.table import ReasonTable, TableAdvisor
from loe_serve.model.columns import Column, distinct_rows
from loe_serve.model.model import Model
from loe_serve.model.results import ResultColumns
from loe_serve.model.values import is_missing
from loe_serve.operations.reading import input_chunks
from loe_serve.operations.recording import AuditSettings, recording
from loe_serve.service.runtime.limits import MAX_BATCH_ROWS
from loe_serve.tables.options import ReadOptions
from loe_serve.tables.table import TableFile
from loe_serve.tables.writing import CsvWriter

# In a shorter file, a column may well be empty by chance.
_FEWEST_ROWS_TO_CALL_EMPTY = 10


@dataclass(frozen=True)
class ScoreSettings:
    """What to write besides the model's result columns."""

    carry: tuple[str, ...] = ()
    """Columns of the file to copy in front of the results, such as an ID."""
    reasons: bool = False
    """Whether to add each row's reasons as a column. The model must have a lending policy."""
    audit: AuditSettings | None = None
    """If given, every decision is recorded, and its ID is added as a last column."""


@dataclass(frozen=True)
class ScoreSummary:
    """What scoring found in the file as a whole."""

    rows: int
    unseen_rows: Mapping[str, int]
    """For each feature with values that training never saw, the number of such rows."""
    empty_inputs: tuple[str, ...]
    """The required inputs that are missing in every row. A very short file reports none."""


def score_file(
    model: Model, data: Path, reading: ReadOptions, settings: ScoreSettings, out: TextIO
) -> ScoreSummary:
    """Write a header and then one line of CSV to `out` for each row of `data`.

    The file is read and written a chunk at a time. So when a faulty row raises a DataError, `out`
    may already hold the results of earlier rows, and an audit log their records.
    """
    advisor = TableAdvisor(model) if settings.reasons else None
    audit, inputs = settings.audit, model.inputs
    subject = audit.subject if audit else None
    if subject and subject.casefold() in map(str.casefold, inputs.by_name):
        raise DataError(f"--subject {subject} is an input of the model; name a column of IDs")
    if subject:
        TableFile(data, reading).require(subject, "--subject")
    # A record also holds the inputs that the model knows but does not use, as a server's does.
    # One that is carried is left as the text that the file has.
    read = {*inputs.required, *inputs.optional}
    unused = [
        f for f in inputs.accepted if audit and f not in read and f.name not in settings.carry
    ]
    texts = list(dict.fromkeys([*settings.carry, *([subject] if subject else [])]))
    chunks = input_chunks(model, data, reading, texts, unused)
    recorded_names = [f.name for f in inputs.accepted if f in read or f in unused]

    unseen: Counter[str] = Counter()
    empty = [feature.name for feature in inputs.required]
    rows, writer = 0, None
    with ExitStack() as stack:
        recorder = None
        for chunk in _in_blocks(chunks) if audit else chunks:
            columns = model.read(chunk)
            rows += len(columns)
            unseen += columns.count_unseen([feature.name for feature in inputs.unscored])
            empty = [name for name in empty if all(map(is_missing, chunk[name]))]
            decided = ResultColumns(model, columns)
            results = {name: array.tolist() for name, array in decided.answer_columns().items()}
            # `reasons` keeps the position that it had in 0.1.0, before the newer columns.
            results |= {"reasons": []} if advisor else {}
            results |= {name: array.tolist() for name, array in decided.score_columns().items()}
            results |= {"decision_id": []} if audit else {}
            if clash := results.keys() & set(settings.carry):
                raise DataError(f"--carry {min(clash)} is also a result's name; use --rename")
            reasons = None
            if audit and len(columns):
                # The log is opened only now, so that a mistake in the command leaves it untouched.
                recorder = recorder or stack.enter_context(recording(model, audit))
                given = {name: chunk[name] for name in recorded_names if name in chunk}
                subjects = chunk[subject] if subject else None
                reasons, results["decision_id"] = recorder.record(given, subjects, len(columns))
            if advisor:
                reasons = reasons or finish(advisor.table_reasons(columns, decided))
                results["reasons"] = _reason_column(reasons, model.policy_engine.policy.max_reasons)
            written = {name: chunk[name] for name in settings.carry} | results
            writer = writer or CsvWriter(out, list(written))
            writer.write(list(written.values()))
    return ScoreSummary(rows, unseen, tuple(empty) if rows >= _FEWEST_ROWS_TO_CALL_EMPTY else ())


def _in_blocks(chunks: Iterable[dict[str, Column]]) -> Iterator[dict[str, Column]]:
    """Cut chunks to the size of a batch, so that a server on the same log never waits long."""
    for chunk in chunks:
        rows = max(map(len, chunk.values()), default=0)
        for start in range(0, max(rows, 1), MAX_BATCH_ROWS):
            yield {name: column[start : start + MAX_BATCH_ROWS] for name, column in chunk.items()}


def _reason_column(table: ReasonTable, limit: int) -> list[str]:
    """Each row's first `limit` reasons as one text."""
    shown = table.positions[:, :limit]
    first, codes = distinct_rows(shown)
    texts = [
        "; ".join(table.reasons[at].text for at in own if at != NO_ENTRY)
        for own in shown[first].tolist()
    ]
    return [texts[code] for code in codes.tolist()]
