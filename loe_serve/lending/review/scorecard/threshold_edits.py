"""Moves and rounds the thresholds in a scorecard's routes and bins."""

from collections.abc import Callable
from dataclasses import replace

from loe_serve.errors import DataError
from loe_serve.lending.review.scorecard import bins
from loe_serve.lending.review.scorecard.changes import (
    Step,
)
from loe_serve.lending.review.scorecard.in_progress import ScorecardEdit
from loe_serve.lending.review.thresholds import (
    MoveThreshold,
    RoundThresholds,
    as_printed,
    rounded,
    with_thresholds,
)
from loe_serve.model.clauses import Clause
from loe_serve.model.values import number_text


def move_threshold(edit: ScorecardEdit, move: MoveThreshold) -> None:
    """Move one threshold in every route and bin that has it."""

    def new_value(threshold: float) -> float:
        return float(move.new) if threshold == move.old else threshold

    if move.new == move.old:
        raise DataError(f"the old and the new threshold are both {number_text(move.old)}")
    if not _map_thresholds(edit, move.feature, new_value, move.rule_id, may_empty=False):
        where = f"card {move.rule_id} has no" if move.rule_id else "no card has the"
        raise DataError(f"{where} threshold {number_text(move.old)} on {move.feature!r} to change")


def round_thresholds(edit: ScorecardEdit, rounding: RoundThresholds) -> None:
    """Round a feature's thresholds. A bin whose two ends meet is dropped."""
    name, clauses = rounding.feature, list[Clause]()
    for card in (draft.card for draft in edit.chosen(rounding.card)):
        clauses += [
            *card.clauses,
            *(b.clause for own in card.characteristics for b in own.bins),
        ]
    if not any(clause.feature == name and clause.thresholds for clause in clauses):
        raise DataError(f"no bin or route has a threshold on {name!r} to round")
    _map_thresholds(
        edit, name, lambda own: rounded(own, rounding.step), rounding.card, may_empty=True
    )


def _map_thresholds(
    edit: ScorecardEdit,
    name: str,
    new_value: Callable[[float], float],
    card: str | None,
    *,
    may_empty: bool,
) -> bool:
    """Pass a feature's thresholds, in routes and bins, through `new_value`.

    Return whether any changed. With `may_empty`, a bin may lose its range, but a route may not.
    """
    feature, count = edit.feature(name), len(edit.applied)
    new_value = as_printed(new_value)
    with edit.recording(Step.THRESHOLD):
        for draft in edit.chosen(card):
            route = tuple(
                with_thresholds(clause, new_value) if clause.feature == name else clause
                for clause in draft.card.clauses
            )
            if any(c.range and c.range.low >= c.range.high for c in route):
                raise DataError(
                    f"the edit leaves the route of card {edit.number(draft)} "
                    f"an empty range of {name!r}"
                )
            draft.card = replace(draft.card, clauses=route)
            if own := draft.find(name):
                draft.put(bins.moved(own, feature, new_value, may_empty=may_empty))
    return len(edit.applied) > count
