"""Finds the row of column names among the first rows of a CSV file or a sheet."""

import re
from collections.abc import Sequence
from statistics import mode

import numpy as np
import pyarrow as pa

from loe_serve.errors import DataError
from loe_serve.model.notation import MISSING_NUMBER
from loe_serve.tables.options import ReadOptions
from loe_serve.tables.units import looks_like_amount

_SAMPLE_ROWS = 100
_NUMBER = re.compile(r"[-+]?[\d.,]*\d")


def sample_size(options: ReadOptions) -> int:
    """How many rows to read from the top of a file in order to find its header."""
    return min(options.header_row or 0, 1_000_000) + _SAMPLE_ROWS


def filled_width(row: Sequence[str]) -> int:
    """The number of cells up to and including the last one that is not blank."""
    return max((position for position, cell in enumerate(row, 1) if cell.strip()), default=0)


def find_header_row(sample: Sequence[Sequence[str]], options: ReadOptions) -> int:
    """Return the number of the header row, counted from 1, or 0 with `--no-header`.

    Unless `--header-row` gives it, it is the first row that reaches the table's last column and has
    more than half of its cells filled. Narrower rows above it are taken as titles.
    """
    skipped = options.skipped_rows
    rows = {n: row for n, row in enumerate(sample, 1) if filled_width(row) and n not in skipped}
    if not rows:
        raise DataError("the file is empty")
    if options.no_header:
        return 0
    if options.header_row is not None:
        if options.header_row not in rows:
            raise DataError(f"--header-row {options.header_row} is not a row with column names")
        return options.header_row

    usual_length = mode(len(row) for row in reversed(rows.values()))
    width = max(filled_width(row) for row in rows.values() if len(row) == usual_length)
    wide = [n for n, row in rows.items() if 2 * sum(bool(c.strip()) for c in row) > width]
    for number in wide:
        if any(_NUMBER.fullmatch(cell.strip()) for cell in rows[number]):
            break  # A number shows that the data has begun, so the header cannot come later.
        if filled_width(rows[number]) >= width:
            return number
    return wide[0] if wide else min(rows)


def numbered_names(width: int) -> list[str]:
    """The names of the columns of a file that has no header."""
    return [f"column_{position}" for position in range(1, width + 1)]


def header_is_data(sample: Sequence[Sequence[str]], header_row: int, options: ReadOptions) -> bool:
    """Whether a header that was found, and not given, is really the first row of data.

    A word above a column of numbers proves a header. Without one, each column votes. A number above
    numbers, or a text that recurs below, votes for data. A text that is absent from a column of a
    few repeated texts votes for a header.
    """
    if options.no_header or options.header_row is not None:
        return False
    header = sample[header_row - 1]
    body = [row for row in sample[header_row:] if row != header and filled_width(row)]
    gaps = MISSING_NUMBER | {text.strip().lower() for text in options.missing}
    numbers, votes = [], 0
    for position, name in enumerate(cell.strip() for cell in header):
        cells = [row[position].strip() for row in body if position < len(row)]
        cells = [cell for cell in cells if cell.lower() not in gaps]
        if name.lower() in gaps or not cells:
            continue
        is_number = looks_like_amount(pa.array([name, *cells]))
        if np.mean(is_number[1:]) > 0.5 and name not in cells and not is_number[0]:
            return False
        if is_number[0] and is_number[1:].any():
            numbers.append(name)
        elif name in cells:
            votes += 1
        elif 4 * len(set(cells)) <= len(cells):
            votes -= 1
    return votes + (0 if _count_up(numbers) else len(numbers)) > 0


def _count_up(texts: Sequence[str]) -> bool:
    """Whether the texts are consecutive numbers, as in names such as 0, 1, 2 or 2023, 2024."""
    if len(texts) < 2 or not all(text.isdecimal() and len(text) < 10 for text in texts):
        return False
    return bool((np.diff([int(text) for text in texts]) == 1).all())
