"""Opens a file of any supported format, finds its columns by name, and yields its rows."""

import difflib
import unicodedata
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa

from loe_serve.errors import DataError
from loe_serve.limits import MAX_COLUMNS
from loe_serve.tables.delimited import open_delimited
from loe_serve.tables.options import ReadOptions
from loe_serve.tables.raw import Block, RawColumn, RawFile, is_blank
from loe_serve.tables.unpacking import check_unpacked_size


class TableFile:
    """An open file, whose rows can be read once.

    `names` holds the column names after `--rename`, with an empty string for an unnamed column.
    """

    def __init__(self, path: str | Path, options: ReadOptions) -> None:
        self._options = options
        self._path = Path(path)
        self._file = _open_file(self._path, options)
        self.delimiter = self._file.delimiter
        self.names = [_normalised_name(name) for name in self._file.header]
        if len(self.names) > MAX_COLUMNS:
            raise DataError(
                f"the file has {len(self.names):,} columns, and the limit is {MAX_COLUMNS:,}"
            )
        if options.rename:  # New names would hide that the first row is lost.
            self.require_header()
        for position, name in options.new_names.items():
            if position > len(self.names):
                raise DataError(f"--rename {position}: the file has {len(self.names)} columns")
            self.names[position - 1] = _normalised_name(name)
        self._text_names = {self.require(name, "--text") for name in options.text}

    def __contains__(self, name: str) -> bool:
        return bool(self._spelling_in_file(name))

    def _spelling_in_file(self, name: str) -> str:
        """The file's spelling of a column's name, or an empty string if it has no such column.

        Case is ignored, unless the file has several columns whose names differ only by case.
        """
        name = _normalised_name(name)
        if name in self.names:
            return name
        variants = {known for known in self.names if known.casefold() == name.casefold()}
        return variants.pop() if len(variants) == 1 else ""

    def require_header(self) -> None:
        """Raise a DataError if the file seems to begin with data, and not with column names."""
        if self._file.header_is_data:
            row = self._file.header_row
            cells = ", ".join(repr(cell[:20]) for cell in self._file.header[:3])
            raise DataError(
                f"the file seems to have no header: row {row} ({cells}) looks like the rows below "
                "it; pass --no-header, which names the columns column_1, column_2 and so on, "
                f"or --header-row {row} if that row does hold the names"
            )

    def require(self, name: str, wanted_by: str) -> str:
        """Return the file's spelling of a column's name, or raise a DataError with a hint.

        `wanted_by` tells the error what asked for the column, such as "--target".
        """
        if spelling := self._spelling_in_file(name):
            return spelling
        self.require_header()
        folded = {known.casefold(): known for known in self.names if known}
        if self._options.no_header:
            hint = (
                f"with --no-header the columns are column_1 to column_{len(self.names)}, "
                "unless --rename POSITION=NAME names them"
            )
        elif close := difflib.get_close_matches(name.casefold(), folded, n=1):
            hint = f"did you mean {folded[close[0]]!r}?"
        else:
            hint = "the columns are " + ", ".join(repr(known[:40]) for known in self.names[:8])
            hint += ", ..." if len(self.names) > 8 else ""
            if self._file.header_row:
                hint += f" (from row {self._file.header_row}; see --header-row and --delimiter)"
        raise DataError(f"the file has no column {name!r}, which {wanted_by} names; {hint}")

    def position(self, name: str, wanted_by: str) -> int:
        """The index of the column with this name. It is a DataError unless there is just one."""
        name = self.require(name, wanted_by)
        first, *others = (index for index, known in enumerate(self.names) if known == name)
        if others:
            place = f" in row {self._file.header_row}" if self._file.header_row else ""
            raise DataError(
                f"columns {first + 1} and {others[0] + 1} are both named {name!r}{place}; "
                f"give one another name with --rename {others[0] + 1}=NAME"
            )
        return first

    def blocks(self, positions: Collection[int]) -> Iterator[Block]:
        """Yield the rows in blocks, without blank rows and those that `--skip-row` names.

        Only the columns at `positions` may be used.
        """
        skipped = list(self._options.skipped_rows)
        is_empty, size = True, 0
        with closing(self._file.blocks(positions)) as blocks:
            for block in blocks:
                size += block.rows.nbytes + sum(cells.nbytes for cells in block.columns)
                check_unpacked_size(self._path, size)
                wanted = ~np.isin(block.rows, skipped)
                if self._file.header_row is not None:  # In Parquet, a row of nulls is a record.
                    wanted &= ~_blank_rows(block)
                if wanted.any():
                    is_empty = False
                    yield block.where(wanted)
        if is_empty:
            raise DataError("the file has column names but no rows")

    def column(self, block: Block, position: int) -> RawColumn:
        """The cells of one column of a block."""
        formats = block.formats.get(position)
        return RawColumn(self.names[position], block.columns[position], block.rows, formats)

    def whole_column(self, blocks: Sequence[Block], position: int) -> RawColumn:
        """The cells of one column of all the blocks."""
        cells = pa.concat_arrays([block.columns[position] for block in blocks])
        rows = np.concatenate([block.rows for block in blocks])
        formats = None
        if any(position in block.formats for block in blocks):
            formats = np.concatenate(
                [block.formats.get(position, np.full(len(block.rows), "")) for block in blocks]
            )
        return RawColumn(self.names[position], cells, rows, formats)

    def is_text(self, position: int) -> bool:
        """Whether `--text` names the column at this index."""
        return self.names[position] in self._text_names


def _normalised_name(name: str) -> str:
    """A name with single spaces between its words, and its accents composed."""
    return unicodedata.normalize("NFC", " ".join(name.split()))


def _blank_rows(block: Block) -> np.ndarray:
    """Which rows are blank in every column."""
    blank = np.ones(len(block.rows), dtype=bool)
    for cells in block.columns:
        blank &= is_blank(cells)
        if not blank.any():
            break
    return blank


def _open_file(path: Path, options: ReadOptions) -> RawFile:
    """Open a file with the reader for its format, which its first four bytes tell."""
    try:
        if path.is_dir():
            raise DataError(f"{str(path)!r} is a folder; name a file in it")
        if path.exists() and not path.is_file():
            raise DataError(f"{str(path)!r} is a pipe or a device; save the data to a file first")
        with path.open("rb") as stream:
            magic = stream.read(4)
    except OSError as error:
        raise DataError(f"cannot read {str(path)!r}: {error.strerror}") from None
    # The Parquet and xlsx readers are slow to import, so each is imported only when it is needed.
    if magic == b"PAR1":
        from loe_serve.tables.parquet import open_parquet

        unused = ("encoding", "delimiter", "header_row", "no_header", "sheet")
        _warn_unused(options, "on a Parquet file", *unused)
        return open_parquet(path)
    if magic == b"PK\x03\x04":
        from loe_serve.tables.workbook import open_workbook

        _warn_unused(options, "on an xlsx workbook", "encoding", "delimiter")
        return open_workbook(path, options)
    if magic == b"\x89LOE":
        raise DataError(f"{str(path)!r} is a model file, where a table is expected")
    if magic == b"\xd0\xcf\x11\xe0":
        raise DataError("the file is an xls or encrypted workbook; save it as plain xlsx or CSV")
    _warn_unused(options, "on a CSV file", "sheet")
    return open_delimited(path, options, gzipped=magic.startswith(b"\x1f\x8b"))


def _warn_unused(options: ReadOptions, why: str, *names: str) -> None:
    for name in names:
        if name in options.given:
            warnings.warn(f"--{name.replace('_', '-')} has no effect {why}", stacklevel=1)
