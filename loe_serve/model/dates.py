"""Reads a column of text as days. Dates that could be read in two ways are refused."""

import re
from collections.abc import Callable, Collection
from datetime import date, datetime

import numpy as np
from numpy.typing import NDArray

from loe_serve.errors import DataError
from loe_serve.model.columns import Column
from loe_serve.model.notation import MISSING_NUMBER
from loe_serve.model.values import text_form

Days = NDArray[np.datetime64]

_TIME = re.compile(r",?[T ]\s*\d\d?:\d\d.*")
_YEAR_FIRST = re.compile(r"(\d{4})(?:([-/.])(\d\d?)(?:\2(\d\d?))?|(\d\d)(\d\d)?)?")
_QUARTER = re.compile(r"(\d{4})[- ]?Q([1-4])", re.IGNORECASE)
_YEARS = range(1900, 2200)
# Two-digit years are left out, because 03/04/05 and Dec-15 do not show which part is the year.
_FORMATS = (
    *(f"%d{mark}%m{mark}%Y" for mark in "/.-"),
    *(f"%m{mark}%d{mark}%Y" for mark in "/.-"),
    *(f"%m{mark}%Y" for mark in "/.-"),
    *(
        form.replace("%b", month)
        for month in ("%b", "%B")
        for form in ("%b-%Y", "%b %Y", "%d-%b-%Y", "%d %b %Y", "%d%b%Y", "%b %d, %Y", "%b %d %Y")
    ),
)


def read_dates(cells: Column, name: str, date_format: str = "") -> tuple[Days, str]:
    """Read each cell of the column `name` as a day, with NaT for missing, and say how it was read.

    A year, a quarter or a month stands for its first day, and a time of day is ignored. Dates that
    begin with the year need no format. For others, the one format that fits every cell is found
    and returned, unless `date_format` gives it in strptime's codes.
    """
    listed = cells.tolist()
    texts = {cell: (text_form(cell) or "").strip() for cell in set(listed)}
    present = sorted({text for text in texts.values() if text.lower() not in {"", *MISSING_NUMBER}})
    if date_format:
        _check_format(date_format)
    else:
        date_format = _format_of([text for text in present if not _year_first(text)], name)
    days = {}
    for text in present:
        days[text] = (date_format and _by_format(text, date_format)) or _year_first(text)
        if not days[text]:
            raise DataError(f"column {name!r}: {text[:40]!r} is not a date like {date_format!r}")
    positions = {cell: position for position, cell in enumerate(texts)}
    distinct = np.array([days.get(text) for text in texts.values()], dtype="datetime64[D]")
    return distinct[np.fromiter(map(positions.__getitem__, listed), np.intp)], date_format


def read_day(text: str, flag: str) -> date:
    """Read the value of a flag as a day. It must begin with the year, and have no time."""
    if not _TIME.search(text) and (day := _year_first(text.strip())):
        return day
    raise DataError(f"{flag} takes a date such as 2024-07-01, 2024-07 or 2024Q3, not {text!r}")


def _format_of(texts: Collection[str], name: str) -> str:
    """The one format that fits all of the texts, or an empty string if there are no texts."""
    fitting = list(_FORMATS) if texts else [""]
    for text in texts:
        fitting = [form for form in fitting if _by_format(text, form)]
        if not fitting:
            raise DataError(
                f"column {name!r}: {text[:40]!r} cannot be read as a date beside the others; write "
                "dates as 2024-07-31, or give their form, as in --date-format %d/%m/%y"
            )
    first, *others = fitting
    for other in others:
        for text in texts:
            if (one := _by_format(text, first)) != (another := _by_format(text, other)):
                raise DataError(
                    f"the dates in column {name!r} are ambiguous: {text[:40]!r} could be {one} or "
                    f"{another}; give --date-format {first} or --date-format {other}"
                )
    return first


def _check_format(date_format: str) -> None:
    example = datetime(2024, 7, 31)
    day = _attempt(lambda: datetime.strptime(example.strftime(date_format), date_format))
    if not day or day.year != example.year:
        raise DataError(
            f"--date-format takes codes with a year, such as %d/%m/%Y, not {date_format!r}"
        )


def _year_first(text: str) -> date | None:
    text = _TIME.sub("", text)
    if found := _QUARTER.fullmatch(text):
        year, month, day = int(found[1]), 3 * int(found[2]) - 2, 1
    elif found := _YEAR_FIRST.fullmatch(text):
        # A program may have written October, 2024.10, as the number 2024.1.
        if found[2] == "." and found[3] == "1" and not found[4]:
            return None
        year, month = int(found[1]), int(found[3] or found[5] or 1)
        day = int(found[4] or found[6] or 1)
    else:
        return None
    return _attempt(lambda: datetime(year, month, day))


def _by_format(text: str, date_format: str) -> date | None:
    if "%M" not in date_format:
        text = _TIME.sub("", text)
    return _attempt(lambda: datetime.strptime(text, date_format))


def _attempt(read: Callable[[], datetime]) -> date | None:
    """The day that `read` gives, or None if it fails or the year is not that of any loan."""
    try:
        moment = read()
    except (ValueError, re.error):
        return None
    return moment.date() if moment.year in _YEARS else None
