"""Finds the row of column names among the first rows of a CSV file or a sheet."""

import re
from collections.abc import Sequence
from statistics import mode

from loe_serve.errors import DataError
from loe_serve.tables.options import ReadOptions

_SAMPLE_ROWS = 100
_NUMBER = re.compile(r"[-+]?[\d.,]*\d")


def sample_size(options: ReadOptions) -> int:
    """How many rows to read from the top of a file in order to find its header."""
    return min(options.header_row or 0, 1_000_000) + _SAMPLE_ROWS


def filled_width(row: Sequence[str]) -> int:
    """The number of cells up to and including the last one that is not blank."""
    return max((position for position, cell in enumerate(row, 1) if cell.strip()), default=0)


def find_header_row(sample: Sequence[Sequence[str]], options: ReadOptions) -> int:
    """Return the number of the header row, counted from 1.

    Unless `--header-row` gives it, it is the first row that reaches the table's last column and has
    more than half of its cells filled. Narrower rows above it are taken as titles.
    """
    skipped = options.skipped_rows
    rows = {n: row for n, row in enumerate(sample, 1) if filled_width(row) and n not in skipped}
    if not rows:
        raise DataError("the file is empty")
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
