"""`loe export`: write a model as ONNX or SQL."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from loe_serve.cli.options import ModelFile, check_output
from loe_serve.cli.output import note
from loe_serve.errors import DataError


class ExportFormat(StrEnum):
    """The choices of --format. They are listed here, because loe_exporters is slow to import."""

    ONNX = "onnx"
    ONNX_LEAGUE = "onnx-league"
    ONNX_EXPERTS = "onnx-experts"
    SQL = "sql"


def export(
    model: ModelFile,
    *,
    form: Annotated[
        ExportFormat,
        typer.Option(
            "--format",
            help="onnx and sql export the model itself. onnx-league exports its league of experts, "
            "and onnx-experts exports each expert, or each card of a scorecard, separately.",
        ),
    ],
    out: Annotated[Path, typer.Option(help="The file to write; for onnx-experts, a new folder.")],
    dialect: Annotated[
        str | None, typer.Option(help="For SQL: duckdb (the default), postgres or spark.")
    ] = None,
    table: Annotated[
        str | None, typer.Option(help="For SQL: the table to score; by default applications.")
    ] = None,
    carry: Annotated[
        list[str] | None,
        typer.Option(help="For SQL: a column to copy into the result; can be repeated."),
    ] = None,
) -> None:
    """Export to ONNX or SQL. The export is run on boundary rows, and written only if it agrees."""
    from loe_exporters.files import export_file

    sql_flags: dict[str, Any] = {"dialect": dialect, "table": table, "carry": carry}
    given = {name: value for name, value in sql_flags.items() if value is not None}
    if given and form is not ExportFormat.SQL:
        raise DataError(f"--{min(given)} is for --format sql")
    if form is not ExportFormat.ONNX_EXPERTS:
        check_output(out, model)
    elif out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise DataError(f"--out {out} must be a new or empty folder")
    export_file(model, form.value, out, **given)
    note(f"wrote {out}; it agreed with the model on every boundary row")
