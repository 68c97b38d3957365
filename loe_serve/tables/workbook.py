"""Reads one sheet of an xlsx workbook, as the text that a CSV file of it would hold."""

import warnings
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl
import pyarrow as pa

from loe_serve.errors import DataError
from loe_serve.tables.header import filled_width, find_header_row, sample_size
from loe_serve.tables.options import ReadOptions
from loe_serve.tables.raw import BLOCK_ROWS, Block, RawFile


def open_workbook(path: Path, options: ReadOptions) -> RawFile:
    """Find a sheet's header row and number of columns, and prepare to read its rows."""
    with closing(_read_rows(path, options)) as rows, _translate_errors():
        sample = list(islice(rows, sample_size(options)))
    width = max(map(filled_width, sample), default=0)
    sample = [(row + [""] * width)[:width] for row in sample]
    header_row = find_header_row(sample, options)
    return RawFile(
        sample[header_row - 1], _read_blocks(path, options, header_row, width), header_row
    )


def _read_blocks(
    path: Path, options: ReadOptions, header_row: int, width: int
) -> Generator[Block, None, None]:
    """Yield the rows below the header, each padded or cut to `width` cells."""
    with closing(_read_rows(path, options)) as rows:
        body = islice(rows, header_row, None)
        next_row = header_row + 1
        while True:
            with _translate_errors():
                batch = list(islice(body, BLOCK_ROWS))
            if not batch:
                return
            filled = chain(zip_longest(*batch, fillvalue=""), [("",) * len(batch)] * width)
            columns = [pa.array(cells, pa.large_string()) for cells in islice(filled, width)]
            yield Block(columns, np.arange(next_row, next_row + len(batch)))
            next_row += len(batch)


def _read_rows(path: Path, options: ReadOptions) -> Generator[list[str], None, None]:
    """Yield every row of the chosen sheet as text. A formula gives its last saved value."""
    # Given a stream, openpyxl does not judge the file by its suffix.
    with path.open("rb") as stream:
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs save a wrong size for the sheet.
        for row in _choose_sheet(book.worksheets, options.sheet).iter_rows(values_only=True):
            yield [_cell_text(cell, options.decimal or ".") for cell in row]


def _choose_sheet(sheets: list[Any], name: str | None) -> Any:
    """The sheet with this name or, if no name is given, the only visible sheet that has data."""
    if name is None:
        chosen = [
            sheet
            for sheet in sheets
            if sheet.sheet_state == "visible" and any(map(any, sheet.iter_rows(values_only=True)))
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
