"""Finds the rows that a scorecard's routes take, and the cards that share a threshold."""

from collections.abc import Sequence

from loe_serve.model.clauses import Clause, all_hold
from loe_serve.model.columns import Columns
from loe_serve.model.scorecard.cards import Card
from loe_serve.model.values import Flags


def rows_passing(earlier: Sequence[Card], clauses: Sequence[Clause], columns: Columns) -> Flags:
    """The rows that none of the earlier cards takes, and for which all of the clauses hold."""
    rows = all_hold(clauses, columns)
    for card in earlier:
        rows &= ~all_hold(card.clauses, columns)
    return rows


def cards_sharing(cards: Sequence[Card], feature: str, threshold: float) -> list[int]:
    """The numbers, from 1, of the cards that have this threshold in their route or in a bin."""

    def has_it(card: Card) -> bool:
        in_bins = (one.clause for own in card.characteristics for one in own.bins)
        clauses = (*card.clauses, *in_bins)
        return any(own.feature == feature and threshold in own.thresholds for own in clauses)

    return [number for number, card in enumerate(cards, 1) if has_it(card)]
