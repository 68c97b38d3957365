"""How well risks rank the bad outcomes above the good ones: Gini and KS, with 95% intervals.

Every function takes arrays with one entry for each row. A higher risk must mean a worse applicant,
and no risk may be NaN. Weights are sampling weights above 0, so their unit does not matter.
"""

import math
from dataclasses import dataclass

import numpy as np

from loe_serve.evaluation.intervals import Z_95, Estimate, effective_rows, wilson_interval
from loe_serve.model.values import Flags, Floats

# A variance needs two rows. With uneven weights, two rows count as a little less than two.
_FEWEST_ROWS = 1.5
_ROUNDING_ERROR = 1e-9


@dataclass(frozen=True)
class Discrimination:
    """Gini and KS of one set of rows. Both are None unless the rows hold both outcomes."""

    gini: Estimate | None
    ks: Estimate | None


def discrimination(risks: Floats, is_bad: Flags, weights: Floats | None = None) -> Discrimination:
    """Measure both `gini` and `ks`, and sort the risks only once."""
    if not _has_both(is_bad):
        return Discrimination(None, None)
    ranking = _Ranking(risks, is_bad, weights)
    return Discrimination(ranking.gini(), ranking.ks())


def gini(risks: Floats, is_bad: Flags, weights: Floats | None = None) -> Estimate | None:
    """Give 2 * AUC - 1, or None unless the rows hold both outcomes. A tie counts as half.

    The interval uses DeLong's variance on the logit of the AUC, so it stays within -1 to 1. There
    is none if an outcome has a single row, or if the ranking is perfect.
    """
    return _Ranking(risks, is_bad, weights).gini() if _has_both(is_bad) else None


def ks(risks: Floats, is_bad: Flags, weights: Floats | None = None) -> Estimate | None:
    """Give the widest gap between the cumulative shares of the goods and of the bads.

    It is None unless the rows hold both outcomes. The interval is Newcombe's for the difference of
    the two shares, at the risk where the gap is widest.
    """
    return _Ranking(risks, is_bad, weights).ks() if _has_both(is_bad) else None


def gini_difference(
    risks: Floats, other_risks: Floats, is_bad: Flags, weights: Floats | None = None
) -> Estimate | None:
    """Give the Gini of `risks` minus that of `other_risks`, which score the same rows.

    The interval is DeLong's for paired scores. The result is None unless the rows hold both
    outcomes, and has no interval if an outcome has a single row.
    """
    if not _has_both(is_bad):
        return None
    first, second = _Ranking(risks, is_bad, weights), _Ranking(other_risks, is_bad, weights)
    difference = 2 * (first.auc - second.auc)
    error = first.standard_error(first.deviations() - second.deviations())
    if error is None:
        return Estimate(difference)
    return Estimate(difference, difference - 2 * Z_95 * error, difference + 2 * Z_95 * error)


def gini_change(before: Estimate | None, after: Estimate | None) -> Estimate | None:
    """Give `after` minus `before`, for the Ginis of two sets of rows that share no row."""
    return None if before is None or after is None else _difference(after, before)


def _difference(first: Estimate, second: Estimate) -> Estimate:
    """Subtract independent estimates. Each bound combines the two margins that point its way."""
    value = first.value - second.value
    if first.low is None or first.high is None or second.low is None or second.high is None:
        return Estimate(value)
    below = math.hypot(first.value - first.low, second.high - second.value)
    above = math.hypot(first.high - first.value, second.value - second.low)
    return Estimate(value, value - below, value + above)


def _has_both(is_bad: Flags) -> bool:
    return bool(is_bad.any() and not is_bad.all())


class _Ranking:
    """The share of the goods and of the bads at each distinct risk, from the lowest risk up."""

    def __init__(self, risks: Floats, is_bad: Flags, weights: Floats | None) -> None:
        self.is_bad = is_bad = np.asarray(is_bad, dtype=bool)
        weights = np.ones(len(is_bad)) if weights is None else weights
        self.level = np.unique(risks, return_inverse=True)[1]
        self.share = weights / np.where(is_bad, weights[is_bad].sum(), weights[~is_bad].sum())
        """Each row's share of the weight of its own outcome."""
        self.bad_rows = effective_rows(self.share[is_bad])
        self.good_rows = effective_rows(self.share[~is_bad])
        bads = np.bincount(self.level, self.share * is_bad)
        goods = np.bincount(self.level, self.share * ~is_bad)
        self.bads_up_to, self.goods_up_to = bads.cumsum(), goods.cumsum()
        self.goods_below = self.goods_up_to - goods / 2
        self.bads_above = 1 - self.bads_up_to + bads / 2
        self.auc = float(np.clip(bads @ self.goods_below, 0, 1))

    def deviations(self) -> Floats:
        """For each row, the share of the other outcome that it is ranked rightly against, - AUC."""
        right = np.where(self.is_bad, self.goods_below[self.level], self.bads_above[self.level])
        return np.asarray(right - self.auc)

    def standard_error(self, deviations: Floats) -> float | None:
        """DeLong's standard error: the variances of the two outcomes' mean deviations, summed."""
        if min(self.bad_rows, self.good_rows) < _FEWEST_ROWS:
            return None
        squares = (self.share * deviations) ** 2
        of_bads = squares[self.is_bad].sum() * self.bad_rows / (self.bad_rows - 1)
        of_goods = squares[~self.is_bad].sum() * self.good_rows / (self.good_rows - 1)
        return math.sqrt(of_bads + of_goods)

    def gini(self) -> Estimate:
        error, spread = self.standard_error(self.deviations()), self.auc * (1 - self.auc)
        if error is None or spread < _ROUNDING_ERROR:
            return Estimate(2 * self.auc - 1)
        logit, half_width = math.log(self.auc / (1 - self.auc)), Z_95 * error / spread
        # The Gini of an AUC whose logit is x is tanh(x / 2).
        low, high = (math.tanh((logit + sign * half_width) / 2) for sign in (-1, 1))
        return Estimate(2 * self.auc - 1, low, high)

    def ks(self) -> Estimate:
        widest = np.abs(self.goods_up_to - self.bads_up_to).argmax()
        goods, bads = np.clip([self.goods_up_to[widest], self.bads_up_to[widest]], 0, 1).tolist()
        smaller, larger = sorted(
            (
                Estimate(goods, *wilson_interval(goods, self.good_rows)),
                Estimate(bads, *wilson_interval(bads, self.bad_rows)),
            ),
            key=lambda share: share.value,
        )
        gap = _difference(larger, smaller)
        return Estimate(gap.value, max(gap.low or 0.0, 0.0), gap.high)
