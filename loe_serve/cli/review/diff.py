"""`loe diff`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loe_serve.cli.options import reads_a_table
from loe_serve.cli.output import console, plain, table, warn
from loe_serve.errors import UnseenValueWarning
from loe_serve.tables.options import ReadOptions

if TYPE_CHECKING:
    from loe_serve.lending.review.comparison import Migration
    from loe_serve.model.model import Model


@reads_a_table
def diff(
    old: Annotated[Path, typer.Argument(metavar="A", help="The earlier model.")],
    new: Annotated[Path, typer.Argument(metavar="B", help="The later model.")],
    data: Annotated[Path | None, typer.Argument(metavar="[DATA]", help="Applicants.")] = None,
    *,
    reading: ReadOptions,
) -> None:
    """Show the rules and policy that changed, and who in DATA gets another answer."""
    from loe_serve.lending.review.comparison import policy_changes, rule_changes
    from loe_serve.model.model import load

    before, after = load(old), load(new)
    migration = _migration(before, after, data, reading) if data else None
    changes = [*rule_changes(before, after), *policy_changes(before, after)]
    is_same = before.digest == after.digest
    for line in changes or [
        "The models are the same." if is_same else "No rule or policy differs."
    ]:
        print(plain(line))
    if migration:
        _print(migration)


def _migration(before: "Model", after: "Model", data: Path, reading: ReadOptions) -> "Migration":
    from loe_serve.lending.review.comparison import Migration
    from loe_serve.operations.reading import feature_chunks, outcome_features

    migration = Migration(before, after)
    outcome = outcome_features(migration.judge) if migration.judge else []
    optional = [feature.name for feature in outcome]
    # Each model reads the file for itself: they may differ in a column's kind or categories.
    readers = (
        feature_chunks([*model.required, *outcome], data, reading, optional=optional)
        for model in (before, after)
    )
    for tables in zip(*readers, strict=True):
        migration.add(*tables)
    for name, rows in migration.unseen.items():
        warn(str(UnseenValueWarning.of(name, rows)))
    return migration


def _print(migration: "Migration") -> None:
    counts = migration.rows
    total, result = counts.total(), table("From", "To", "Rows", "Share", "Bad rate")
    for move in sorted(counts, key=lambda move: (move[0] == move[1], move)):
        rows, rate = counts[move], migration.bad_rate(move)
        shown = "-" if rate is None else f"{rate:.1%}"
        result.add_row(*map(plain, move), f"{rows:,}", f"{rows / total:.1%}", shown)
    moved = sum(rows for (was, now), rows in counts.items() if was != now)
    console().print(f"\n{moved:,} of {total:,} rows move", result)
