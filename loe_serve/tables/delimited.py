"""Reads CSV and TSV files, plain or gzipped.

The first rows are examined to find the delimiter and the header. Then pyarrow reads the file.
"""

import codecs
import csv
import gzip
import io
import zlib
from collections import Counter
from collections.abc import Generator
from itertools import islice
from pathlib import Path
from statistics import mode

import numpy as np
import pyarrow as pa
import pyarrow.csv

from loe_serve.errors import DataError
from loe_serve.tables.header import (
    filled_width,
    find_header_row,
    header_is_data,
    numbered_names,
    sample_size,
)
from loe_serve.tables.options import ReadOptions
from loe_serve.tables.raw import Block, RawFile

# If two delimiters fit equally well, the earlier one wins. The comma comes after the tab and the
# semicolon because it also occurs inside numbers.
_DELIMITERS = "\t;,|"
_BLOCK_BYTES = 1 << 20
_UNCLOSED_QUOTE = 'a quote (") is never closed'


def open_delimited(path: Path, options: ReadOptions, *, gzipped: bool) -> RawFile:
    """Find a file's delimiter, header row and number of columns, and prepare to read its rows."""
    head = _read_head(path, options.encoding, gzipped)
    delimiter = options.separator or max(
        _DELIMITERS, key=lambda candidate: _regular_rows(_split(head, candidate, options))
    )
    sample = _split(head, delimiter, options)
    header_row = find_header_row(sample, options)
    if options.no_header:
        width = mode(len(row) for row in reversed(sample) if filled_width(row))
        blocks = _read_blocks(path, options, gzipped, delimiter, header_row, width)
        return RawFile(numbered_names(width), lambda _: blocks, header_row, delimiter)
    header = sample[header_row - 1]
    # A trailing separator may be on the header alone, or on every row but the header.
    body = [row for row in sample[header_row:] if filled_width(row)]
    width = mode([len(row) for row in body if len(row) >= filled_width(header)] or [len(header)])
    if width > len(header) and all(filled_width(row) > len(header) for row in body):
        width = len(header)
    blocks = _read_blocks(path, options, gzipped, delimiter, header_row, width)
    is_data = header_is_data(sample, header_row, options)
    return RawFile(header[:width], lambda _: blocks, header_row, delimiter, is_data)


def _read_head(path: Path, encoding: str, gzipped: bool) -> str:
    """Return the first block of the file as text, after checking that the whole file decodes.

    The check is made here because Arrow prints a traceback if it meets a row that is both
    undecodable and of the wrong width.
    """
    decoder = codecs.getincrementaldecoder(encoding)()
    head, line = "", 1
    try:
        with gzip.open(path) if gzipped else path.open("rb") as stream:
            while data := stream.read(_BLOCK_BYTES):
                text = decoder.decode(data)
                head = head or text
                line += text.count("\n")
                if "\0" in text:
                    raise UnicodeError
        decoder.decode(b"", final=True)
    except UnicodeError as error:
        place = "the file"
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].count(b"\n")
            place = f"line {line}"
        raise DataError(
            f"{place} is not {encoding} text; name the encoding with --encoding "
            "(such as cp1252 or utf-16), or save the file as CSV, Parquet or xlsx"
        ) from None
    except (OSError, EOFError, zlib.error):
        raise DataError("the file is damaged or cut short; copy or compress it again") from None
    return head.removeprefix("\ufeff")


def _split(head: str, delimiter: str, options: ReadOptions) -> list[list[str]]:
    """Split the first rows of the text into cells at `delimiter`."""
    rows: list[list[str]] = []
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter)
    try:
        rows.extend(islice(reader, sample_size(options)))
    except csv.Error:
        # An oversized cell ends the sample; reading the whole file will say what is wrong.
        return rows
    return rows


def _regular_rows(rows: list[list[str]]) -> int:
    """The most rows that share one number of cells. The right delimiter gives the highest count."""
    lengths = Counter(len(row) for row in rows if len(row) > 1)
    return max(lengths.values(), default=0)


def _read_blocks(
    path: Path, options: ReadOptions, gzipped: bool, delimiter: str, header_row: int, width: int
) -> Generator[Block, None, None]:
    """Yield the rows below the header, with every cell as text.

    A row that does not have `width` cells is an error, unless it is a title, is blank or is named
    by `--skip-row`.
    """
    skipped = options.skipped_rows
    passed_over: list[int] = []
    ragged: list[DataError] = []

    def on_other_width(row: pyarrow.csv.InvalidRow) -> str:
        is_blank = not row.text.replace(delimiter, "").strip()
        if row.number <= header_row or row.number in skipped or is_blank:
            passed_over.append(row.number)
            return "skip"
        ragged.append(
            DataError(
                f"row {row.number} has {row.actual_columns} cells where {width} are expected; "
                f"check its quotes, leave it out with --skip-row {row.number}, "
                "or set --delimiter or --header-row"
            )
        )
        return "error"

    names = [str(position) for position in range(width)]
    with pa.input_stream(path, "gzip" if gzipped else None) as stream:
        try:
            batches = pyarrow.csv.open_csv(
                stream,
                # Arrow numbers its rows only when it reads on one thread.
                pyarrow.csv.ReadOptions(
                    column_names=names,
                    use_threads=False,
                    block_size=_BLOCK_BYTES,
                    encoding=options.encoding,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=on_other_width,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
            )
            next_row = 1
            for batch in filter(len, batches):
                # Arrow gives no numbers for the rows that it keeps. Count on from the last batch,
                # leaving out the numbers of the rows that it skipped.
                candidates = np.arange(next_row, next_row + len(batch) + len(passed_over))
                rows = candidates[~np.isin(candidates, passed_over)][: len(batch)]
                next_row = int(rows[-1]) + 1
                passed_over[:] = [row for row in passed_over if row >= next_row]
                # Arrow lets an open quote in the last column swallow the rest of the file.
                _, line_end, rest = batch.columns[-1][-1].as_py().partition("\n")
                if line_end and rest.count(delimiter) >= width - 1 and rest[-1:] in ("\n", ""):
                    raise DataError(f"row {rows[-1]}: {_UNCLOSED_QUOTE}")
                yield Block(batch.columns, rows).where(rows > header_row)
        except (pa.ArrowInvalid, OSError):
            if ragged:
                raise ragged[0] from None
            raise DataError(
                f"the file is damaged, a row is longer than 1 MB, or {_UNCLOSED_QUOTE}"
            ) from None
