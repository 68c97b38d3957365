"""The spellings of a missing value, and the standard text of a category."""

import re
import unicodedata

_WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")


def category_text(cell: str) -> str:
    """A cell's text in a standard form, so that it does not matter which program saved it.

    Surrounding spaces go, `1.0` becomes `1`, `TRUE` becomes `true`, and accents are composed.
    """
    text = unicodedata.normalize("NFC", cell.strip())
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return "0" if whole[1] == "-0" else whole[1]
    return text.lower() if text.lower() in ("true", "false") else text


def comparison_key(cell: str) -> str:
    """A key that is equal for texts which differ only by case, spaces or Unicode form."""
    return "".join(category_text(unicodedata.normalize("NFKC", cell)).casefold().split())
