"""`loe export`: write a model as ONNX, SQL, PMML or a workbook."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from loe_serve.cli.options import ModelFile, check_output
from loe_serve.cli.output import note, warn, warn_ignored
from loe_serve.cli.table_command import read_options
from loe_serve.errors import DataError


class ExportFormat(StrEnum):
    """The choices of --format. They are listed here, because loe_exporters is slow to import."""

    ONNX = "onnx"
    ONNX_LEAGUE = "onnx-league"
    ONNX_EXPERTS = "onnx-experts"
    SQL = "sql"
    PMML = "pmml"
    XLSX = "xlsx"


def export(
    model: ModelFile,
    *,
    form: Annotated[
        ExportFormat,
        typer.Option(
            "--format",
            help="onnx, sql and pmml export the model itself. xlsx writes its cards or rules as a "
            "workbook that loe edit reads back. onnx-league exports its league of experts, and "
            "onnx-experts exports each expert, or each card of a scorecard, separately.",
        ),
    ],
    out: Annotated[Path, typer.Option(help="The file to write; for onnx-experts, a new folder.")],
    dialect: Annotated[
        str | None, typer.Option(help="For SQL: duckdb (the default), postgres, spark or sqlite.")
    ] = None,
    table: Annotated[
        str | None, typer.Option(help="For SQL: the table to score; by default applications.")
    ] = None,
    carry: Annotated[
        list[str] | None,
        typer.Option(help="For SQL: a column to copy into the result; can be repeated."),
    ] = None,
    explain: Annotated[
        bool,
        typer.Option("--explain", help="For a scorecard's SQL: add its points and top reasons."),
    ] = False,
    check_on: Annotated[
        Path | None,
        typer.Option(metavar="DATA", help="Also run the export on this table of your own."),
    ] = None,
    context: typer.Context,
) -> None:
    """Export to ONNX, SQL, PMML or xlsx. Nothing is written if a check finds a different answer."""
    from loe_exporters.data_check import UserFile
    from loe_exporters.files import SqlSettings, export_file

    sql_flags = {"dialect": dialect, "table": table, "carry": carry, "explain": explain or None}
    given: dict[str, Any] = {name: value for name, value in sql_flags.items() if value is not None}
    if given and form is not ExportFormat.SQL:
        raise DataError(f"--{min(given)} is for --format sql")
    if form is not ExportFormat.ONNX_EXPERTS:
        check_output(out, model, check_on)
    elif out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise DataError(f"--out {out} must be a new or empty folder")
    if form is ExportFormat.XLSX and out.suffix.lower() != ".xlsx":
        raise DataError(f"--out {out} would hold a workbook; end its name with .xlsx")
    if check_on is None:
        warn_ignored("without --check-on", **read_options(context).given)

    data = UserFile(check_on, read_options(context)) if check_on else None
    checks = export_file(model, form.value, out, sql=SqlSettings(**given), check_on=data)
    note(f"wrote {out}")
    for run in checks.agreed:
        note(f"agreed with the model: {run}")
    for omission in checks.not_run:
        warn(omission)
