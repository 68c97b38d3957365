"""The spellings of a missing value, and the one text form of a category."""

import re
import unicodedata

# Among categories, only what programs write for a gap: `none`, `?` and `-` may be real answers.
MISSING_CATEGORY = frozenset(
    {"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", r"\N"}
)
# In lower case.
MISSING_NUMBER = frozenset(
    {"", "none", "nil", "missing", "n.a.", "?", ".", "-", "--", "\N{EN DASH}", "\N{EM DASH}"}
    | {spelling.lower() for spelling in MISSING_CATEGORY}
)

_WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")


def category_text(cell: str) -> str:
    """`1.0` is `1` and `TRUE` is `true`, whichever program saved them."""
    text = unicodedata.normalize("NFC", cell.strip())
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return "0" if whole[1] == "-0" else whole[1]
    return text.lower() if text.lower() in ("true", "false") else text


def folded(cell: str) -> str:
    """Equal for texts that differ only by case, spaces or the Unicode form of their letters."""
    return "".join(category_text(unicodedata.normalize("NFKC", cell)).casefold().split())
