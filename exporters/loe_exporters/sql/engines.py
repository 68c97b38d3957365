"""Runs a query in one of the two engines that need no server: DuckDB and SQLite."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import duckdb
import numpy as np
import pyarrow

from loe_exporters.parity import Answers
from loe_serve.errors import ExportError


def local_dialect(dialect: str) -> str:
    """The dialect that is run here. DuckDB's stands in for those of the engines with a server."""
    return "sqlite" if dialect == "sqlite" else "duckdb"


def run_locally(dialect: str, query: str, table_name: str, table: pyarrow.Table) -> Answers:
    """Run a query in an in-memory database that holds `table` under `table_name`."""
    try:
        return (_in_sqlite if dialect == "sqlite" else _in_duckdb)(query, table_name, table)
    except (duckdb.Error, sqlite3.Error) as error:
        engine = "SQLite" if dialect == "sqlite" else "DuckDB"
        raise ExportError(f"{engine} stopped the query: {str(error).splitlines()[0]}") from None


def _in_duckdb(query: str, table_name: str, table: pyarrow.Table) -> Answers:
    with duckdb.connect() as connection:
        connection.register(table_name, table)
        columns = connection.execute(query).fetchnumpy()
    # DuckDB masks a NULL, and numpy would leave masked values out of a comparison.
    return {
        name: result_column(column.tolist()) if np.ma.is_masked(column) else np.asarray(column)
        for name, column in columns.items()
    }


def _in_sqlite(query: str, table_name: str, table: pyarrow.Table) -> Answers:
    def quoted(name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    names, marks = ", ".join(map(quoted, table.column_names)), ", ".join("?" * table.num_columns)
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE TABLE {quoted(table_name)} ({names})")
        rows = zip(*map(_sqlite_values, table.columns), strict=True)
        connection.executemany(f"INSERT INTO {quoted(table_name)} VALUES ({marks})", rows)
        cursor = connection.execute(query)
        found = cursor.fetchall()
    return {
        name: result_column([row[at] for row in found])
        for at, (name, *_) in enumerate(cursor.description)
    }


def _sqlite_values(column: pyarrow.ChunkedArray) -> list[Any]:
    """A column's values in the types that SQLite has. Others, such as decimals, become text."""
    return [
        value if isinstance(value, int | float | str | None) else str(value)
        for value in column.to_pylist()
    ]


def result_column(values: Sequence[Any]) -> np.ndarray:
    """A result column as an array. NULL is NaN among numbers, and None among text."""
    return np.array(
        values, object if str in map(type, values) else None if None not in values else float
    )
