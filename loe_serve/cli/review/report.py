"""`loe report`: write the validation report of a model."""

from pathlib import Path
from typing import Annotated

import typer

from loe_serve.cli.options import DataFile, ModelFile, check_output
from loe_serve.cli.output import note
from loe_serve.cli.table_command import read_options
from loe_serve.errors import DataError


def report(
    model: ModelFile,
    data: DataFile,
    *,
    out: Annotated[Path, typer.Option(help="The HTML; the JSON goes beside it.")] = Path(
        "report.html"
    ),
    group: Annotated[str | None, typer.Option(help="A column, not an input, to split by.")] = None,
    weight: Annotated[str | None, typer.Option(help="A column of sample weights.")] = None,
    context: typer.Context,
) -> None:
    """Evaluate a model on labelled rows, as one HTML page and the same figures as JSON."""
    from loe_serve.model.model import load
    from loe_serve.operations.evaluate import evaluate_file
    from loe_serve.report.writing import write_report

    if out.suffix.lower() not in (".html", ".htm"):
        raise DataError(f"--out must end in .html, so that the JSON can go beside it: {out}")
    json_out = out.with_suffix(".json")
    for path in (out, json_out):
        check_output(path, model, data)
    evaluation = evaluate_file(load(model), data, read_options(context), group=group, weight=weight)
    write_report(evaluation, out, json_out)
    note(f"wrote {out} and {json_out}")
