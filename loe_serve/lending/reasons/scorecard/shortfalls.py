"""Ranks a card's characteristics by how far an applicant's points fall short."""

from collections.abc import Callable, Collection, Sequence
from operator import getitem
from typing import TypeAlias

from loe_serve.model.scorecard.cards import Card, Characteristic

Shortfall: TypeAlias = tuple[float, str]
"""The points lost, as a negative number, and the feature's name. So sorting puts the largest loss
first, and equal losses in the order of their names."""


class Shortfalls:
    """The shortfall of every bin of one card. `reference` gives the points to compare with.

    `directed` names the features that have a declared direction.
    """

    def __init__(
        self, card: Card, reference: Callable[[Characteristic], float], directed: Collection[str]
    ) -> None:
        self.by_bin = [_by_bin(own, reference(own)) for own in card.characteristics]
        """For each characteristic, the shortfall of each bin and last of a value in none."""
        for own, shortfalls in zip(card.characteristics, self.by_bin, strict=True):
            if own.feature in directed:
                # "Too many arrears" is untrue of someone with none, even if "missing" earns more.
                for position in _best_ranges(own):
                    shortfalls[position] = None

    def of(self, bins: Sequence[int]) -> list[Shortfall]:
        """The shortfalls of an applicant who has these bins, in the order of the card."""
        return [*filter(None, map(getitem, self.by_bin, bins))]


def _by_bin(characteristic: Characteristic, reference: float) -> list[Shortfall | None]:
    """Each bin's shortfall, or None. That of an unseen value is last, where NO_BIN finds it."""
    # The best bin never falls short, even if a stored baseline lies above it.
    enough = min(reference, characteristic.best_points)
    # Rounding lets losses that differ only by floating-point error tie, so that the name decides.
    return [
        (round(points - reference, 6), characteristic.feature) if points < enough else None
        for points in (*(one.points for one in characteristic.bins), characteristic.unseen_points)
    ]


def _best_ranges(characteristic: Characteristic) -> list[int]:
    """The positions of the bins that earn the most among those that hold ordinary numbers."""
    points = {at: one.points for at, one in enumerate(characteristic.bins) if one.clause.range}
    return [at for at, earned in points.items() if earned == max(points.values())]
