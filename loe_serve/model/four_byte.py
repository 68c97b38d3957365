"""Reads four-byte floats as the decimals that they stand for.

Four bytes hold 0.4 as 0.40000000596, which fails the test `<= 0.4` that its decimal meets.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loe_serve.model.values import Floats


def as_decimal(value: np.float32) -> float:
    """The shortest decimal that four bytes hold as this value. A whole number stays as it is."""
    return float(value) if value.is_integer() else float(str(value))


def as_decimals(column: NDArray[Any]) -> Floats:
    """`as_decimal` of each value in a float32 array."""
    values = column.astype(np.float64)
    has_fraction = np.floor(values) < values
    distinct, positions = np.unique(column[has_fraction], return_inverse=True)
    values[has_fraction] = distinct.astype(str).astype(np.float64)[positions]
    return values


def snaps(thresholds: Iterable[float], codes: Iterable[float]) -> dict[float, float]:
    """The four-byte values that a model would not treat as it treats their decimals.

    Each is given with its decimal. They matter when a caller has widened a value to eight bytes,
    so that its type no longer shows how it was stored.
    """
    found = {}
    for threshold in thresholds:
        stored, decimal = _nearest(threshold)
        if (stored <= threshold) != (decimal <= threshold):
            found[stored] = decimal
    for code in codes:
        stored, decimal = _nearest(code)
        if decimal == code != stored:
            found[stored] = decimal
    return dict(sorted(found.items()))


def _nearest(number: float) -> tuple[float, float]:
    """The four-byte value nearest to a number, and that value's decimal."""
    with np.errstate(over="ignore"):
        stored = np.float32(number)
    return float(stored), as_decimal(stored)
