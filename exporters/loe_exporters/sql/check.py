"""Runs a query in DuckDB, and compares its answers with the model's."""

import duckdb
import numpy as np
import pyarrow

from loe_exporters.input_probes import Table
from loe_exporters.parity import Answers, require_same
from loe_exporters.probes import probe_rows
from loe_exporters.source import export_inputs
from loe_exporters.sql.query import build_query
from loe_serve.model.model import Model
from loe_serve.model.results import ResultColumns


def check_query(model: Model) -> None:
    """Raise an ExportError unless the model's query answers as it does on every boundary row.

    The query is written in DuckDB's dialect, because that engine needs no server.
    """
    # A table needs a column to have rows, even if the model requires none.
    probes = probe_rows(model, export_inputs(model) or model.inputs.accepted[:1])
    actual = run_query(build_query(model, "duckdb", "probes", ()), "probes", probes)
    require_same(expected_columns(model, probes), actual, probes)


def expected_columns(model: Model, table: Table) -> Answers:
    """The columns that a query must give for a table. They are those of `loe predict`."""
    return ResultColumns(model, model.read(table)).as_dict()


def run_query(query: str, table_name: str, table: Table) -> Answers:
    """Run a query in an in-memory DuckDB database that holds `table` under `table_name`."""
    arrays = [
        pyarrow.array(column, pyarrow.string() if column.dtype == object else pyarrow.float64())
        for column in table.values()
    ]
    with duckdb.connect() as connection:
        connection.register(table_name, pyarrow.table(arrays, names=list(table)))
        columns = connection.execute(query).fetchnumpy()
    # DuckDB masks a NULL, and numpy would leave masked values out of a comparison.
    return {
        name: np.ma.filled(column, np.nan) if column.dtype.kind == "f" else np.asanyarray(column)
        for name, column in columns.items()
    }
