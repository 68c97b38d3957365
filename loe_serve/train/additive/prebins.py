"""Cuts each feature into prebins: the small pieces that a card's bins are put together from."""

from collections.abc import Collection, Sequence
from decimal import ROUND_FLOOR, Decimal, localcontext

import numpy as np
from numpy.typing import NDArray

from loe_serve.model.cells import Cells
from loe_serve.model.clauses import Clause, all_seen
from loe_serve.model.columns import Column
from loe_serve.model.features import Feature
from loe_serve.model.values import Floats, Indices
from loe_serve.train.thresholds import FINEST_EXPONENT, runs_of

# The tails are cut more finely, because that is where the risk changes fastest.
_QUANTILES = np.r_[0.012, 0.025, np.linspace(0.045, 0.955, 27), 0.975, 0.988]
# One value counts as at most this share of the rows when the quantiles are placed. Otherwise a
# column that is mostly zero would get no cuts among its other values.
_LARGEST_SHARE = 0.06
_MOST_LISTED = 60
_FEWEST_ROWS_LISTED = 3


class Prebins:
    """One feature's prebins: its ranges from lowest to highest, and then its listed values.

    The listed values are missing, the special codes and the categories that training saw. Each is
    a prebin, except that the rarest share one. Categories with a declared order count as ranges.
    """

    def __init__(
        self,
        feature: Feature,
        column: Column,
        sizes: Floats,
        cuts: Sequence[float] | None,
        pooled: Collection[str] = (),
    ) -> None:
        """`sizes` says how much each row counts. `cuts` are the lender's thresholds, if fixed.

        The `pooled` categories join the prebin of the rarest values.
        """
        self.feature = feature
        self.is_fixed = cuts is not None
        if cuts is None and feature.profile.marks:
            ordinary = feature.ordinary(column)
            cuts = round_cuts(column[ordinary], sizes[ordinary])
        self.cells = cells = Cells(feature, cuts or ())
        seen = cells.holding(all_seen(feature))
        in_order = [cells.listed[name] for name in feature.order if name in feature.seen_listed]
        ranges = [[cell] for cell in seen if cell < len(cells.ranges)]
        ranges += runs_of(in_order, _MOST_LISTED)
        self.ranges = len(ranges)
        """How many of the prebins are ranges."""
        rows = np.bincount(cells.indices(column), sizes, len(cells))
        listed = [cell for cell in seen if cell >= len(cells.ranges) and cell not in in_order]
        listed.sort(key=lambda cell: -round(float(rows[cell]), 6))
        rows[[cells.listed[name] for name in pooled]] = 0
        common = [cell for cell in listed[:_MOST_LISTED] if rows[cell] >= _FEWEST_ROWS_LISTED]
        self.members = ranges + [[cell] for cell in sorted(common)]
        """The cells of each prebin."""
        if rare := sorted(set(listed) - set(common)):
            self.members.append(rare)

    def __len__(self) -> int:
        return len(self.members)

    def of(self, column: Column) -> NDArray[np.uint16]:
        """The prebin of each training value."""
        prebin_of_cell = np.zeros(len(self.cells), dtype=np.uint16)
        for prebin, cells in enumerate(self.members):
            prebin_of_cell[cells] = prebin
        return prebin_of_cell.take(self.cells.indices(column))

    def clause(self, prebins: Collection[int] | Indices) -> Clause:
        """The clause that holds in these prebins. The ranges among them must be neighbours."""
        return self.cells.clause({cell for prebin in prebins for cell in self.members[prebin]})


def round_cuts(values: Floats, sizes: Floats) -> list[float]:
    """Round thresholds near the quantiles of some ordinary numbers."""
    distinct, inverse = np.unique(values, return_inverse=True)
    if len(distinct) <= len(_QUANTILES):
        return list(map(roundest, distinct[:-1], distinct[1:]))
    shares = np.bincount(inverse, sizes) / sizes.sum()
    # The cap leaves less than the whole, and the quantiles are spread over what is left.
    capped = np.minimum(shares, _LARGEST_SHARE * shares[shares <= _LARGEST_SHARE].sum() + 1e-12)
    passed = np.round(np.cumsum(capped) / capped.sum(), 9)
    reach = 0.45 * np.gradient(_QUANTILES)
    last = len(distinct) - 1
    lows = np.minimum(np.searchsorted(passed, _QUANTILES - reach), last - 1)
    highs = np.clip(np.searchsorted(passed, _QUANTILES + reach), lows + 1, last)
    # A value that many rows share, such as a balance of 0, gets a cut on each side.
    common = np.flatnonzero(shares > _LARGEST_SHARE)
    beside = np.r_[common[common > 0] - 1, common[common < last]]
    windows = zip(distinct[np.r_[beside, lows]], distinct[np.r_[beside + 1, highs]], strict=True)
    by_split: dict[int, float] = {}
    for low, high in windows:
        cut = roundest(low, high)
        by_split.setdefault(int(np.searchsorted(distinct, cut, side="right")), cut)
    return sorted(by_split.values())


def roundest(low: float, high: float) -> float:
    """The roundest number t with `low <= t < high`, and of several the nearest to the middle.

    Zero is the roundest. Then come multiples of a power of ten or of half of one, such as 1000 and
    then 500, from large to small.
    """
    if low <= 0 < high:
        return 0.0
    with localcontext(prec=800):  # exact for any two float64 values
        start, stop = Decimal(repr(float(low))), Decimal(repr(float(high)))
        middle = (start + stop) / 2
        for exponent in range(max(abs(start), abs(stop)).adjusted(), FINEST_EXPONENT, -1):
            for unit in (Decimal(1).scaleb(exponent), Decimal(5).scaleb(exponent - 1)):
                below = (middle / unit).to_integral_value(ROUND_FLOOR) * unit
                if inside := [t for t in (below, below + unit) if low <= float(t) < high]:
                    return float(min(inside, key=lambda t: abs(t - middle)))
    # Between neighbouring floats, every decimal near the middle may round to `high`.
    return float(low)
