"""Recognises a column that tells the outcome too well to have been known at the application."""

from enum import StrEnum

import numpy as np

from loe_serve.model.values import Floats
from loe_serve.screening.bins import BinCounts

_LEAKING_AUC = 0.95
# The halves of a quantity are easier to tell apart than good loans are from bad ones.
_LEAKING_AUC_OF_A_QUANTITY = 0.99
_FEWEST_ROWS_OF_A_CLASS = 10
# Some rows give a class away if chance would put at least this many rows of other classes among
# them, and they have at most this share of that number.
_FEWEST_EXPECTED_OTHERS, _MOST_OTHERS_SHARE = 15, 0.02
# They must also hold this share of the class, because an honest column has small pure corners too.
_SHARE_BY_PRESENCE, _SHARE_BY_VALUES, _SHARE_OF_THE_LARGEST_CLASS = 0.05, 0.25, 0.7


class LeakSign(StrEnum):
    """What gives the outcome away."""

    PRESENCE = "presence"
    """The rows where the column is filled in, or those where it is empty, have one outcome."""
    ALL_VALUES = "all values"
    """The column alone predicts the outcome almost perfectly."""
    SOME_VALUES = "some values"
    """Some values, such as all above 0, are found with only one outcome."""


def leak_sign(counts: BinCounts, *, is_quantity: bool) -> LeakSign | None:
    """The sign of a leak in a column, if any. A quantity's classes are its lower and upper half."""
    totals = counts.all.sum(axis=0)
    if np.count_nonzero(totals >= _FEWEST_ROWS_OF_A_CLASS) < 2:
        return None
    if _gives_away(
        np.vstack([counts.missing, totals - counts.missing]), totals, _SHARE_BY_PRESENCE
    ):
        return LeakSign.PRESENCE
    if counts.auc() >= (_LEAKING_AUC_OF_A_QUANTITY if is_quantity else _LEAKING_AUC):
        return LeakSign.ALL_VALUES
    if is_quantity:
        return None
    # A filled-in amount is often written as "not 0", so all but one dominant bin counts likewise.
    dominant = counts.all[counts.all.sum(axis=1) > totals.sum() / 2]
    if _gives_away(totals - dominant, totals, _SHARE_BY_PRESENCE):
        return LeakSign.SOME_VALUES
    if len(totals) > 2:  # among many classes, one often stands apart in an honest column
        return None
    tails = [counts.ranges.cumsum(axis=0), counts.ranges[::-1].cumsum(axis=0)]
    groups = np.vstack([*tails, counts.listed, counts.listed.sum(axis=0) - counts.listed])
    return LeakSign.SOME_VALUES if _gives_away(groups, totals, _SHARE_BY_VALUES) else None


def _gives_away(groups: Floats, totals: Floats, least_share: float) -> bool:
    """Whether any of the groups, of shape (groups, classes), is much of one class and no other."""
    rows = groups.sum(axis=1, keepdims=True)
    expected_others = rows * (1 - totals / totals.sum())
    is_pure = (expected_others >= _FEWEST_EXPECTED_OTHERS) & (
        rows - groups <= _MOST_OTHERS_SHARE * expected_others
    )
    is_large = totals > 0.6 * totals.sum()
    shares = np.where(is_large, _SHARE_OF_THE_LARGEST_CLASS, least_share)
    return bool((is_pure & (groups >= shares * totals)).any())
