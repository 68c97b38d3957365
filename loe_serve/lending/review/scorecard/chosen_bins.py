"""Builds the changes to a card from the positions of the bins that a person chose.

A change names a bin by a value that it holds. Here a bin is named by its position instead.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import pairwise

from loe_serve.errors import DataError
from loe_serve.lending.review.scorecard.bins import range_positions
from loe_serve.lending.review.scorecard.changes import MergeBins, Refit, SetPoints, SplitBin
from loe_serve.model.clauses import Clause
from loe_serve.model.features import Feature
from loe_serve.model.scorecard.cards import Card, Characteristic
from loe_serve.model.values import Value, number_text


@dataclass(frozen=True)
class Boundary:
    """The threshold at which two bins meet, with the positions of those bins."""

    threshold: float
    below: int
    above: int


@dataclass(frozen=True)
class ChosenCharacteristic:
    """One characteristic on the card with this `number`, from 1. Bins count from 0."""

    number: int
    characteristic: Characteristic
    feature: Feature

    @property
    def boundaries(self) -> list[Boundary]:
        """The places where two ranges meet, from the lowest to the highest."""
        ranges = [(at, self.clause(at).range) for at in range_positions(self.characteristic)]
        return [
            Boundary(lower.high, below, above)
            for (below, lower), (above, upper) in pairwise(ranges)
            if lower and upper and lower.high == upper.low
        ]

    def clause(self, position: int) -> Clause:
        """The clause of the bin at a position."""
        bins = self.characteristic.bins
        if not 0 <= position < len(bins):
            raise DataError(f"{self.feature.name!r} has no bin {position + 1}")
        return bins[position].clause

    def separable(self, position: int) -> list[Value]:
        """The categories, codes and missing that can be taken out of a bin and leave some of it."""
        clause = self.clause(position)
        values: list[Value] = [*clause.values, *([None] if clause.missing else [])]
        return values if clause.range or len(values) > 1 else []

    def merging(self, positions: Collection[int]) -> MergeBins:
        """The change that joins the bins at these positions."""
        if len(set(positions)) < 2:
            raise DataError("choose two or more bins to merge")
        ranges = range_positions(self.characteristic)
        ranks = [rank for rank, position in enumerate(ranges) if position in positions]
        if ranks and ranks[-1] - ranks[0] >= len(ranks):
            raise DataError("only neighbouring ranges can merge; choose the bins between them too")
        values = tuple(map(self._value_in, positions))
        return MergeBins(self.feature.name, values, str(self.number))

    def cutting(self, position: int, cut: float) -> SplitBin:
        """The change that cuts a bin's range in two. `cut` becomes the top of the lower part."""
        clause, shown = self.clause(position), number_text(cut)
        if not (clause.range and clause.range.low < cut < clause.range.high):
            raise DataError(f"{shown} is not inside the bin {clause.text(self.feature)!r}")
        if cut in self.feature.special_values:
            raise DataError(f"{shown} is a special code of {self.feature.name!r}; cut beside it")
        return SplitBin(self.feature.name, (cut,), str(self.number))

    def separating(self, position: int, places: Collection[int]) -> SplitBin:
        """The change that moves the values at these places in `separable` to a new bin."""
        offered = self.separable(position)
        values = tuple(value for place, value in enumerate(offered) if place in places)
        if not values:
            raise DataError("choose the values to take out of the bin")
        if len(values) == len(offered) and not self.clause(position).range:
            raise DataError("leave at least one value in the bin")
        return SplitBin(self.feature.name, values, str(self.number))

    def setting(self, points: Mapping[int, int]) -> list[SetPoints]:
        """The changes that give the bins at these positions these points."""
        name, card = self.feature.name, str(self.number)
        return [SetPoints(name, self._value_in(at), own, card) for at, own in points.items()]

    def _value_in(self, position: int) -> Value:
        clause = self.clause(position)
        if clause.values:
            return clause.values[0]
        if clause.missing or clause.range is None:
            return None
        value = math.nextafter(clause.range.low, math.inf)
        while value in self.feature.special_values:
            value = math.nextafter(value, math.inf)
        return value


def refit_keeping(
    number: int, card: Card, features: Mapping[str, Feature], kept: Collection[str]
) -> list[SetPoints | Refit]:
    """The changes that refit a card, but leave the points of the `kept` characteristics alone."""
    changes: list[SetPoints | Refit] = []
    for own in card.characteristics:
        if own.feature in kept:
            chosen = ChosenCharacteristic(number, own, features[own.feature])
            changes += chosen.setting({at: one.points for at, one in enumerate(own.bins)})
    return [*changes, Refit(str(number))]
