"""`loe predict`: score a table."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, TextIO

import typer

from loe_serve.cli.audit.options import refuse_to_overwrite
from loe_serve.cli.options import DataFile, ModelFile, check_output
from loe_serve.cli.output import warn
from loe_serve.cli.table_command import read_options
from loe_serve.errors import DataError, UnseenValueWarning
from loe_serve.files import atomic_write


def predict(
    model: ModelFile,
    data: DataFile,
    *,
    carry: Annotated[list[str] | None, typer.Option(help="A column to copy, as an ID.")] = None,
    reasons: Annotated[bool, typer.Option("--reasons", help="Add the policy's reasons.")] = False,
    out: Annotated[Path | None, typer.Option(help="A file to write, in place of stdout.")] = None,
    audit: Annotated[
        str | None,
        typer.Option(metavar="FILE|URL", help="Record every decision in this audit log."),
    ] = None,
    subject: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="With --audit, the column of each row's subject_ref."),
    ] = None,
    context: typer.Context,
) -> None:
    """Score a table, and write CSV with one line for each row. Only --audit leaves records."""
    from loe_serve.model.model import load
    from loe_serve.operations.recording import AuditSettings
    from loe_serve.operations.score import ScoreSettings, score_file

    if subject is not None and audit is None:
        raise DataError("--subject needs --audit; to copy a column to the output, use --carry")
    if "" in (audit, subject):
        raise DataError("--audit and --subject cannot be empty")
    if out and audit:
        refuse_to_overwrite(out, audit)
    if out:
        check_output(out, model, data)
        if out.suffix.lower() in (".xlsx", ".xls", ".parquet", ".gz", ".tsv"):
            raise DataError(f"--out {out} would hold plain CSV; end its name with .csv")
    loaded = load(model)
    recorded = AuditSettings(audit, model, subject) if audit else None
    settings = ScoreSettings(carry=tuple(carry or ()), reasons=reasons, audit=recorded)
    with _open_output(out) as stream:
        summary = score_file(loaded, data, read_options(context), settings, stream)
        stream.flush()
    for name, rows in summary.unseen_rows.items():
        warn(str(UnseenValueWarning.of(name, rows)))
    for name in summary.empty_inputs:
        warn(f"{name} is missing in every row; so is a formula with no saved value")


@contextmanager
def _open_output(out: Path | None) -> Iterator[TextIO]:
    """Yield stdout, or a stream that becomes the file `out` if the block ends without an error."""
    if out is None:
        yield sys.stdout
    else:
        with atomic_write(out) as binary:
            # This name keeps the wrapper alive. Once it is collected, it closes `binary`.
            text = io.TextIOWrapper(binary, "utf-8", newline="")
            yield text
