"""`loe strategy`: the rates and the profit at each cut-off, and the choice of one."""

from pathlib import Path
from typing import Annotated

import typer

from loe_serve.cli import output
from loe_serve.cli.options import DataFile, ModelFile, check_output
from loe_serve.cli.review import book_flags as flags
from loe_serve.cli.review.strategy_text import print_study
from loe_serve.cli.table_command import read_options
from loe_serve.errors import DataError


def strategy(
    model: ModelFile,
    data: DataFile,
    *,
    approval_rate: Annotated[
        float | None, typer.Option(help="Choose the cut-off nearest to this rate, such as 0.7.")
    ] = None,
    bad_rate: Annotated[
        float | None, typer.Option(help="Choose the cut-off that approves most within this rate.")
    ] = None,
    best_profit: Annotated[
        bool, typer.Option("--best-profit", help="Choose the cut-off with the highest profit.")
    ] = False,
    referral_rate: Annotated[
        float | None, typer.Option(help="Place the decline cut-off to refer at most this share.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Write a model with the choice.")] = None,
    author: Annotated[
        str, typer.Option(envvar=["LOE_AUTHOR", "USER"], help="Who chose the cut-offs.")
    ] = "",
    note: Annotated[str, typer.Option(help="Why.")] = "",
    gain: flags.Gain = None,
    loss: flags.Loss = None,
    parcel: flags.Parcel = None,
    weight: flags.Weight = None,
    held_out: flags.HeldOut = False,
    incumbent: flags.IncumbentName = None,
    incumbent_approves: flags.IncumbentApproves = None,
    incumbent_higher: flags.IncumbentHigher = None,
    incumbent_cut_off: flags.IncumbentCutOff = None,
    declined_have_outcomes: flags.DeclinedHaveOutcomes = False,
    every_cut_off: Annotated[
        bool, typer.Option("--all", help="List every cut-off, and not one for each 5% approved.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    context: typer.Context,
) -> None:
    """Show approval, referral and bad rates and the profit at each cut-off, and choose one."""
    from loe_serve.evaluation.strategy_study import Goal
    from loe_serve.model.model import load
    from loe_serve.operations.strategy import strategy_file
    from loe_serve.report.strategy_json import strategy_form

    goal = Goal(approval_rate, bad_rate, best_profit, referral_rate)
    if out:
        if not goal.text:
            raise DataError("--out needs one of --approval-rate, --bad-rate and --best-profit")
        check_output(out, model, data)
    else:
        source = context.get_parameter_source("author")
        typed_author = author if source and source.name == "COMMANDLINE" else None
        output.warn_ignored("without --out", author=typed_author, note=note or None)
    result = strategy_file(
        load(model),
        data,
        read_options(context),
        flags.book_settings(context),
        goal,
        every_cut_off=every_cut_off,
        author=author,
        note=note,
    )
    if as_json:
        output.print_json(strategy_form(result.study))
    else:
        print_study(result.study)
    if out and result.model:
        result.model.save(out)
        output.note(f"wrote {out}")
