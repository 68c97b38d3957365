"""A file's cells before they are read as numbers or categories. Every format yields these types."""

from collections.abc import Callable, Collection, Generator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loe_serve.errors import DataError

BLOCK_ROWS = 16_384


@dataclass(frozen=True)
class Block:
    """Consecutive rows: an Arrow array for each column, and each row's number in the file."""

    columns: list[pa.Array]
    rows: np.ndarray
    formats: dict[int, np.ndarray] = field(default_factory=dict)
    """`RawColumn.formats` by position, for the columns that have any."""

    def where(self, wanted: np.ndarray) -> "Block":
        """The block with only the rows whose flag in `wanted` is set."""
        if wanted.all():
            return self
        formats = {position: units[wanted] for position, units in self.formats.items()}
        return Block([cells.filter(wanted) for cells in self.columns], self.rows[wanted], formats)


@dataclass(frozen=True)
class RawFile:
    """An open file: its column names, and a function that yields its rows in blocks.

    `header_row` is None for Parquet, which keeps its names apart from the rows, and 0 with
    `--no-header`. Only CSV and TSV have a `delimiter`.
    """

    header: list[str]
    blocks: Callable[[Collection[int]], Generator[Block, None, None]]
    """Takes the positions of the columns that are needed. The others may be yielded as nulls."""
    header_row: int | None = None
    delimiter: str | None = None
    header_is_data: bool = False
    """Whether the row that was taken as the header looks like the rows below it."""


@dataclass(frozen=True)
class RawColumn:
    """One column's cells, with the number in the file of each cell's row."""

    name: str
    cells: pa.Array
    rows: np.ndarray
    formats: np.ndarray | None = None
    """In a workbook, the `unit_of_format` of each cell that stores a number."""

    def text(self) -> pa.Array:
        """The cells as strings, with the empty string for a null."""
        cells = self.cells
        if pa.types.is_floating(cells.type):
            cells = pc.if_else(pc.is_nan(cells), None, cells)
        try:
            return cells.cast(pa.large_string()).fill_null("")
        except pa.ArrowException:
            raise DataError(
                f"column {self.name!r} holds neither numbers nor text; "
                "convert it, or leave it out with --ignore"
            ) from None

    def distinct(self) -> tuple[pa.Array, np.ndarray]:
        """The distinct texts in order of appearance, and each row's index into them."""
        encoded = self.text().dictionary_encode()
        return encoded.dictionary, encoded.indices.to_numpy()

    def error(self, index: int, problem: str) -> DataError:
        """An error that names this column, and the row and text of the cell at `index`."""
        cell = self.text()[index].as_py().strip()
        shown = cell if len(cell) <= 40 else cell[:40] + "..."
        return DataError(f"column {self.name!r}, row {self.rows[index]}: {shown!r} {problem}")


def to_flags(flags: pa.Array) -> np.ndarray:
    """An Arrow array of booleans as a numpy array."""
    return np.asarray(flags.to_numpy(zero_copy_only=False), dtype=bool)


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    """Which texts match the regular expression in full."""
    return to_flags(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def is_blank(texts: pa.Array) -> np.ndarray:
    """Which texts are empty or hold only white space."""
    return to_flags(pc.equal(pc.utf8_trim_whitespace(texts), ""))
