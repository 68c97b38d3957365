"""Values as a person types them in a flag or a cell: between commas, and in quotes if need be."""

import json
import re
from collections.abc import Iterable

from loe_serve.errors import DataError

QUOTED = r'"(?:[^"\\]|\\.)*"'
VALUE = rf'(?:\s*{QUOTED}\s*|(?!\s*")[^,]+)'
VALUES = rf"{VALUE}(?:,{VALUE})*"
# A spreadsheet program reads _x0041_ as the letter A.
_SPREADSHEET_ESCAPE = r"_(?=x[0-9A-Fa-f]{1,4}_)"


def read_values(text: str) -> tuple[str | None, ...]:
    """Read text that matches `VALUES`. The word missing, without quotes, is None."""
    parts = (part.strip() for part in re.findall(VALUE, text))
    values = tuple(None if part == "missing" else unquoted(part) for part in parts)
    if "" in values:
        raise DataError(f"{text!r} has an empty value; write missing for a missing one")
    return values


def values_text(values: Iterable[str | None]) -> str:
    """The text from which `read_values` reads these values."""
    return ", ".join(
        "missing" if own is None else quoted(own, always="," in own or own == "missing")
        for own in values
    )


def unquoted(text: str) -> str:
    """Read text that may be in double quotes, with JSON's escapes, as `loe show` prints it."""
    if not re.fullmatch(QUOTED, text):
        return text
    try:
        return str(json.loads(text, strict=False))
    except json.JSONDecodeError:
        raise DataError(f"{text} has a backslash that must be doubled inside quotes") from None


def quoted(text: str, *, always: bool = False) -> str:
    """Put text in quotes if a cell would lose or hide a part of it. `unquoted` reads it back."""
    if text.isprintable() and not (always or re.search(rf'^["\s]|\s$|{_SPREADSHEET_ESCAPE}', text)):
        return text
    inner = "".join(json.dumps(own, ensure_ascii=not own.isprintable())[1:-1] for own in text)
    return '"' + re.sub(_SPREADSHEET_ESCAPE, r"\\u005f", inner) + '"'
