"""`loe export`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from loe_serve.cli.options import ModelFile, check_output
from loe_serve.cli.output import note
from loe_serve.errors import DataError
from loe_serve.files import atomic_write


class Format(StrEnum):
    ONNX = "onnx"
    ONNX_LEAGUE = "onnx-league"
    ONNX_EXPERTS = "onnx-experts"
    SQL = "sql"


def export(
    model: ModelFile,
    *,
    form: Annotated[Format, typer.Option("--format", help="onnx is what the model answers by.")],
    out: Annotated[Path, typer.Option(help="The file to write; for onnx-experts, a new folder.")],
    dialect: Annotated[
        str | None, typer.Option(help="For SQL: duckdb (the default), postgres or spark.")
    ] = None,
    table: Annotated[
        str | None, typer.Option(help="For SQL: the table to score; by default applications.")
    ] = None,
    carry: Annotated[list[str] | None, typer.Option(help="For SQL: a column to pass on.")] = None,
) -> None:
    """Export to ONNX or SQL. The export is run on boundary rows, and written only if it agrees."""
    import loe_exporters
    from loe_serve.model.model import load

    flags: dict[str, Any] = {"dialect": dialect, "table": table, "carry": carry}
    given = {name: value for name, value in flags.items() if value is not None}
    if given and form is not Format.SQL:
        raise DataError(f"--{min(given)} is for --format sql")
    if form is not Format.ONNX_EXPERTS:
        check_output(out, model)
    elif out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise DataError(f"--out {out} must be a new or empty folder")
    loaded = load(model)
    if form is Format.SQL:
        files = {out: loe_exporters.to_sql(loaded, **given).encode()}
    elif form is Format.ONNX_EXPERTS:
        graphs, manifest = loe_exporters.experts_to_onnx(loaded)
        entries = zip(manifest["experts"], graphs, strict=True)
        files = {out / entry["file"]: graph.SerializeToString() for entry, graph in entries}
        files[out / "manifest.json"] = json.dumps(manifest, indent=2).encode()
        out.mkdir(exist_ok=True)
    else:
        convert = loe_exporters.to_onnx if form is Format.ONNX else loe_exporters.league_to_onnx
        files = {out: convert(loaded).SerializeToString()}
    for path, content in files.items():
        with atomic_write(path) as stream:
            stream.write(content)
    note(f"wrote {out}; it agreed with the model on every boundary row")
