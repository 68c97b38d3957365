"""How an applicant's values are written in the address of the Applicant page."""

from collections.abc import Mapping
from urllib.parse import urlencode

from loe_serve.model.values import Value, number_text

TYPED = "typed"
"""The field that says that the address holds values, even if all of them are missing."""


def field_name(feature: str) -> str:
    """The field for an input. Its prefix keeps it apart from the page's own fields."""
    return f"v.{feature}"


def field_text(value: Value) -> str:
    """A value as a person would type it. A missing one is empty."""
    return number_text(value) if isinstance(value, float | int) else value or ""


def applicant_address(row: Mapping[str, Value]) -> str:
    """The address that opens the Applicant page with these values."""
    fields = {field_name(name): field_text(value) for name, value in row.items()}
    return "/applicant?" + urlencode({TYPED: "1"} | fields)
