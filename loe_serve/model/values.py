"""The values that a model reads, and the one way to write each as text."""

import math
from numbers import Integral, Real

import numpy as np
from numpy.typing import NDArray

from loe_serve.errors import DataError

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]

Value = float | str | None
"""A feature's value as the model reads it: a number, a category, or None for missing."""

Row = dict[str, Value]


def is_missing(value: object) -> bool:
    """Whether a value is None, NaN, empty text, or one of pandas' markers for missing."""
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    if isinstance(value, str):
        return not value
    # pandas' markers are known by name, because a serving process never imports pandas.
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def require_row(row: object) -> None:
    """Raise a DataError unless the row is a mapping of names to values."""
    if not hasattr(row, "items"):
        raise DataError(
            f"a row maps names to values, and this is a {type(row).__name__}; "
            "a DataFrame's rows are frame.to_dict('records')"
        )


def number_text(number: float) -> str:
    """The shortest text that reads back as the same float64; a whole number has no point."""
    number = float(number)
    return str(int(number)) if number.is_integer() and abs(number) < 1e16 else repr(number)


def pd_text(pd: float) -> str:
    """A PD as a percentage. One that is only near to 0 or 1 is never shown as certain."""
    if 0 < pd < 0.0001:
        return "<0.01%"
    if 0.9999 < pd < 1:
        return ">99.99%"
    return f"{100 * pd:.2f}".rstrip("0").removesuffix(".") + "%"


def text_form(value: object) -> str | None:
    """A category or label as text, or None if the value cannot be one."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, Integral):
        return str(int(value))
    if isinstance(value, Real) and math.isfinite(value):
        return number_text(float(value))
    return str(value) if type(value).__name__ == "Interval" else None  # a band from pandas.cut
