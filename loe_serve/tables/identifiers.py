"""Tells whole numbers that identify rows from amounts that happen not to repeat."""

import numpy as np

from loe_serve.model.values import Indices

# In a shorter column, the values alone cannot tell the two apart.
_FEWEST_VALUES = 100
# Amounts that chance would repeat this often go without a repeat once in millions of files.
_MANY_EXPECTED_REPEATS = 15
_PARTS = 40


def are_issued_numbers(values: Indices) -> bool:
    """Whether whole numbers, in the file's order, were issued one to a row and not measured.

    They must hardly repeat and, unlike amounts, neither be round nor thin out toward the top. One
    of three signs then settles it: they lie so close together that measured numbers would often
    repeat, the file is in their order, or they are long and all of one length.
    """
    distinct = np.unique(values)
    repeats = len(values) - len(distinct)
    if len(distinct) < _FEWEST_VALUES or repeats > 0.05 * len(values) or not (distinct % 5).any():
        return False
    edges = distinct[np.linspace(0, len(distinct) - 1, _PARTS + 1).astype(int)]
    spans = np.diff(edges).astype(float)
    # Two parts are tested, because a jump from one series of IDs to the next stretches only one.
    if spans[-2:].min() > 2 * np.median(spans) and spans[-1] > spans[-2]:
        return False
    # n independent draws from s numbers give about n * n / (2 * s) equal pairs.
    expected_repeats = ((len(distinct) / _PARTS) ** 2 / (2 * spans)).sum()
    if expected_repeats >= max(_MANY_EXPECTED_REPEATS, 10 * repeats):
        return True
    if repeats > 0.01 * len(values):
        return False
    rising_share = np.mean(np.diff(values) > 0)
    return bool(max(rising_share, 1 - rising_share) > 0.98) or _have_a_fixed_length(edges)


def _have_a_fixed_length(edges: Indices) -> bool:
    """Whether numbers with these quantiles look like account numbers of one length."""
    low, high = int(edges[0]), int(edges[-1])
    digits = len(str(high))
    if digits < 6 or len(str(low)) < digits:
        return False
    is_even = np.abs((edges - low) / (high - low) - np.linspace(0, 1, len(edges))).max() < 0.12
    # Prices can have six digits too, but neither fill that whole range nor keep to a sliver of it.
    is_unlike_prices = digits > 6 or high > 9 * low or high < 1.25 * low
    return digits > 8 or bool(is_even and is_unlike_prices)
