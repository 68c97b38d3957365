"""Runs a model's query on a user's file, with the column types that the engine gives it."""

from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pyarrow
import pyarrow.compute
import pyarrow.csv

from loe_exporters.parity import Answers
from loe_exporters.source import export_inputs
from loe_exporters.sql.engines import local_dialect, run_locally
from loe_exporters.sql.query import build_query
from loe_serve.model.model import Model
from loe_serve.tables.options import ReadOptions
from loe_serve.tables.table import TableFile


def run_on_file(model: Model, dialect: str, data: Path, reading: ReadOptions) -> Answers:
    """The query's answers for the rows that `loe predict` reads from a file, in their order.

    The engine is SQLite for its own dialect, and otherwise DuckDB. No cell is cleaned first. A
    Parquet file keeps its types. Other files' columns get the types that DuckDB detects, or stay
    text in SQLite, as its `.import` leaves them.
    """
    dialect, file = local_dialect(dialect), TableFile(data, reading)
    optional = {feature.name for feature in model.inputs.optional}
    names = [feature.name for feature in export_inputs(model)]
    positions = {
        name: file.position(name, "the model")
        for name in names
        if name in file or name not in optional
    }
    # A table needs a column to have rows, even if the model requires none.
    positions = positions or {"unused": 0}
    blocks = list(file.blocks(positions.values()))
    cells = {name: file.whole_column(blocks, at).cells for name, at in positions.items()}
    texts = {
        name: _with_nulls(column, reading)
        for name, column in cells.items()
        if pyarrow.types.is_string(column.type) or pyarrow.types.is_large_string(column.type)
    }
    cells |= texts
    if dialect == "duckdb" and not _is_parquet(data):
        detected = {name: own for name, own in texts.items() if not file.is_text(positions[name])}
        cells |= _with_detected_types(detected, reading)
    rows = sum(len(block.rows) for block in blocks)
    absent = {name: pyarrow.nulls(rows, pyarrow.float64()) for name in names if name not in cells}
    query = build_query(model, dialect, "data", ())
    return run_locally(dialect, query, "data", pyarrow.table(cells | absent))


def _is_parquet(data: Path) -> bool:
    with Path(data).open("rb") as stream:
        return stream.read(4) == b"PAR1"


def _with_nulls(column: pyarrow.Array, reading: ReadOptions) -> pyarrow.Array:
    """The column with NULL for the spellings of `--missing`, as a loader's own option gives."""
    is_missing = pyarrow.compute.is_in(column, pyarrow.array(reading.missing, column.type))
    return pyarrow.compute.if_else(is_missing, None, column)


def _with_detected_types(
    texts: dict[str, pyarrow.Array], reading: ReadOptions
) -> dict[str, pyarrow.ChunkedArray]:
    """Columns of text as DuckDB's CSV reader gives them, which makes booleans of yes and no."""
    if not texts:
        return {}
    # The row numbers keep a row of missing values from being skipped as a blank line.
    columns = [*texts.values(), pyarrow.array(range(len(next(iter(texts.values())))))]
    with TemporaryDirectory() as folder, duckdb.connect() as connection:
        path = str(Path(folder) / "data.csv")
        table = pyarrow.table(columns, names=[f"c{at}" for at in range(len(columns))])
        pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(delimiter=";"))
        read = connection.read_csv(
            path,
            header=True,
            sep=";",
            quotechar='"',
            escapechar='"',
            decimal=reading.decimal or ".",
            sample_size=-1,
        )
        return dict(zip(texts, pyarrow.table(read).columns, strict=False))
