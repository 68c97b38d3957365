"""The one definition of how a percentage or an amount of money is written as text.

The file reader, `Feature.read` and the exports follow it. The patterns mean the same in Python and
in RE2, which the file reader uses.

`Notation.read` refuses text that does not fit the patterns. The value of text that fits can be
found by replacement alone, which is how SQL finds it:

1. Write `MINUS` as a hyphen. Text that is in `MISSING_NUMBER`, once it is trimmed and in lower
   case, is missing.
2. Remove the unit, then the `SPACERS` and the thousands mark. Write the decimal mark as a point.
   One of `NO_CENTS` straight after the decimal mark, as in `1.200,-`, is dropped: it is no sign.
3. A hyphen alone is 0, as in the accounting format `$ -`. Brackets around the digits, or a hyphen
   after them, make the number negative.
"""

import re
from dataclasses import dataclass
from functools import cached_property

from loe_serve.model.spellings import BLANKS, MISSING_CATEGORY

PERCENT = "%"
MINUS = "\N{MINUS SIGN}"
THOUSANDS_MARK = {".": ",", ",": "."}
"""The thousands mark that goes with each decimal mark."""
SPACES = BLANKS + "\N{THIN SPACE}"
SPACERS = SPACES + "'\N{RIGHT SINGLE QUOTATION MARK}"
"""The spaces and apostrophes that can also separate thousands."""
MISSING_NUMBER = frozenset(
    {"", "none", "nil", "missing", "n.a.", "?", ".", "-", "--", "\N{EN DASH}", "\N{EM DASH}"}
    | {spelling.lower() for spelling in MISSING_CATEGORY}
)
"""What means missing among numbers. Text is put in lower case before it is compared."""
SIGNS = {"": "", "+": "", "-": "-", "()": "-"}
"""The sign of a number, by all of the signs and brackets that stand around its digits."""
NO_CENTS = ("--", "-", "\N{EN DASH}", "\N{EM DASH}")
"""What stands after the decimal mark of a whole amount, as in `1.200,-`. The longest is first."""
NO_CENTS_PATTERN = f"([0-9][.,])(?:{'|'.join(NO_CENTS)})"
"""Finds one of `NO_CENTS`. Its group is the digit and the mark before it."""

_SPACE = f"[{SPACES}]*"


def digits_pattern(decimal_mark: str) -> str:
    """A pattern for a number without its sign, perhaps with thousands marks or an exponent."""
    group = f"[{THOUSANDS_MARK[decimal_mark]}{SPACERS}]"
    grouped = f"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2}})*(?:{group}[0-9]{{3}})+"  # Also 1,00,000.
    digits = f"(?:[0-9]+|{grouped})(?:[{decimal_mark}][0-9]*)?|[{decimal_mark}][0-9]+"
    return f"(?:{digits})(?:[eE][-+]?[0-9]+)?"


def amount_pattern(unit: str, digits: str) -> str:
    """A pattern for `digits` with the `unit` and the signs that may stand around them.

    Its groups are `digits`, `unit1` and `unit2`, and `sign1` to `sign4`. A match is a number only
    if it has at most one unit, and its signs together are in `SIGNS`.
    """
    return (
        f"(?:(?P<sign1>[-+(]){_SPACE})?(?:(?P<unit1>{unit}){_SPACE})?"
        f"(?:(?P<sign2>[-+(]){_SPACE})?(?P<digits>{digits})(?:{_SPACE}(?P<sign3>[-)]))?"
        f"(?:{_SPACE}(?P<unit2>{unit}))?(?:{_SPACE}(?P<sign4>[-)]))?"
    )


def zero_pattern(unit: str) -> str:
    """A pattern for the accounting format's zero: a hyphen beside the unit."""
    return f"(?:{unit}){_SPACE}-|-{_SPACE}(?:{unit})"


@dataclass(frozen=True)
class Notation:
    """How one column's numbers are written: "%" or a currency, and "." or "," for decimals."""

    unit: str
    decimal_mark: str

    @property
    def example(self) -> str:
        """A number in this notation, for messages."""
        digits = f"15{self.decimal_mark}75"
        if self.unit == PERCENT:
            return digits + PERCENT
        return self.unit + digits if len(self.unit) == 1 else f"{self.unit} {digits}"

    def reading_of(self, column: str) -> str:
        """A sentence that tells the user how a column in this notation is read."""
        content = "percentages" if self.unit == PERCENT else f"amounts in {self.unit}"
        return (
            f"column {column!r} holds {content}: {self.example} is the number 15.75, "
            "in files, requests and the policy"
        )

    @cached_property
    def _amount(self) -> re.Pattern[str]:
        return re.compile(amount_pattern(re.escape(self.unit), digits_pattern(self.decimal_mark)))

    def read(self, text: str) -> float | None:
        """The number that the text means, or None for missing. Other text raises a ValueError.

        The unit may be left out, and does not scale the number: `15.75%` and `15.75` are 15.75.
        """
        text = re.sub(NO_CENTS_PATTERN, r"\1 ", text.replace(MINUS, "-")).strip(SPACES)
        if text.lower() in MISSING_NUMBER:
            return None
        found = self._amount.fullmatch(text)
        if not found:
            if re.fullmatch(zero_pattern(re.escape(self.unit)), text):
                return 0.0
            raise ValueError("not a number in this notation")
        parts = found.groupdict("")
        signs = "".join(parts[f"sign{place}"] for place in "1234")
        if signs not in SIGNS or (parts["unit1"] and parts["unit2"]):
            raise ValueError("too many signs or units")
        # A program that prints 5.125 does not mean 5125, whatever the training file's marks were.
        if self.decimal_mark == "," and re.fullmatch(r"[-+]?[0-9]+\.[0-9]+", text):
            raise ValueError("the point may be a decimal mark")
        digits = re.sub(f"[{THOUSANDS_MARK[self.decimal_mark]}{SPACERS}]", "", parts["digits"])
        return float(SIGNS[signs] + digits.replace(",", "."))
