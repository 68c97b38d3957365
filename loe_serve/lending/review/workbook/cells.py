"""Reads a workbook's cells as text and numbers. A mistake is reported with its sheet and cell."""

import math
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import openpyxl
from openpyxl.utils import get_column_letter

from loe_serve.errors import DataError
from loe_serve.lending.review.value_lists import unquoted
from loe_serve.lending.review.workbook.drawing import Column
from loe_serve.model.values import number_text

_MAX_UNPACKED_MIB = 64
_MAX_ROWS = 1_048_576  # As in Excel.
_MAX_COLUMNS = 64
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


@dataclass(frozen=True)
class Cell:
    """A cell's value. One with a `problem` is refused, but only if it is read."""

    sheet: str
    """The file and the sheet, as messages name them."""
    address: str
    value: str = ""
    problem: str = ""

    @property
    def place(self) -> str:
        return f"{self.sheet}, cell {self.address}"

    def mistake(self, text: str) -> DataError:
        """The error for a mistake in this cell."""
        return DataError(f"{self.place}: {text}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Report a DataError of the block as a mistake in this cell."""
        try:
            yield
        except DataError as error:
            raise self.mistake(str(error)) from None

    @property
    def text(self) -> str:
        if self.problem:
            raise self.mistake(self.problem)
        return self.value

    @property
    def word(self) -> str:
        """The text in lower case, for comparing with the workbook's own words."""
        return " ".join(self.text.lower().split())

    @property
    def name(self) -> str:
        """The text as a user's name for something, which may be in quotes."""
        text = self.text
        with self.blamed():
            return unquoted(text)

    def number(self, after: str = "") -> float:
        """The cell's number. The words `after` may stand before it."""
        text = self.word.removeprefix(after).strip()
        if not (re.fullmatch(_NUMBER, text) and math.isfinite(float(text))):
            found = f"not {self.value!r}" if self.value else "but the cell is empty"
            raise self.mistake(f"a number such as 1250 or 0.35 is needed, {found}")
        return float(text)


Row = Mapping[Column, Cell]


def require_empty(row: Row, columns: Sequence[Column], subject: str) -> None:
    """Refuse a value in a cell that means nothing on this kind of row."""
    for column in columns:
        if column in row and row[column].text:
            raise row[column].mistake(f"{subject} takes nothing under {column.heading!r}")


@dataclass(frozen=True)
class Sheet:
    """A sheet's filled cells, by the numbers of their row and column."""

    name: str
    place: str
    cells: Mapping[int, Mapping[int, Cell]]

    def header_row(self, columns: Sequence[Column]) -> int | None:
        """The first row that has most of these columns' headings."""
        headings = {column.heading.lower() for column in columns}
        for number, row in self.cells.items():
            if 2 * len(headings & {cell.value.lower() for cell in row.values()}) > len(headings):
                return number
        return None

    def table(self, columns: Sequence[Column]) -> list[Row]:
        """The filled rows of these columns. Other columns may have been put among them."""
        header = self.header_row(columns)
        headings = self.cells[header] if header else {}
        positions = {}
        for column in columns:
            wanted = column.heading.lower()
            found = [at for at, cell in headings.items() if cell.value.lower() == wanted]
            if len(found) != 1:
                raise DataError(
                    f"{self.place} needs one column with the heading {column.heading!r}"
                )
            positions[column] = found[0]
        return [
            {
                column: row.get(at) or Cell(self.place, f"{get_column_letter(at)}{number}")
                for column, at in positions.items()
            }
            for number, row in self.cells.items()
            if header and number > header and not row.keys().isdisjoint(positions.values())
        ]


def read_sheets(path: Path) -> list[Sheet]:
    """Read every sheet, in order. A formula gives the value that was saved with it."""
    with path.open("rb") as stream, warnings.catch_warnings(action="ignore"):
        try:
            return _sheets(stream, path)
        except DataError:
            raise
        except Exception as error:  # openpyxl lets zip, XML, key and type errors through.
            text = f"{path} is not a readable workbook; save it as xlsx, with no password"
            raise DataError(text) from error


def _sheets(stream: BinaryIO, path: Path) -> list[Sheet]:
    with zipfile.ZipFile(stream) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED_MIB << 20:
            raise DataError(f"{path} unpacks to over {_MAX_UNPACKED_MIB} MiB, which is the limit")
    saved, typed = (
        openpyxl.load_workbook(stream, read_only=True, data_only=values_only).worksheets
        for values_only in (True, False)
    )
    return [_sheet(*pair, path) for pair in zip(saved, typed, strict=True)]


def _sheet(saved: Any, typed: Any, path: Path) -> Sheet:
    place, blank = f"{path}, sheet {saved.title!r}", None
    cells: dict[int, dict[int, Cell]] = {}
    for sheet in (saved, typed):
        sheet.reset_dimensions()  # Some programs save a wrong size for the sheet.
    rows = zip(*(own.iter_rows(max_col=_MAX_COLUMNS) for own in (saved, typed)), strict=True)
    for number, (row, typed_row) in enumerate(rows, 1):
        if number > _MAX_ROWS:
            raise DataError(f"{place} goes past the limit of {_MAX_ROWS:,} rows")
        if row is blank:  # openpyxl yields the same object for every row that the file leaves out.
            continue
        pairs = (pair for pair in zip(row, typed_row, strict=True) if pair[1].value is not None)
        read = {own.column: _cell(cell, own, place) for cell, own in pairs}
        if filled := {at: cell for at, cell in read.items() if cell.value or cell.problem}:
            cells[number] = filled
        else:
            blank = row
    return Sheet(saved.title, place, cells)


def _cell(saved: Any, typed: Any, place: str) -> Cell:
    value, problem = saved.value, ""
    text = "" if value is None else str(value).strip()
    if value is None and saved.data_type != "str":
        problem = "its formula has no saved result; type the value instead"
    elif saved.data_type == "e":
        problem = f"it holds the error {text}"
    elif saved.data_type == "d":
        problem = "it has become a date or a time; type it again, after an apostrophe"
    elif saved.font and saved.font.strike:
        problem = "it is struck through, which removes nothing; delete it instead"
    elif isinstance(value, bool):
        text = text.lower()
    elif isinstance(value, int | float):
        text = number_text(value)
        if "%" in (saved.number_format or ""):
            problem = (
                f"a percentage could mean {text} or {value * 100:g}; "
                "give the cell the General format, and type the number as the data has it"
            )
    return Cell(place, typed.coordinate, text, problem)
