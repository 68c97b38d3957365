"""Reads the numbers that people type into the workbench's forms."""

import math
import re

from loe_serve.errors import DataError

_NUMBER = re.compile(r"[-+]?(([1-9]\d{0,2}(,\d{3})+|\d+)(\.\d*)?|\.\d+)(e[-+]?\d+)?", re.I | re.A)


def typed_number(text: str, what: str) -> float:
    """Read a finite number, in which commas may separate thousands. `what` names the field."""
    typed = text.strip().replace("\N{MINUS SIGN}", "-")
    if not _NUMBER.fullmatch(typed) or not math.isfinite(number := float(typed.replace(",", ""))):
        found = f"not {text.strip()[:40]!r}" if typed else "but it is empty"
        raise DataError(f"{what} must be a number such as 1250.5, {found}")
    return number + 0.0  # adding zero turns -0.0 into 0.0


def typed_numbers(text: str, what: str) -> tuple[float, ...]:
    """Read numbers that are separated by spaces, or by commas and spaces."""
    words = [word.rstrip(",") for word in text.split()]
    if ambiguous := next((word for word in words if "," in word), None):
        raise DataError(
            f"{ambiguous[:40]!r} could be one number or several; "
            "put a space between numbers, and no comma inside one"
        )
    return tuple(typed_number(word, what) for word in words)
