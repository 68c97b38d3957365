"""Ranks a card's characteristics by how far an applicant's points fall short."""

from collections.abc import Callable, Sequence
from operator import getitem
from typing import TypeAlias

from loe_serve.model.scorecard.cards import Card, Characteristic

Shortfall: TypeAlias = tuple[float, str]
"""The points lost, as a negative number, and the feature's name. So sorting puts the largest loss
first, and equal losses in the order of their names."""


class Shortfalls:
    """The shortfall of every bin of one card. `reference` gives the points to compare with."""

    def __init__(self, card: Card, reference: Callable[[Characteristic], float]) -> None:
        self._by_bin = [_by_bin(own, reference(own)) for own in card.characteristics]

    def of(self, bins: Sequence[int]) -> list[Shortfall]:
        """The shortfalls of an applicant who has these bins, in the order of the card."""
        return [*filter(None, map(getitem, self._by_bin, bins))]


def _by_bin(characteristic: Characteristic, reference: float) -> list[Shortfall | None]:
    """Each bin's shortfall, or None. That of an unseen value is last, where NO_BIN finds it."""
    # The best bin never falls short, even if a stored baseline lies above it.
    enough = min(reference, characteristic.best_points)
    # Rounding lets losses that differ only by floating-point error tie, so that the name decides.
    return [
        (round(points - reference, 6), characteristic.feature) if points < enough else None
        for points in (*(one.points for one in characteristic.bins), characteristic.unseen_points)
    ]
