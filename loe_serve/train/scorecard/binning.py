"""Merges prebins into bins, and drops features, until a card is within its limits."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from scipy.linalg.blas import dger

from loe_serve.errors import DataError
from loe_serve.model.values import Floats, Indices
from loe_serve.train.scorecard.table import BinnedTable, Quadratic
from loe_serve.train.scorecard.teacher import inverse

B = dict(least=0.3, feature=1.0, ridge=0.05)


@dataclass(frozen=True)
class CardLimits:
    """What one card must keep to. Features are positions in the card's table."""

    max_features: int
    max_bins: int
    smallest_bin: float
    forced: Collection[int]


class Binning:
    """The bins of one card, with the effects that fit them best.

    It starts with each prebin as a bin. Merging two bins forces their effects to be equal. Under a
    quadratic loss that adds `difference ** 2 / variance of the difference` to the deviance, and
    all other effects adjust by a known amount. So the cost of every possible merge is exact, and
    allows for what the other features can make up.
    """

    def __init__(
        self, table: BinnedTable, steps: Indices, prior: Floats, limits: CardLimits
    ) -> None:
        """`steps` are from `allowed_steps`. A prebin with no rows stays near its `prior` effect."""
        self._table, self._steps, self._prior, self._limits = table, steps, prior, limits
        self.bin_of = np.arange(table.width)
        """For each prebin, the first prebin of its bin."""
        self.effects = prior
        self._covariance = np.empty((0, 0))
        self._sizes = table.sums(table.sizes)
        self._pairs = [self._mergeable(feature) for feature in range(len(table.prebins))]

    def refit(self, loss: Quadratic) -> None:
        """Fit the present bins to a new loss."""
        _, positions = np.unique(self.bin_of, return_inverse=True)
        members = np.eye(positions.max() + 1)[positions]
        ridge = np.full(len(positions), B["ridge"])
        covariance = inverse(members.T @ (loss.curvature + np.diag(ridge)) @ members)
        self._covariance = covariance[np.ix_(positions, positions)]
        self.effects = self._covariance @ (loss.pull + ridge * self._prior)

    def reduce(self) -> None:
        """Merge and drop until every limit holds and every bin that is left is worth its line."""
        while self._merge_a_fault() or self._drop_a_feature() or self._merge_the_cheapest():
            pass

    def bins(self, feature: int) -> list[Indices]:
        """The prebins of each bin of a feature, counted within the feature."""
        own = self.bin_of[self._table.spans[feature]]
        return [np.flatnonzero(own == first) for first in np.unique(own)]

    def used(self) -> list[int]:
        """The features that are on the card."""
        forced = self._limits.forced
        return [at for at, pairs in enumerate(self._pairs) if pairs.size or at in forced]

    def drop_cost(self, feature: int) -> float:
        """The deviance that the card would gain without this feature."""
        first, *others = np.unique(self.bin_of[self._table.spans[feature]])
        rows = self._covariance[others] - self._covariance[first]
        differences = self.effects[others] - self.effects[first]
        variances = rows[:, others] - rows[:, [first]]
        return round(float(differences @ np.linalg.solve(variances, differences)), 9)

    def _merge_a_fault(self) -> bool:
        """Merge two ranges whose effects go the wrong way or, if there are none, a small bin."""
        pairs, costs = self._costs()
        first, second, step, feature, is_free = pairs
        is_wrong = step * np.round(self.effects[second] - self.effects[first], 9) < 0
        if is_wrong.any():
            return self._merge(*pairs[:, np.argmax(np.where(is_wrong, costs, -1))])
        smaller = np.minimum(self._sizes[first], self._sizes[second])
        is_small = (smaller < self._limits.smallest_bin - 1e-6) & (is_free == 1)
        if is_small.any():
            return self._merge(*pairs[:, np.argmin(np.where(is_small, costs, np.inf))])
        return False

    def _drop_a_feature(self) -> bool:
        """Drop the least useful feature, if there are too many."""
        used, limits = self.used(), self._limits
        if len(used) <= limits.max_features:
            return False
        self._drop(min((at for at in used if at not in limits.forced), key=self.drop_cost))
        return True

    def _merge_the_cheapest(self) -> bool:
        """Make the cheapest merge, if the card is too long or the merge costs next to nothing."""
        pairs, costs = self._costs()
        lines = np.array([self._lines(at) for at in range(len(self._pairs))])
        feature, is_free = pairs[3:]
        # A feature's last merge takes it off the card, which saves two lines.
        is_last = lines[feature] == 2
        may_merge = (is_free == 1) & ~(is_last & np.isin(feature, list(self._limits.forced)))
        costs = np.where(may_merge, np.where(is_last, costs / 2, costs), np.inf)
        is_too_long = lines.sum() > self._limits.max_bins
        if may_merge.any() and (is_too_long or costs.min() < B["least"]):
            return self._merge(*pairs[:, np.argmin(costs)])
        if is_too_long:
            raise DataError(
                f"the forced features and fixed cuts need {lines.sum()} bins, "
                f"but a card may have {self._limits.max_bins}; raise max_bins"
            )
        return False

    def _lines(self, feature: int) -> int:
        """The lines that a feature takes on the card. Each range that the lender fixed has one."""
        prebins, span = self._table.prebins[feature], self._table.spans[feature]
        own = self.bin_of[span].tolist()
        if prebins.is_fixed:
            return prebins.ranges + len(set(own) - set(own[: prebins.ranges]))
        count = len(set(own))
        return count if count > 1 or feature in self._limits.forced else 0

    def _costs(self) -> tuple[Indices, Floats]:
        pairs = np.concatenate([np.empty((5, 0), dtype=np.intp), *self._pairs], axis=1)
        first, second, covariance = pairs[0], pairs[1], self._covariance
        variances = covariance[first, first] + covariance[second, second]
        variances -= 2 * covariance[first, second]
        # Rounded, so that the last bits of a sum do not decide between two merges that tie.
        return pairs, np.round((self.effects[first] - self.effects[second]) ** 2 / variances, 9)

    def _merge(self, first: int, second: int, _step: int, feature: int, _is_free: int) -> bool:
        self._tie(first, second)
        self._pairs[feature] = self._mergeable(feature)
        return True

    def _drop(self, feature: int) -> None:
        first, *others = np.unique(self.bin_of[self._table.spans[feature]])
        for other in others:
            self._tie(first, other)
        self._pairs[feature] = self._mergeable(feature)

    def _tie(self, first: int, second: int) -> None:
        """Make two bins one, and move every effect to its best value under that constraint."""
        direction = self._covariance[first] - self._covariance[second]
        scaled = direction / (direction[first] - direction[second])
        self.effects = self.effects - scaled * (self.effects[first] - self.effects[second])
        # In place, as the matrix is large: covariance -= outer(scaled, direction).
        dger(-1.0, direction, scaled, a=self._covariance.T, overwrite_a=True)
        self.bin_of[self.bin_of == second] = first
        self._sizes[first] += self._sizes[second]

    def _mergeable(self, feature: int) -> Indices:
        """The pairs of a feature's bins that can merge, one to a column.

        Ranges can merge with their neighbours, and a bin of listed values with any other. A column
        holds the two bins, the step that is allowed between them or 0, the feature, and whether the
        merge is free to choose. It is not if the lender fixed the cut between them.
        """
        prebins, span = self._table.prebins[feature], self._table.spans[feature]
        bins = np.unique(self.bin_of[span])
        ranges = int(np.searchsorted(bins, span.start + prebins.ranges))
        low, high = np.triu_indices(len(bins), 1)
        kept = (high >= ranges) | (high == low + 1)
        low, high = low[kept], high[kept]
        is_free = (high >= ranges) | (not prebins.is_fixed)
        owner = np.full(len(low), feature)
        return np.array([bins[low], bins[high], self._steps[bins[high]], owner, is_free])
