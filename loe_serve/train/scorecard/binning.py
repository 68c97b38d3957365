"""Merges prebins into bins, and drops features, until a card is within its limits."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dger

from loe_serve.errors import DataError
from loe_serve.model.values import Flags, Floats, Indices
from loe_serve.train.additive.table import BinnedTable, Quadratic
from loe_serve.train.additive.teacher import inverse
from loe_serve.train.scorecard.shapes import PLAIN_DEVIATIONS

# A light pull toward the teacher. It settles what the rows cannot, such as a prebin with no rows.
_RIDGE = 0.05
# Special codes and missing are pulled harder, by this share of their rows' weight. A code such as
# "no record" often fills many features at once, and its effect could otherwise land in any of them.
_LISTED_PULL = 0.05
# A line of the card that saves less deviance than this is not worth printing.
_LEAST_WORTH = 0.1


@dataclass(frozen=True)
class CardLimits:
    """What one card must keep to. Features are positions in the card's table."""

    max_features: int
    max_bins: int
    smallest_bin: float
    forced: Collection[int]


class _Merges(NamedTuple):
    """Every merge that is possible, with an entry for each in each array."""

    first: Indices
    second: Indices
    feature: Indices
    is_free: Flags
    """False if the lender fixed the cut between the two bins."""
    rise: Floats
    """The second bin's effect less the first's."""
    cost: Floats
    """The deviance that the merge adds."""


class Binning:
    """The bins of one card, with the effects that fit them best.

    It starts with each prebin as a bin, and a bin is known by its first prebin. Merging two bins
    forces their effects to be equal. Under a quadratic loss that adds
    `difference ** 2 / variance of the difference` to the deviance, and all other effects adjust by
    a known amount. So the cost of each possible merge allows for what other features can make up.
    """

    def __init__(
        self, table: BinnedTable, steps: Indices, prior: Floats, limits: CardLimits
    ) -> None:
        """`steps` are from `allowed_steps`, and `prior` holds the teacher's effects."""
        self._table, self._steps, self._prior, self._limits = table, steps, prior, limits
        self.effects = prior
        self._covariance = np.empty((0, 0))
        self._bin_of = np.arange(table.width)
        counted = (table.sizes, table.weights, table.weights * table.is_bad)
        self._totals = np.array([table.sums(values) for values in counted])
        """Each bin's size, weight, and weight of bad rows."""
        self._is_code = np.zeros(table.width, dtype=bool)
        """Whether a prebin holds the missing values or a special code of a number."""
        for prebins, span in zip(table.prebins, table.spans, strict=True):
            self._is_code[span.start + prebins.ranges : span.stop] = prebins.ranges > 0
        features = range(len(table.prebins))
        self._pairs = [self._mergeable(feature) for feature in features]
        self._lines = np.array([self._lines_of(feature) for feature in features], dtype=np.intp)

    def refit(self, loss: Quadratic) -> None:
        """Fit the present bins to a new loss."""
        _, positions = np.unique(self._bin_of, return_inverse=True)
        members = np.eye(positions.max() + 1)[positions]
        ridge = _RIDGE + _LISTED_PULL * self._is_code * loss.curvature.diagonal()
        curvature = loss.curvature + np.diag(ridge)
        self._covariance = inverse(members.T @ curvature @ members)[np.ix_(positions, positions)]
        self.effects = self._covariance @ (loss.pull + ridge * self._prior)

    def reduce(self) -> None:
        """Merge and drop until every limit holds and every bin that is left is worth its line."""
        while True:
            merges = self._possible_merges()
            if (chosen := self._required_merge(merges)) is None:
                if len(used := self.used()) > self._limits.max_features:
                    optional = (at for at in used if at not in self._limits.forced)
                    self._drop(min(optional, key=self.worth))
                    continue
                if (chosen := self._cheap_merge(merges)) is None:
                    return
            self._tie(merges.first[chosen], merges.second[chosen])
            self._note_change(merges.feature[chosen])

    def used(self) -> list[int]:
        """The features that are on the card."""
        return [int(feature) for feature in np.flatnonzero(self._lines)]

    def worth(self, feature: int) -> float:
        """The deviance that the card would gain without this feature."""
        first, *others = self._bins(feature)
        rows = self._covariance[others] - self._covariance[first]
        differences = self.effects[others] - self.effects[first]
        variances = rows[:, others] - rows[:, [first]]
        return round(float(differences @ np.linalg.solve(variances, differences)), 9)

    def _required_merge(self, merges: _Merges) -> int | None:
        """A merge that removes a fault, if the card has one.

        The faults are mended in this order: a step between ranges that goes the wrong way, a bin
        that is too small, and a listed value whose effect contradicts what its bad rate shows.
        """
        steps = self._steps[merges.second]
        if (is_wrong := steps * merges.rise < 0).any():
            return int(np.argmax(np.where(is_wrong, merges.cost, -1)))
        sizes, weights, bads = self._totals[:, [merges.first, merges.second]]
        is_small = sizes < self._limits.smallest_bin - 1e-6
        # A small range joins a neighbouring range. Beside a code it would still be a sliver.
        joins_a_code = self._is_code[merges.second] & ~self._is_code[merges.first]
        is_faulty = merges.is_free & (is_small[1] | (is_small[0] & ~joins_a_code))
        if not is_faulty.any():
            is_faulty = merges.is_free & is_small[0]
        if not is_faulty.any():
            weights = weights + 1e-9
            rates, pooled = bads / weights, bads.sum(axis=0) / weights.sum(axis=0)
            errors = np.sqrt(pooled * (1 - pooled) * (1 / weights).sum(axis=0) + 1e-12)
            deviations = np.sign(merges.rise) * (rates[1] - rates[0]) / errors
            is_faulty = merges.is_free & (steps == 0) & (deviations < -PLAIN_DEVIATIONS)
        return int(np.argmin(np.where(is_faulty, merges.cost, np.inf))) if is_faulty.any() else None

    def _cheap_merge(self, merges: _Merges) -> int | None:
        """The cheapest merge, if the card is too long or if that merge costs next to nothing."""
        # A feature's last merge takes it off the card, which saves two lines.
        is_last = self._lines[merges.feature] == 2
        is_forced = np.isin(merges.feature, list(self._limits.forced))
        costs = np.where(is_last, merges.cost / 2, merges.cost)
        costs[~merges.is_free | (is_last & is_forced)] = np.inf
        is_too_long = self._lines.sum() > self._limits.max_bins
        if costs.min(initial=np.inf) < (np.inf if is_too_long else _LEAST_WORTH):
            return int(np.argmin(costs))
        if is_too_long:
            raise DataError(
                f"the forced features and fixed cuts need {self._lines.sum()} bins, "
                f"but max_bins is {self._limits.max_bins}"
            )
        return None

    def _possible_merges(self) -> _Merges:
        first, second, feature, is_free = np.hstack([np.empty((4, 0), np.intp), *self._pairs])
        covariance, rise = self._covariance, self.effects[second] - self.effects[first]
        variances = (
            covariance[first, first] + covariance[second, second] - 2 * covariance[first, second]
        )
        # Rounded, so that the last bits of a sum do not decide between two merges that tie.
        cost = np.round(rise**2 / variances, 9)
        return _Merges(first, second, feature, is_free == 1, np.round(rise, 9), cost)

    def _drop(self, feature: int) -> None:
        first, *others = self._bins(feature)
        for other in others:
            self._tie(first, other)
        self._note_change(feature)

    def _tie(self, first: int, second: int) -> None:
        """Make two bins one, and move every effect to its best value under that constraint."""
        direction = self._covariance[first] - self._covariance[second]
        scaled = direction / (direction[first] - direction[second])
        self.effects = self.effects - scaled * (self.effects[first] - self.effects[second])
        # This is `covariance -= outer(scaled, direction)`, without the large temporary matrix.
        self._covariance = dger(-1.0, direction, scaled, a=self._covariance.T, overwrite_a=True).T
        self._bin_of[self._bin_of == second] = first
        self._totals[:, first] += self._totals[:, second]

    def _note_change(self, feature: int) -> None:
        self._pairs[feature] = self._mergeable(feature)
        self._lines[feature] = self._lines_of(feature)

    def _bins(self, feature: int) -> Indices:
        return np.unique(self._bin_of[self._table.spans[feature]])

    def _lines_of(self, feature: int) -> int:
        """The lines that a feature takes on the card. Each range that the lender fixed has one."""
        prebins, bins = self._table.prebins[feature], self._bins(feature)
        if prebins.is_fixed:
            first_listed = self._table.spans[feature].start + prebins.ranges
            return prebins.ranges + int((bins >= first_listed).sum())
        return len(bins) if len(bins) > 1 or feature in self._limits.forced else 0

    def _mergeable(self, feature: int) -> Indices:
        """The pairs of a feature's bins that can merge, as the first four fields of `_Merges`.

        Ranges can merge with their neighbours, and a bin of listed values with any other.
        """
        prebins, bins = self._table.prebins[feature], self._bins(feature)
        ranges = np.searchsorted(bins, self._table.spans[feature].start + prebins.ranges)
        low, high = np.triu_indices(len(bins), 1)
        kept = (high >= ranges) | (high == low + 1)
        low, high = low[kept], high[kept]
        is_free = (high >= ranges) | (not prebins.is_fixed)
        return np.array([bins[low], bins[high], np.full(len(low), feature), is_free])
