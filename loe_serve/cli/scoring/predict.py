"""`loe predict`."""

import io
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from loe_serve.cli.options import DataFile, ModelFile, check_output, reads_a_table
from loe_serve.cli.output import warn
from loe_serve.errors import DataError, UnseenValueWarning
from loe_serve.files import atomic_write
from loe_serve.tables.options import ReadOptions

_FEWEST_TO_DOUBT = 10


@reads_a_table
def predict(
    model: ModelFile,
    data: DataFile,
    *,
    carry: Annotated[list[str] | None, typer.Option(help="A column to copy, as an ID.")] = None,
    reasons: Annotated[bool, typer.Option("--reasons", help="Add the policy's reasons.")] = False,
    out: Annotated[Path | None, typer.Option(help="A file to write, in place of stdout.")] = None,
    reading: ReadOptions,
) -> None:
    """Score a table, and write CSV with one line for each row. Nothing is audited."""
    from loe_serve.lending.reasons.advisor import Advisor
    from loe_serve.model.model import load
    from loe_serve.operations.reading import feature_chunks, reason_column, result_columns
    from loe_serve.tables.writing import CsvWriter

    if out:
        check_output(out, model, data)
        if out.suffix.lower() in (".xlsx", ".xls", ".parquet", ".gz", ".tsv"):
            raise DataError(f"--out {out} would hold plain CSV; end its name with .csv")
    loaded = load(model)
    advisor = Advisor(loaded) if reasons else None
    unseen: Counter[str] = Counter()
    empty, rows = set(loaded.required), 0
    with ExitStack() as stack:
        stream, writer = sys.stdout, None
        if out:
            stream = io.TextIOWrapper(stack.enter_context(atomic_write(out)), "utf-8", newline="")
        for chunk in feature_chunks(loaded.required, data, reading, carry or ()):
            columns = loaded.read(chunk)
            unseen += columns.count_unseen()
            empty = {feature for feature in empty if columns.missing(feature.name).all()}
            rows += len(columns)
            results = result_columns(loaded, columns)
            if advisor:
                results["reasons"] = reason_column(advisor, loaded, chunk)
            if clash := results.keys() & set(carry or ()):
                raise DataError(f"--carry {min(clash)} is also a result's name; use --rename")
            results = {name: chunk[name] for name in carry or ()} | results
            writer = writer or CsvWriter(stream, list(results))
            writer.write(list(results.values()))
        stream.flush()
    for name, count in unseen.items():
        warn(str(UnseenValueWarning.of(name, count)))
    for feature in loaded.required:
        if feature in empty and rows >= _FEWEST_TO_DOUBT:
            warn(f"{feature.name} is missing in every row; so is a formula with no saved value")
