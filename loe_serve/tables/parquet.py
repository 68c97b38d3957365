"""Reads Parquet files. Their columns keep their Arrow types."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from loe_serve.errors import DataError
from loe_serve.tables.raw import BLOCK_ROWS, Block, RawFile


def open_parquet(path: Path) -> RawFile:
    """Read a file's column names, and prepare to read its rows."""
    with _translate_errors(), pq.ParquetFile(path) as file:
        names = file.schema_arrow.names
    # pandas gives this name to an unnamed index, so treat the column as having no name.
    header = ["" if name.startswith("__index_level_") else name for name in names]
    return RawFile(header, _read_blocks(path))


def _read_blocks(path: Path) -> Generator[Block, None, None]:
    """Yield the rows in blocks, with dictionary-encoded columns expanded to their values."""
    with _translate_errors(), pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
        next_row = 1
        for batch in file.iter_batches(BLOCK_ROWS):
            columns = [
                cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
                for cells in batch.columns
            ]
            yield Block(columns, np.arange(next_row, next_row + len(batch)))
            next_row += len(batch)


@contextmanager
def _translate_errors() -> Iterator[None]:
    """Turn Arrow's errors into one DataError that says what to do."""
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise DataError("the Parquet file is damaged or cut short; write it again") from error
