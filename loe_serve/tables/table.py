"""Opens a file of any format as named columns and rows that are not blank."""

import difflib
import unicodedata
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from loe_serve.errors import DataError
from loe_serve.limits import MAX_COLUMNS
from loe_serve.tables.cells import Block, Column, Source, is_blank
from loe_serve.tables.delimited import open_delimited
from loe_serve.tables.options import ReadOptions


class Table:
    """A file to be read once. A column without a name has the empty string in `names`."""

    def __init__(self, path: str | Path, options: ReadOptions) -> None:
        self._options = options
        self._source = _open_source(Path(path), options)
        self.delimiter = self._source.delimiter
        self.names = [_tidy(name) for name in self._source.header]
        if len(self.names) > MAX_COLUMNS:
            raise DataError(
                f"the file has {len(self.names):,} columns, and the limit is {MAX_COLUMNS:,}"
            )
        for position, name in options.new_names.items():
            if position > len(self.names):
                raise DataError(f"--rename {position}: the file has {len(self.names)} columns")
            self.names[position - 1] = _tidy(name)
        self._text_names = {self.require(name, "--text") for name in options.text}

    def __contains__(self, name: str) -> bool:
        return bool(self._own_spelling(name))

    def _own_spelling(self, name: str) -> str:
        """Case matters only when it tells two columns apart. Empty if there is no such column."""
        name = _tidy(name)
        if name in self.names:
            return name
        variants = {known for known in self.names if known.casefold() == name.casefold()}
        return variants.pop() if len(variants) == 1 else ""

    def require(self, name: str, wanted_by: str) -> str:
        """The file's own spelling of a column that must be there."""
        if spelling := self._own_spelling(name):
            return spelling
        folded = {known.casefold(): known for known in self.names if known}
        if close := difflib.get_close_matches(name.casefold(), folded, n=1):
            hint = f"did you mean {folded[close[0]]!r}?"
        else:
            hint = "the columns are " + ", ".join(repr(known[:40]) for known in self.names[:8])
            hint += ", ..." if len(self.names) > 8 else ""
            if self._source.header_row:
                hint += f" (from row {self._source.header_row}; see --header-row and --delimiter)"
        raise DataError(f"the file has no column {name!r}, which {wanted_by} names; {hint}")

    def position(self, name: str, wanted_by: str) -> int:
        """The index of the one column with this name."""
        name = self.require(name, wanted_by)
        first, *others = (index for index, known in enumerate(self.names) if known == name)
        if others:
            place = f" in row {self._source.header_row}" if self._source.header_row else ""
            raise DataError(
                f"columns {first + 1} and {others[0] + 1} are both named {name!r}{place}; "
                f"give one another name with --rename {others[0] + 1}=NAME"
            )
        return first

    def blocks(self) -> Iterator[Block]:
        skipped = list(self._options.skipped_rows)
        is_empty = True
        with closing(self._source.blocks) as blocks:
            for block in blocks:
                wanted = ~np.isin(block.rows, skipped)
                if self._source.header_row:  # In Parquet, a row of nulls is a record.
                    wanted &= ~_blank_rows(block)
                if wanted.any():
                    is_empty = False
                    yield block.where(wanted)
        if is_empty:
            raise DataError("the file has column names but no rows")

    def column(self, block: Block, position: int) -> Column:
        return Column(self.names[position], block.columns[position], block.rows)

    def is_text(self, position: int) -> bool:
        return self.names[position] in self._text_names


def _tidy(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.split()))


def _blank_rows(block: Block) -> np.ndarray:
    blank = np.ones(len(block.rows), dtype=bool)
    for cells in block.columns:
        blank &= is_blank(cells)
        if not blank.any():
            break
    return blank


def _open_source(path: Path, options: ReadOptions) -> Source:
    try:
        if path.is_dir():
            raise DataError(f"{str(path)!r} is a folder; name a file in it")
        if path.exists() and not path.is_file():
            raise DataError(f"{str(path)!r} is a pipe or a device; save the data to a file first")
        with path.open("rb") as stream:
            magic = stream.read(4)
    except OSError as error:
        raise DataError(f"cannot read {str(path)!r}: {error.strerror}") from None
    # The readers of the rarer formats are slow to import.
    if magic == b"PAR1":
        from loe_serve.tables.parquet import open_parquet

        return open_parquet(path)
    if magic == b"PK\x03\x04":
        from loe_serve.tables.workbook import open_workbook

        return open_workbook(path, options)
    if magic == b"\x89LOE":
        raise DataError(f"{str(path)!r} is a model file, where a table is expected")
    if magic == b"\xd0\xcf\x11\xe0":
        raise DataError("the file is an xls or encrypted workbook; save it as plain xlsx or CSV")
    return open_delimited(path, options, gzipped=magic.startswith(b"\x1f\x8b"))
