"""Prints the table of `loe train --frontier`."""

from collections.abc import Sequence
from typing import assert_never

from loe_serve.cli.output import console, table
from loe_serve.train.frontier import RuleSetPoint, ScorecardPoint


def print_frontier(points: Sequence[RuleSetPoint | ScorecardPoint]) -> None:
    """Print a table with one row for each size of model."""
    rows = [_cells(point) for point in points]
    result = table(*rows[0].keys())
    for row in rows:
        result.add_row(*row.values())
    console().print("Scores on a held-out quarter of the rows", result, "")


def _cells(point: RuleSetPoint | ScorecardPoint) -> dict[str, str]:
    """The text of each cell by its column's heading, without the scores that do not apply."""
    match point:
        case RuleSetPoint():
            sizes = {"--max-rules": point.max_rules, "Rules": point.rules, "Clauses": point.clauses}
            scores = {
                "Accuracy": point.accuracy,
                "AUC": point.auc,
                "R²": point.r_squared,
                "Full matches": point.full_matches,
            }
        case ScorecardPoint():
            sizes = {
                "--max-features": point.max_features,
                "Features": point.features,
                "Bins": point.bins,
                "Cards": point.cards,
            }
            scores = {"AUC": point.auc, "Gini": point.gini}
        case _:
            assert_never(point)
    cells = {heading: str(size) for heading, size in sizes.items()}
    return cells | {heading: f"{s:.3f}" for heading, s in scores.items() if s is not None}
