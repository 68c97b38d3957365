"""Reads Parquet files. Their columns keep their Arrow types."""

from collections.abc import Collection, Generator, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from loe_serve.errors import DataError
from loe_serve.tables.raw import BLOCK_ROWS, Block, RawFile
from loe_serve.tables.unpacking import check_unpacked_size


def open_parquet(path: Path) -> RawFile:
    """Read a file's column names, and prepare to read its rows."""
    with _translate_errors(), pq.ParquetFile(path) as file:
        names = file.schema_arrow.names
    # pandas gives this name to an unnamed index, so treat the column as having no name.
    header = ["" if name.startswith("__index_level_") else name for name in names]
    return RawFile(header, partial(_read_blocks, path))


def _read_blocks(path: Path, wanted: Collection[int]) -> Generator[Block, None, None]:
    """Yield the rows in blocks. Only the `wanted` columns are read, and the others are null."""
    with _translate_errors():
        with pq.ParquetFile(path) as file:
            schema, metadata = file.schema_arrow, file.metadata
        # Lists and records are refused later by their type, so their content is never needed.
        nested = {at for at in wanted if pa.types.is_nested(schema.types[at])}
        names = {schema.names[at] for at in wanted if at not in nested}
        as_dictionary = _checked_text_columns(path, metadata, names)
        with pq.ParquetFile(
            path, pre_buffer=False, buffer_size=1 << 16, read_dictionary=as_dictionary
        ) as file:
            next_row = 1
            for batch in _full_batches(path, file.iter_batches(BLOCK_ROWS, columns=sorted(names))):
                columns = [pa.nulls(len(batch))] * len(schema)
                for at in nested:
                    columns[at] = pa.nulls(len(batch), pa.list_(pa.null()))
                for name in names:  # Several columns may have one name.
                    places = (own.get_all_field_indices(name) for own in (schema, batch.schema))
                    for at, at_in_batch in zip(*places, strict=True):
                        columns[at] = pa.concat_arrays(
                            [*map(_expanded, batch.column(at_in_batch).chunks)]
                        )
                yield Block(columns, np.arange(next_row, next_row + len(batch)))
                next_row += len(batch)


def _full_batches(path: Path, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Join batches up to a block's rows, and check the size that they will expand to.

    With dictionaries, Arrow ends a batch at every row group, however short that is.
    """
    pending, rows, size = [], 0, 0
    for batch in batches:
        pending.append(batch)
        rows, size = rows + len(batch), size + sum(map(_expanded_size, batch.columns))
        check_unpacked_size(path, size)
        if rows >= BLOCK_ROWS:
            yield pa.Table.from_batches(pending)
            pending, rows, size = [], 0, 0
    if rows:
        yield pa.Table.from_batches(pending)


def _checked_text_columns(path: Path, metadata: pq.FileMetaData, names: set[str]) -> list[int]:
    """Check the named columns' stated size, and list those that store each distinct text once.

    Arrow is asked to keep them so, because a long text would otherwise be copied for every row
    before its length could be seen.
    """
    groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
    size, found = 0, []
    for at in range(metadata.num_columns):
        if (column := metadata.schema.column(at)).path in names:
            chunks = [group.column(at) for group in groups]
            size += sum(chunk.total_uncompressed_size for chunk in chunks)
            encodings = {encoding for chunk in chunks for encoding in chunk.encodings}
            # Arrow cannot read the delta encodings as a dictionary.
            is_delta = any(encoding.startswith("DELTA") for encoding in encodings)
            if column.physical_type == "BYTE_ARRAY" and not is_delta:
                found += [at] if any(chunk.has_dictionary_page for chunk in chunks) else []
    check_unpacked_size(path, size)
    return found


def _expanded(cells: pa.Array) -> pa.Array:
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells


def _expanded_size(cells: pa.Array) -> int:
    """The bytes that `_expanded` will return, found without expanding anything."""
    texts = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
    if pa.types.is_dictionary(cells.type) and cells.type.value_type in texts:
        return int(pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0)
    return int(cells.nbytes)


@contextmanager
def _translate_errors() -> Iterator[None]:
    """Turn Arrow's errors into one DataError that says what to do."""
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise DataError("the Parquet file is damaged or cut short; write it again") from error
