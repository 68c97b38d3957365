"""Scores a user's file and writes the results as CSV, in constant memory."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from loe_serve.errors import DataError
from loe_serve.lending.reasons.advisor import Advisor
from loe_serve.model.columns import Column
from loe_serve.model.model import Model
from loe_serve.model.results import ResultColumns
from loe_serve.model.values import is_missing
from loe_serve.operations.reading import input_chunks
from loe_serve.tables.options import ReadOptions
from loe_serve.tables.writing import CsvWriter

# In a shorter file, a column may well be empty by chance.
_FEWEST_ROWS_TO_CALL_EMPTY = 10


@dataclass(frozen=True)
class ScoreSettings:
    """What to write besides the model's result columns."""

    carry: tuple[str, ...] = ()
    """Columns of the file to copy in front of the results, such as an ID."""
    reasons: bool = False
    """Whether to add each row's reasons as a last column. The model must have a lending policy."""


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
    may already hold the results of earlier rows.
    """
    advisor = Advisor(model) if settings.reasons else None
    unseen: Counter[str] = Counter()
    empty = [feature.name for feature in model.inputs.required]
    rows, writer = 0, None
    for chunk in input_chunks(model, data, reading, settings.carry):
        columns = model.read(chunk)
        rows += len(columns)
        unseen += columns.count_unseen([feature.name for feature in model.inputs.unscored])
        empty = [name for name in empty if all(map(is_missing, chunk[name]))]
        arrays = ResultColumns(model, columns).as_dict()
        results = {name: array.tolist() for name, array in arrays.items()}
        if advisor:
            results["reasons"] = _reason_column(advisor, model, chunk)
        if clash := results.keys() & set(settings.carry):
            raise DataError(f"--carry {min(clash)} is also a result's name; use --rename")
        written = {name: chunk[name] for name in settings.carry} | results
        writer = writer or CsvWriter(out, list(written))
        writer.write(list(written.values()))
    return ScoreSummary(rows, unseen, tuple(empty) if rows >= _FEWEST_ROWS_TO_CALL_EMPTY else ())


def _reason_column(advisor: Advisor, model: Model, chunk: Mapping[str, Column]) -> list[str]:
    """Each row's reasons as one text, with at most as many as the policy allows."""
    names = [f.name for f in (*model.inputs.required, *model.inputs.optional) if f.name in chunk]
    limit = model.policy_engine.policy.max_reasons
    texts = []
    for values in zip(*(chunk[name] for name in names), strict=True):
        decision = model.decide(dict(zip(names, values, strict=True)))
        texts.append("; ".join(reason.text for reason in advisor.reasons(decision).reasons[:limit]))
    return texts
