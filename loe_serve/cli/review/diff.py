"""`loe diff`: compare two models."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loe_serve.cli.output import console, escaped, table, warn
from loe_serve.cli.table_command import read_options
from loe_serve.errors import UnseenValueWarning

if TYPE_CHECKING:
    from loe_serve.lending.review.comparison import ModelDiff
    from loe_serve.lending.review.swaps import SwapTable


def diff(
    old: Annotated[Path, typer.Argument(metavar="A", help="The earlier model.")],
    new: Annotated[Path, typer.Argument(metavar="B", help="The later model.")],
    data: Annotated[Path | None, typer.Argument(metavar="[DATA]", help="Applicants.")] = None,
    *,
    context: typer.Context,
) -> None:
    """Show the rules and policy that changed, and who in DATA gets another answer."""
    from loe_serve.operations.diff import diff_files

    result = diff_files(old, new, data, read_options(context))
    for line in _change_lines(result):
        print(escaped(line))
    if result.swaps:
        _print_swaps(result.swaps)


def _change_lines(result: "ModelDiff") -> list[str]:
    """A line for each difference, or one line that says there is none."""
    lines = ["~ the league"] if result.league_changed else []
    lines += [rule.text for rule in result.rules]
    lines += [setting.text for setting in result.policy]
    if lines:
        return lines
    return ["The models are the same." if result.same_digest else "No rule or policy differs."]


def _print_swaps(swaps: "SwapTable") -> None:
    for name, rows in swaps.unseen_rows.items():
        warn(str(UnseenValueWarning.of(name, rows)))
    total, shown = swaps.total_rows, table("From", "To", "Rows", "Share", "Bad rate")
    for swap in swaps.sets:
        share = f"{swap.rows / total:.1%}"
        bad_rate = "-" if swap.bad_rate is None else f"{swap.bad_rate:.1%}"
        shown.add_row(escaped(swap.old), escaped(swap.new), f"{swap.rows:,}", share, bad_rate)
    console().print(f"\n{swaps.moved_rows:,} of {total:,} rows move", shown)
