"""Counts a column's outcomes in coarse bins, and measures how well those bins tell them apart."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from loe_serve.lending.policy.evidence import plain_trend
from loe_serve.model.values import Floats, Indices
from loe_serve.screening.rare import RARE_ROWS

_ROWS_PER_RANGE, _FEWEST_RANGES, _MOST_RANGES = 100, 4, 20


@dataclass(frozen=True)
class BinCounts:
    """The rows of each class in each bin of one column. Each array is (bins, classes)."""

    ranges: Floats
    """The ranges of a number, from lowest to highest."""
    listed: Floats
    """Each special code or category. The rare categories share one bin."""
    missing: Floats
    """One bin, for the rows with no value."""

    @classmethod
    def of_numbers(
        cls, column: Floats, codes: Collection[float], y: Indices, classes: int
    ) -> "BinCounts":
        """Cut numbers at their quantiles. `y` holds each row's class."""
        is_missing, is_code = np.isnan(column), np.isin(column, list(codes))
        is_ordinary = ~is_missing & ~is_code
        ordered = np.sort(column[is_ordinary])
        count = min(max(len(ordered) // _ROWS_PER_RANGE, _FEWEST_RANGES), _MOST_RANGES)
        marks = ordered[np.arange(1, count) * len(ordered) // count] if len(ordered) else ordered
        # A value that fills a whole range, such as a balance of 0, gets a cut on each side.
        common = marks[1:][marks[1:] == marks[:-1]]
        cuts = np.unique(np.r_[marks, np.nextafter(common, -np.inf)])
        return cls(
            _counted(np.searchsorted(cuts, column[is_ordinary]), y[is_ordinary], classes),
            _counted(np.unique(column[is_code], return_inverse=True)[1], y[is_code], classes),
            np.bincount(y[is_missing], minlength=classes)[None].astype(float),
        )

    @classmethod
    def of_categories(cls, codes: Indices, y: Indices, classes: int) -> "BinCounts":
        """Count categories, given as numbers from 0 up and -1 for missing."""
        counts = _counted(codes[codes >= 0], y[codes >= 0], classes)
        is_rare = counts.sum(axis=1) < min(RARE_ROWS, len(y) / 20)
        return cls(
            counts[:0],
            np.vstack([counts[~is_rare], counts[is_rare].sum(axis=0)]),
            np.bincount(y[codes < 0], minlength=classes)[None].astype(float),
        )

    @property
    def all(self) -> Floats:
        """Every bin that has rows."""
        bins = np.vstack([self.ranges, self.listed, self.missing])
        return np.asarray(bins[bins.any(axis=1)])

    def information_value(self) -> float:
        """For two classes, the sum over the bins of `(goods - bads) * ln(goods / bads)`.

        Goods and bads are the bin's shares of each class. Half a row is added to every count, so
        that a bin of only one class has a large value and not an infinite one.
        """
        counts = self.all + 0.5
        first, second = (counts / counts.sum(axis=0)).T
        return float(((first - second) * np.log(first / second)).sum())

    def trend(self, of_class: int) -> int:
        """1 if a class's rate plainly rises along the ranges, -1 if it plainly falls, or else 0."""
        return plain_trend(self.ranges.sum(axis=1), self.ranges[:, of_class])

    def auc(self) -> float:
        """The AUC of the bins' rates for each class against the rest, averaged over the rows."""
        bins = self.all
        rows, totals = bins.sum(axis=1), bins.sum(axis=0)
        total = 0.0
        for own in bins.T[(totals > 0) & (totals < totals.sum())]:
            order = np.argsort(own / rows)
            others = (rows - own)[order]
            total += own[order] @ (others.cumsum() - others / 2) / others.sum()
        return float(total / totals.sum())


def _counted(bins: Indices, y: Indices, classes: int) -> Floats:
    """The rows of each class in each bin that has any."""
    size = (bins.max(initial=-1) + 1) * classes
    counts = np.bincount(bins * classes + y, minlength=size).reshape(-1, classes)
    return np.asarray(counts[counts.any(axis=1)], dtype=float)
