"""Writes results as CSV that a spreadsheet can open safely, using only the standard library."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from loe_serve.terminal import escaped

_FORMULA_START = re.compile(r"[\t\r\n]|\s*[-+=@]")
_PLAIN_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")


class CsvWriter:
    """Writes the header when it is created, and then rows as they are given.

    None and NaN become empty cells. On a terminal, unprintable characters are shown as escapes.
    """

    def __init__(self, stream: TextIO, names: Sequence[str]) -> None:
        self._writer = csv.writer(stream, lineterminator="\n")
        self._width = len(names)
        self._text = _terminal_text if stream.isatty() else _safe_text
        self._writer.writerow(map(self._text, names))

    def write(self, columns: Sequence[Iterable[Any]]) -> None:
        """Append rows, given as one sequence or array for each column."""
        if len(columns) != self._width:
            raise ValueError(f"expected {self._width} columns, got {len(columns)}")
        self._writer.writerows(zip(*(map(self._text, column) for column in columns), strict=True))


def _terminal_text(cell: object) -> str:
    return escaped(_safe_text(cell))


def _safe_text(cell: object) -> str:
    """A cell's text, with a leading apostrophe if a spreadsheet would run it as a formula."""
    if cell is None or cell != cell:
        return ""
    text = str(cell)
    if _FORMULA_START.match(text) and not _PLAIN_NUMBER.fullmatch(text):
        text = "'" + text
    # Before Python 3.13, csv leaves a lone carriage return unquoted, and it would start a row.
    return text.replace("\r\n", "\n").replace("\r", "\n")
