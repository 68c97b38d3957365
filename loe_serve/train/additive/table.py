"""The training rows as prebin numbers, and the sums over them that logistic regression needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from loe_serve.model.values import Flags, Floats, Indices
from loe_serve.train.additive.prebins import Prebins
from loe_serve.train.compiling import cached_njit

Codes = NDArray[np.uint16]


@dataclass(frozen=True)
class Quadratic:
    """Approximates a model's log loss by `effects' @ curvature @ effects / 2 - pull @ effects`."""

    curvature: Floats
    pull: Floats


@dataclass(frozen=True)
class BinnedTable:
    """Rows whose every feature is replaced by its prebin.

    An additive model of the table is one vector of *effects*: the intercept, and then an effect for
    each prebin of each feature. A row's log-odds of the bad outcome is the sum of its effects.
    """

    prebins: Sequence[Prebins]
    codes: Codes
    """(rows, features): each value's prebin within its feature."""
    is_bad: Floats
    weights: Floats
    """Scaled to sum to the number of independent rows that would be as informative."""
    sizes: Floats
    """How much each row counts toward the smallest size of a bin."""

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def starts(self) -> Indices:
        """Where each feature's effects start, and then where the last one's end."""
        return np.cumsum([1, *map(len, self.prebins)])

    @cached_property
    def spans(self) -> list[slice]:
        """The positions of each feature's effects."""
        return [slice(start, end) for start, end in pairwise(self.starts.tolist())]

    @property
    def width(self) -> int:
        """The number of effects."""
        return int(self.starts[-1])

    def take(self, rows: Flags | Indices) -> "BinnedTable":
        """The table of some of the rows."""
        parts = (own[rows] for own in (self.is_bad, self.weights, self.sizes))
        return BinnedTable(self.prebins, self.codes[rows], *parts)

    def keep(self, features: Sequence[int]) -> "BinnedTable":
        """The table of some of the features."""
        codes = np.ascontiguousarray(self.codes[:, list(features)])
        return replace(self, prebins=[self.prebins[own] for own in features], codes=codes)

    def positions(self, features: Sequence[int]) -> Indices:
        """Where the effects of the table `keep(features)` are among this table's."""
        return np.ravel(np.r_[(0, *(self.spans[own] for own in features))])

    def log_odds(self, effects: Floats) -> Floats:
        """Each row's sum of effects."""
        return np.asarray(_row_sums(self.codes, self.starts, effects))

    def sums(self, values: Floats) -> Floats:
        """Add up one value for each row: over all rows, and then over the rows of each prebin."""
        return np.asarray(_prebin_sums(self.codes, self.starts, values))

    def quadratic(self, labels: Floats, log_odds: Floats, offset: Floats | float = 0) -> Quadratic:
        """Expand the log loss of `labels` to second order around the rows' present `log_odds`.

        The `offset` is the part of the log-odds that does not come from the effects.
        """
        risk = expit(log_odds)
        variances = self.weights * risk * (1 - risk)
        upper = _pair_sums(self.codes, self.starts, variances)
        curvature = upper + upper.T
        curvature[0] = curvature[:, 0] = own = self.sums(variances)
        np.fill_diagonal(curvature, own)
        pull = self.sums(variances * (log_odds - offset) + self.weights * (labels - risk))
        return Quadratic(curvature, pull)


@cached_njit(nogil=True)
def _row_sums(codes: Codes, starts: Indices, effects: Floats) -> Floats:
    sums = np.empty(len(codes))
    for row in range(len(codes)):
        total = effects[0]
        for feature in range(codes.shape[1]):
            total += effects[starts[feature] + codes[row, feature]]
        sums[row] = total
    return sums


@cached_njit(nogil=True)
def _prebin_sums(codes: Codes, starts: Indices, values: Floats) -> Floats:
    sums = np.zeros(starts[-1])
    for row in range(len(codes)):
        sums[0] += values[row]
        for feature in range(codes.shape[1]):
            sums[starts[feature] + codes[row, feature]] += values[row]
    return sums


@cached_njit(nogil=True)
def _pair_sums(codes: Codes, starts: Indices, values: Floats) -> Floats:
    """The sum of the values for each pair of prebins of different features, above the diagonal."""
    sums = np.zeros((starts[-1], starts[-1]))
    # One first feature at a time, so that the part of the result in use stays in the cache.
    for first in range(codes.shape[1]):
        for row in range(len(codes)):
            line, value = starts[first] + codes[row, first], values[row]
            for second in range(first + 1, codes.shape[1]):
                sums[line, starts[second] + codes[row, second]] += value
    return sums
