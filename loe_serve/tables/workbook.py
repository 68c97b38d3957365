"""Reads one sheet of an xlsx workbook, as the text that a CSV file of it would hold.

A number is given as it is stored. The "%" or currency of its format is given beside it.
"""

import warnings
import zipfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl
import pyarrow as pa

from loe_serve.errors import DataError
from loe_serve.limits import MAX_COLUMNS
from loe_serve.tables.header import (
    filled_width,
    find_header_row,
    header_is_data,
    numbered_names,
    sample_size,
)
from loe_serve.tables.options import ReadOptions
from loe_serve.tables.raw import BLOCK_ROWS, Block, RawFile
from loe_serve.tables.units import unit_of_format
from loe_serve.tables.unpacking import check_unpacked_size

_MAX_ROWS = 1_048_576  # As in Excel.


def open_workbook(path: Path, options: ReadOptions) -> RawFile:
    """Find a sheet's header row and number of columns, and prepare to read its rows."""
    size = sample_size(options)
    with closing(_read_rows(path, options)) as rows, _translate_errors():
        top = {n: texts for n, texts, _ in takewhile(lambda row: row[0] <= size, rows)}
    width = max(map(filled_width, top.values()), default=0)
    blank = [""] * width
    sample = [
        (top[n] + blank)[:width] if n in top else blank for n in range(1, max(top, default=0) + 1)
    ]
    header_row = find_header_row(sample, options)
    blocks = _read_blocks(path, options, header_row, width)
    names = numbered_names(width) if options.no_header else sample[header_row - 1]
    is_data = header_is_data(sample, header_row, options)
    return RawFile(names, lambda _: blocks, header_row, header_is_data=is_data)


def _read_blocks(
    path: Path, options: ReadOptions, header_row: int, width: int
) -> Generator[Block, None, None]:
    """Yield the rows below the header, each padded or cut to `width` cells."""
    with closing(_read_rows(path, options, width)) as rows:
        body = (numbered for numbered in rows if numbered[0] > header_row)
        while True:
            with _translate_errors():
                batch = list(islice(body, BLOCK_ROWS))
            if not batch:
                return
            numbers, texts, units = zip(*batch, strict=True)
            columns = [pa.array(own, pa.large_string()) for own in zip(*texts, strict=True)]
            formats = {
                position: np.array([row.get(position, "") for row in units], dtype=object)
                for position in set().union(*units)
            }
            yield Block(columns, np.array(numbers), formats)


def _read_rows(
    path: Path, options: ReadOptions, width: int | None = None
) -> Generator[tuple[int, list[str], dict[int, str]], None, None]:
    """Yield each filled row's number, its texts, and the units that its formats show, by position.

    A formula gives its saved value.
    """
    # Given a stream, openpyxl does not judge the file by its suffix.
    with path.open("rb") as stream:
        with zipfile.ZipFile(stream) as archive:
            size = sum(member.file_size for member in archive.infolist())
        # XML is slow to read, and a real workbook unpacks to about ten times its size.
        check_unpacked_size(path, size, times=100, free_mib=32)
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs save a wrong size for the sheet.
        for number, row in _filled_rows(_choose_sheet(book.worksheets, options.sheet), width):
            units = {
                position: unit
                for position, cell in enumerate(row)
                if type(cell.value) in (int, float) and (unit := _unit(cell))
            }
            yield number, [_cell_text(cell.value, options.decimal or ".") for cell in row], units


def _unit(cell: Any) -> str:
    try:
        return unit_of_format(cell.number_format or "")
    except IndexError:  # Some programs refer to a style that they did not save.
        return ""


def _filled_rows(sheet: Any, width: int | None) -> Iterator[tuple[int, Sequence[Any]]]:
    """Yield the number and cells of each filled row, padded or cut to `width` if given."""
    blank = None
    for number, row in enumerate(sheet.iter_rows(max_col=width), 1):
        if number > _MAX_ROWS:
            raise DataError(f"sheet {sheet.title!r} goes past the limit of {_MAX_ROWS:,} rows")
        # openpyxl yields one and the same object for every row that the file leaves out.
        if row is blank or all(cell.value is None for cell in row):
            blank = row
        else:
            yield number, row


def _choose_sheet(sheets: list[Any], name: str | None) -> Any:
    """The sheet with this name or, if no name is given, the only visible sheet that has data."""
    if name is None:
        chosen = [
            sheet
            for sheet in sheets
            if sheet.sheet_state == "visible"
            and any(cell.value for _, row in _filled_rows(sheet, MAX_COLUMNS) for cell in row)
        ] or sheets[:1]
    else:
        chosen = [sheet for sheet in sheets if sheet.title == name]
    if len(chosen) == 1:
        return chosen[0]
    problem = "several sheets hold data" if name is None else f"there is no sheet {name!r}"
    titles = ", ".join(repr(sheet.title) for sheet in chosen or sheets)
    raise DataError(f"{problem}; choose one of {titles} with --sheet")


def _cell_text(cell: object, decimal: str) -> str:
    """A cell as text, with `decimal` as the decimal mark of a stored number."""
    if isinstance(cell, float):
        # --decimal is meant for numbers that were typed as text. Writing a stored number with the
        # same mark makes the parser read it back unchanged.
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return "" if cell is None else str(cell)


@contextmanager
def _translate_errors() -> Iterator[None]:
    """Turn openpyxl's errors into one DataError that says what to do, and hide its warnings."""
    try:
        with warnings.catch_warnings(action="ignore"):  # They concern styles and extensions.
            yield
    except DataError:
        raise
    except Exception as error:  # openpyxl lets zip, XML, key and type errors through.
        raise DataError(
            "the file is a zip archive but not a readable xlsx workbook; "
            "unpack it, or save it again as xlsx or CSV"
        ) from error
