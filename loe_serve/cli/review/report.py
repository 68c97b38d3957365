"""`loe report`: write the validation report of a model."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from loe_serve.cli.options import DataFile, ModelFile, check_output
from loe_serve.cli.output import note
from loe_serve.cli.review import book_flags as flags
from loe_serve.cli.review.group_flags import (
    BandsFlag,
    GroupFlag,
    MinImpactRatioFlag,
    ReferenceFlag,
    group_specs,
)
from loe_serve.cli.table_command import read_options
from loe_serve.errors import DataError


def report(
    model: ModelFile,
    data: DataFile,
    *,
    out: Annotated[Path, typer.Option(help="The HTML; the JSON goes beside it.")] = Path(
        "report.html"
    ),
    group: GroupFlag = None,
    bands: BandsFlag = None,
    reference: ReferenceFlag = None,
    min_impact_ratio: MinImpactRatioFlag = None,
    date: Annotated[str, typer.Option(metavar="COLUMN", help="Dates, for results by period.")] = "",
    period: Annotated[
        Literal["month", "quarter", "year"] | None,
        typer.Option(help="By default, the shortest that gives at most 18 periods."),
    ] = None,
    date_format: Annotated[
        str, typer.Option(metavar="CODES", help="How ambiguous dates are written, as %d/%m/%y.")
    ] = "",
    all_rows: Annotated[
        bool, typer.Option("--all-rows", help="Do not set the model's training rows aside.")
    ] = False,
    weight: flags.Weight = None,
    gain: flags.Gain = None,
    loss: flags.Loss = None,
    parcel: flags.Parcel = None,
    incumbent: flags.IncumbentName = None,
    incumbent_approves: flags.IncumbentApproves = None,
    incumbent_higher: flags.IncumbentHigher = None,
    incumbent_cut_off: flags.IncumbentCutOff = None,
    declined_have_outcomes: flags.DeclinedHaveOutcomes = False,
    context: typer.Context,
) -> None:
    """Evaluate a model on labelled rows, as one HTML page and the same figures as JSON."""
    from loe_serve.evaluation.evaluation import Dates
    from loe_serve.evaluation.periods import PeriodLength
    from loe_serve.model.model import load
    from loe_serve.operations.evaluate import evaluate_file
    from loe_serve.report.writing import write_report

    if out.suffix.lower() not in (".html", ".htm"):
        raise DataError(f"--out must end in .html, so that the JSON can go beside it: {out}")
    json_out = out.with_suffix(".json")
    for path in (out, json_out):
        check_output(path, model, data)
    dates = Dates(date, date_format, PeriodLength(period) if period else None)
    evaluation = evaluate_file(
        load(model),
        data,
        read_options(context),
        flags.book_settings(context),
        groups=group_specs(group, bands, reference),
        min_impact_ratio=min_impact_ratio,
        dates=None if dates == Dates("") else dates,
        all_rows=all_rows,
    )
    write_report(evaluation, out, json_out)
    if aside := evaluation.data.training_rows_set_aside:
        note(f"set {aside:,} training rows aside, and evaluated {evaluation.data.rows:,} others")
    for finding in evaluation.attention:
        note(f"{finding.severity}: {finding.text}")
    note(f"wrote {out} and {json_out}")
