"""`loe diff`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from loe_serve.cli.options import reads_a_table
from loe_serve.cli.output import console, plain, table
from loe_serve.errors import DataError
from loe_serve.tables.options import ReadOptions

if TYPE_CHECKING:
    from loe_serve.lending.comparison import Moves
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
    from loe_serve.lending.comparison import policy_changes, rule_changes
    from loe_serve.model.model import load

    before, after = load(old), load(new)
    changes = [*rule_changes(before, after), *policy_changes(before, after)]
    same = (
        "The models are the same."
        if before.digest == after.digest
        else "No rule or policy differs."
    )
    for line in changes or [same]:
        print(plain(line))
    if data:
        moves = _moves(before, after, data, reading)
        total, result = moves.rows.total(), table("From", "To", "Rows", "Share", "Bad rate")
        for move in sorted(moves.rows, key=lambda move: (move[0] == move[1], move)):
            rows, rate = moves.rows[move], moves.bad_rate(move)
            shown = "" if rate is None else f"{rate:.1%}"
            result.add_row(*map(plain, move), f"{rows:,}", f"{rows / total:.1%}", shown)
        moved = sum(rows for (was, now), rows in moves.rows.items() if was != now)
        console().print(f"\n{moved:,} of {total:,} rows move", result)


def _moves(before: "Model", after: "Model", data: Path, reading: ReadOptions) -> "Moves":
    import numpy as np

    from loe_serve.cli.scoring import feature_chunks, outcome_features
    from loe_serve.lending.comparison import Moves

    if bool(before.target.classes) != bool(after.target.classes):
        raise DataError("one model predicts classes and the other numbers, so no row compares")
    judge = next((m.target for m in (after, before) if m.target.bad_class is not None), None)
    outcome = outcome_features(judge) if judge else []
    # Each model reads the file for itself: they may differ in a column's kind or categories.
    readers = (
        feature_chunks(
            [*model.required, *outcome], data, reading, optional=[f.name for f in outcome]
        )
        for model in (before, after)
    )
    moves = Moves()
    for own, other in zip(*readers, strict=True):
        was, now = _answers(before, after, own, other)
        labels = own.get(outcome[0].name) if outcome else None
        known = bad = np.zeros(len(was), dtype=bool)
        if judge and judge.bad_class is not None and labels is not None:
            known, bad = labels.astype(bool), labels == judge.classes[judge.bad_class]
        moves.add(was, now, known, bad)
    return moves


def _answers(before: "Model", after: "Model", own: Any, other: Any) -> tuple[Any, Any]:
    """Actions if both models have them, or else labels, or else how a predicted value moves."""
    import numpy as np

    pairs = (before, before.read(own)), (after, after.read(other))
    if before.policy and after.policy:
        was, now = (model.actions(columns) for model, columns in pairs)
    elif before.target.classes:
        was, now = (
            np.array(model.target.classes)[model.decide_table(columns).outputs.argmax(axis=1)]
            for model, columns in pairs
        )
    else:
        old, new = (model.decide_table(columns).outputs[:, 0] for model, columns in pairs)
        was, now = (
            np.full(len(old), "value"),
            np.select([new > old, new < old], ["higher", "lower"], "value"),
        )
    return was, now
