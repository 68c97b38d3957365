"""`loe diff`: compare two models."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loe_serve.cli.output import console, escaped, table, warn, warn_ignored
from loe_serve.cli.table_command import read_options
from loe_serve.errors import UnseenValueWarning

if TYPE_CHECKING:
    from loe_serve.lending.review.comparison import ModelDiff
    from loe_serve.lending.review.swaps import SwapTable

_MOST_STORED_VALUES = 10


def diff(
    old: Annotated[Path, typer.Argument(metavar="A", help="The earlier model.")],
    new: Annotated[Path, typer.Argument(metavar="B", help="The later model.")],
    data: Annotated[Path | None, typer.Argument(metavar="[DATA]", help="Applicants.")] = None,
    *,
    context: typer.Context,
) -> None:
    """Show the rules, points and policy that changed, and who in DATA gets another answer."""
    from loe_serve.operations.diff import diff_files

    if data is None:
        warn_ignored("without DATA", **read_options(context).given)
    result = diff_files(old, new, data, read_options(context))
    for line in _change_lines(result):
        print(escaped(line))
    if result.swaps:
        _print_swaps(result.swaps)


def _change_lines(result: "ModelDiff") -> list[str]:
    """A line for each difference, or one line that says there is none."""
    lines = ["~ the league"] if result.league_changed else []
    lines += [difference.text for difference in result.general]
    lines += [rule.text for rule in result.rules]
    lines += [difference.text for difference in result.scorecard or ()]
    lines += [setting.text for setting in result.policy]
    lines += [difference.text for difference in result.seen_values]
    lines += [difference.text for difference in result.other[:_MOST_STORED_VALUES]]
    if unshown := len(result.other[_MOST_STORED_VALUES:]):
        lines.append(f"~ {unshown:,} more stored values")
    if lines:
        return lines
    if result.same_digest:
        return ["The models are the same."]
    return ["The models differ only in their history."]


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
