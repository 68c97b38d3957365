"""Draws tables on sheets that are ready to print, and packs them as an xlsx file."""

import io
import math
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from openpyxl import Workbook
from openpyxl.styles import Alignment, Border, Font, PatternFill, Side
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.properties import PageSetupProperties

from loe_serve.errors import DataError

TEXT, COUNT, RATE = "@", "#,##0", "0.0%"
_HEADER_ROW = 4
_MAX_CHARACTERS = 32_767  # In one cell of Excel.
_MAX_HEIGHT = 409  # Of one row of Excel, in points.
_PORTRAIT_WIDTH = 150  # In characters. A wider table would be printed too small.
_NAVY, _BLUE, _GREY, _BAND = "1F3552", "0B3FBF", "595959", "E8EDF4"
_UNDATED_PROPERTIES = (
    b'<coreProperties xmlns="http://schemas.openxmlformats.org/package/2006/metadata/'
    b'core-properties"/>'
)


@dataclass(frozen=True)
class Column:
    """A column of a table. It grows with its text from `width` to `max_width`, and then wraps."""

    heading: str
    width: int = 11
    number_format: str = TEXT
    is_read: bool = False
    """Whether `loe edit` reads it. Such a column is set in blue."""
    max_width: int = 44
    choices: tuple[str, ...] = ()


@dataclass(frozen=True)
class Line:
    """A row of a table. One that `starts_group` is shaded."""

    values: Mapping[Column, str | float | None]
    starts_group: bool = False


@dataclass(frozen=True)
class Page:
    """A sheet: a title and a subtitle over one table."""

    name: str
    title: str
    subtitle: str
    columns: Sequence[Column]
    lines: Sequence[Line]


def packed(pages: Sequence[Page], footer: str) -> bytes:
    """The pages as an xlsx file. It holds no date, so the same pages give the same bytes."""
    book, dated, result = Workbook(), io.BytesIO(), io.BytesIO()
    book.remove(book.worksheets[0])
    for page in pages:
        sheet = book.create_sheet(page.name)
        _draw(sheet, page)
        _set_up_printing(sheet, footer)
    book.save(dated)
    with zipfile.ZipFile(dated) as source, zipfile.ZipFile(result, "w") as archive:
        for name in source.namelist():
            content = _UNDATED_PROPERTIES if name == "docProps/core.xml" else source.read(name)
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return result.getvalue()


def _draw(sheet: Any, page: Page) -> None:
    widths = [_width(column, page.lines) for column in page.columns]
    for row, text, font in (
        (1, page.title, _font(_NAVY, size=15, bold=True)),
        (2, page.subtitle, _font(_GREY)),
    ):
        _put(sheet.cell(row, 1), text).font = font
    sheet.row_dimensions[1].height, sheet.row_dimensions[_HEADER_ROW].height = 26, 21
    for position, (column, width) in enumerate(zip(page.columns, widths, strict=True), 1):
        letter = get_column_letter(position)
        whole = sheet.column_dimensions[letter]
        # A row that is added below the table takes this format, and so keeps 007 as text.
        whole.width, whole.number_format = width, column.number_format
        cell = _put(sheet.cell(_HEADER_ROW, position), column.heading)
        cell.font, cell.fill = _font("FFFFFF", bold=True), PatternFill("solid", fgColor=_NAVY)
        cell.alignment = _alignment(column)
        if column.choices:
            choices = DataValidation("list", formula1=f'"{",".join(column.choices)}"')
            choices.add(f"{letter}{_HEADER_ROW + 1}:{letter}{_HEADER_ROW + len(page.lines) + 50}")
            sheet.add_data_validation(choices)
    for row, line in enumerate(page.lines, _HEADER_ROW + 1):
        _draw_line(sheet, row, line, dict(zip(page.columns, widths, strict=True)))
    sheet.freeze_panes = f"A{_HEADER_ROW + 1}"
    sheet.sheet_view.showGridLines = False
    sheet.protection.sheet = not any(column.is_read for column in page.columns)
    sheet.protection.formatColumns = sheet.protection.formatRows = False


def _draw_line(sheet: Any, row: int, line: Line, widths: Mapping[Column, int]) -> None:
    depth = 1
    for position, (column, width) in enumerate(widths.items(), 1):
        value = line.values.get(column)
        cell = _put(sheet.cell(row, position), value)
        cell.number_format, cell.alignment = column.number_format, _alignment(column)
        is_bold = line.starts_group and position <= 2
        cell.font = _font(_BLUE if column.is_read else "262626", bold=is_bold)
        cell.border = Border(bottom=Side("thin", color="D9D9D9"))
        if line.starts_group:
            cell.fill = PatternFill("solid", fgColor=_BAND)
        if isinstance(value, str):
            depth = max(depth, math.ceil(len(value) / (width - 3)))
    sheet.row_dimensions[row].height = min(2 + 14 * depth, _MAX_HEIGHT)


def _put(cell: Any, value: str | float | None) -> Any:
    """Set a cell. Text stays text, even if it looks like a formula or an error."""
    if isinstance(value, str) and len(value) > _MAX_CHARACTERS:
        raise DataError(
            f"sheet {cell.parent.title!r} needs {len(value):,} characters in one cell, which holds "
            f"only {_MAX_CHARACTERS:,}; edit this model as `loe show --json` prints it"
        )
    cell.value = None if value == "" else value
    if value and isinstance(value, str):
        cell.data_type, cell.quotePrefix = "s", value[0] in "=+-@'"
    return cell


def _width(column: Column, lines: Sequence[Line]) -> int:
    texts = [own for line in lines if isinstance(own := line.values.get(column), str)]
    longest = max(map(len, [column.heading, *texts]))
    return max(column.width, min(longest + 4, column.max_width))


def _font(colour: str, *, size: int = 10, bold: bool = False) -> Font:
    return Font(name="Calibri", size=size, bold=bold, color=colour)


def _alignment(column: Column) -> Alignment:
    if column.number_format == TEXT:
        return Alignment("left", "center", wrap_text=True, indent=1)
    return Alignment("right", "center")


def _set_up_printing(sheet: Any, footer: str) -> None:
    """Fit the table to the width of a page, and repeat its heading on each page."""
    sheet.sheet_properties.pageSetUpPr = PageSetupProperties(fitToPage=True)
    width = sum(column.width for column in sheet.column_dimensions.values())
    sheet.page_setup.orientation = "landscape" if width > _PORTRAIT_WIDTH else "portrait"
    sheet.page_setup.fitToHeight = 0
    sheet.page_setup.paperSize = sheet.PAPERSIZE_A4
    sheet.page_margins.left = sheet.page_margins.right = sheet.page_margins.top = 0.5
    sheet.print_title_rows = f"1:{_HEADER_ROW}"
    sheet.oddFooter.left.text, sheet.oddFooter.right.text = footer, "Page &P of &N"
