"""Guesses which values of a column of numbers are special codes rather than quantities."""

import re
from itertools import product

import numpy as np

from loe_serve.model.values import Flags, Floats, Indices, number_text

_NINES = re.compile(r"-?(?:99|99+[6-9]|99+\.9+)")
_MOST_NEGATIVE_CODES = 3
_MOST_CODES_AT_AN_END = 5
# With fewer different values than this, a column has no range that a value could lie far from.
_FEWEST_ORDINARY_VALUES = 5
_FEWEST_ROWS_OF_A_FAR_CODE = 3
_COMMON_SHARE, _COMMON_ROWS = 0.01, 10


def likely_codes(column: Floats) -> dict[float, int]:
    """The values that look like codes, from lowest to highest, each with its number of rows.

    A code occurs more than once, which tells it from an outlier. It lies far from the other values,
    or is a number such as 999 well beyond them, or is one of a few negative whole numbers.
    """
    distinct, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    is_code = _are_few_negatives(distinct) & (counts > 1)
    with np.errstate(over="ignore"):
        is_code[~is_code] = _are_far_nines(distinct[~is_code], counts[~is_code])
        is_code[~is_code] = _are_far_off(distinct[~is_code], counts[~is_code])
    return dict(zip((distinct[is_code] + 0.0).tolist(), counts[is_code].tolist(), strict=True))


def _are_few_negatives(distinct: Floats) -> Flags:
    """Flag negative whole numbers, in a column that has hardly any negative values."""
    negatives = int(np.count_nonzero(distinct < 0))
    if negatives > _MOST_NEGATIVE_CODES or len(distinct) - negatives < 2:
        return np.zeros(len(distinct), dtype=bool)
    return np.asarray((distinct < 0) & (distinct == distinct.round()))


def _are_far_nines(distinct: Floats, counts: Indices) -> Flags:
    """Flag repeated numbers such as 999 or -9998 that are half as large again as all others."""
    is_nines = np.zeros(len(distinct), dtype=bool)
    sizes = np.abs(distinct)
    for at in np.argsort(sizes)[-2 * _MOST_CODES_AT_AN_END :]:
        is_nines[at] = bool(_NINES.fullmatch(number_text(distinct[at])))
    if np.count_nonzero(~is_nines) < 2:
        return np.zeros(len(distinct), dtype=bool)
    return np.asarray(is_nines & (counts > 1) & (sizes > 1.5 * sizes[~is_nines].max()))


def _are_far_off(distinct: Floats, counts: Indices) -> Flags:
    """Flag repeated values at either end that a wide gap parts from the ordinary values.

    The gap must be twice the range of the ordinary values. For a common value, once is enough, and
    for a common 0 among many other values, as with credit scores, half.
    """
    common = max(_COMMON_ROWS, _COMMON_SHARE * counts.sum())

    def is_apart(outer: int, inner: int, spread: float) -> bool:
        needed = 2.0
        if counts[outer] >= common:
            needed = 0.5 if distinct[outer] == 0 and len(distinct) > 20 else 1.0
        return bool(abs(distinct[outer] - distinct[inner]) > needed * spread)

    is_outside = np.zeros(len(distinct), dtype=bool)
    # Try both ends together, because a code at one end would widen the range seen from the other.
    for below, above in product(range(_MOST_CODES_AT_AN_END + 1), repeat=2):
        low, high = below, len(distinct) - 1 - above
        if high - low + 1 < _FEWEST_ORDINARY_VALUES:
            continue
        spread = distinct[high] - distinct[low]
        if (not below or is_apart(low - 1, low, spread)) and (
            not above or is_apart(high + 1, high, spread)
        ):
            is_outside[:low] = is_outside[high + 1 :] = True
    return is_outside & (counts >= _FEWEST_ROWS_OF_A_FAR_CODE)
