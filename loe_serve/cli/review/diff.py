"""`loe diff`: compare two models, or a model with the lender's present scores or decisions."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loe_serve.cli.output import console, escaped, print_json, table, warn, warn_ignored
from loe_serve.cli.review import book_flags as flags
from loe_serve.cli.review.strategy_text import print_comparison
from loe_serve.cli.table_command import read_options
from loe_serve.errors import DataError, UnseenValueWarning

if TYPE_CHECKING:
    from loe_serve.lending.review.comparison import ModelDiff
    from loe_serve.lending.review.swaps import SwapTable


def diff(
    old: Annotated[Path, typer.Argument(metavar="A", help="The earlier model.")],
    new: Annotated[Path, typer.Argument(metavar="B", help="The later model.")],
    data: Annotated[Path | None, typer.Argument(metavar="[DATA]", help="Applicants.")] = None,
    *,
    approval_rate: Annotated[
        float | None, typer.Option(help="Count the swap sets where both approve this share.")
    ] = None,
    incumbent: flags.IncumbentName = None,
    incumbent_higher: flags.IncumbentHigher = None,
    incumbent_cut_off: flags.IncumbentCutOff = None,
    incumbent_approves: flags.IncumbentApproves = None,
    declined_have_outcomes: flags.DeclinedHaveOutcomes = False,
    gain: flags.Gain = None,
    loss: flags.Loss = None,
    parcel: flags.Parcel = None,
    weight: flags.Weight = None,
    held_out: flags.HeldOut = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the comparison at an equal approval rate as JSON.")
    ] = False,
    context: typer.Context,
) -> None:
    """Show the rules, points and policy that changed, and who in DATA gets another answer.

    To compare with a column of present scores or decisions: loe diff MODEL DATA --incumbent COLUMN
    """
    from loe_serve.model.model import load
    from loe_serve.operations.diff import compare_on_file, diff_files
    from loe_serve.report.strategy_json import incumbent_form

    reading, settings = read_options(context), flags.book_settings(context)
    if incumbent is not None:
        if data:
            raise DataError("--incumbent stands in for one model: loe diff MODEL DATA --incumbent")
        comparison = compare_on_file(load(old), new, reading, settings, approval_rate=approval_rate)
    elif approval_rate is not None:
        if not data:
            raise DataError("--approval-rate needs applicants: loe diff A B DATA --approval-rate")
        comparison = compare_on_file(
            load(new), data, reading, settings, earlier=load(old), approval_rate=approval_rate
        )
    elif as_json:
        raise DataError("--json needs --incumbent or --approval-rate")
    else:
        warn_ignored("without --incumbent or --approval-rate", **vars(settings))
        if data is None:
            warn_ignored("without DATA", **reading.given)
        _print_changes(diff_files(old, new, data, reading))
        return
    if as_json:
        print_json(incumbent_form(comparison))
        return
    if data:
        _print_changes(diff_files(old, new, None, reading))
        print()
    print_comparison(comparison)


def _print_changes(result: "ModelDiff") -> None:
    for line in result.lines:
        print(escaped(line))
    if result.swaps:
        _print_swaps(result.swaps)


def _print_swaps(swaps: "SwapTable") -> None:
    for name, rows in swaps.unseen_rows.items():
        warn(str(UnseenValueWarning.of(name, rows)))
    total, shown = swaps.total_rows, table("From", "To", "Rows", "Share", "Bad rate")
    for swap in swaps.sets:
        share = f"{swap.rows / total:.1%}"
        bad_rate = "-" if swap.bad_rate is None else f"{swap.bad_rate:.1%}"
        shown.add_row(escaped(swap.old), escaped(swap.new), f"{swap.rows:,}", share, bad_rate)
    console().print(f"\n{swaps.moved_rows:,} of {total:,} rows move", shown)
    if swaps.score_shifts:
        print(_score_shift_text(swaps.score_shifts))
    elif swaps.pd_changed_rows:
        print(f"The PD changes in {swaps.pd_changed_rows:,} of {total:,} rows.")


def _score_shift_text(rows_by_shift: Mapping[int, int]) -> str:
    changed = {shift: rows for shift, rows in rows_by_shift.items() if shift}
    if not changed:
        return "No row's score changes."
    rows = sum(changed.values())
    mean = sum(shift * count for shift, count in changed.items()) / rows
    return (
        f"The score changes in {rows:,} of {sum(rows_by_shift.values()):,} rows, "
        f"by {min(changed):+} to {max(changed):+} points and by {mean:+.1f} on average."
    )
