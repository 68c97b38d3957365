"""The templates' filters, which write figures. An unknown figure is written as a dash."""

import math
from collections.abc import Callable
from typing import Any

from loe_serve.model.values import number_text

UNKNOWN = "\N{EN DASH}"


def _formatted(value: float | None, form: str) -> str:
    if value is None or math.isnan(value):
        return UNKNOWN
    return format(value, form).replace("-", "\N{MINUS SIGN}")


def percent(share: float | None, digits: int = 1) -> str:
    """A share such as 0.125 as "12.5%"."""
    return _formatted(share, f"z.{digits}%")


def count(amount: float | None) -> str:
    """A count or an amount of money, rounded and with its thousands marked."""
    return _formatted(amount, "z,.0f")


def decimal(value: float | None, digits: int = 3) -> str:
    """A number with a fixed count of decimals."""
    return _formatted(value, f"z,.{digits}f")


def significant(value: float | None) -> str:
    """A quantity of any size, to four significant digits or to a whole number."""
    return count(value) if value and abs(value) >= 1000 else _formatted(value, "z.4g")


def signed(value: float | None, digits: int = 0) -> str:
    """A number with its sign, such as "+12"."""
    return _formatted(value, f"+z,.{digits}f")


def value_text(value: object) -> str:
    """An applicant's value: a number in full, a category, or "missing"."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "missing"
    return number_text(value) if isinstance(value, float) else str(value)


FILTERS: dict[str, Callable[..., Any]] = {
    "percent": percent,
    "count": count,
    "decimal": decimal,
    "signed": signed,
    "significant": significant,
    "value": value_text,
}
