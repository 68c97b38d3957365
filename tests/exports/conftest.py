"""The fixtures that run SQL in each engine."""

import sqlite3
from contextlib import closing
from functools import partial

import duckdb
import psycopg
import pytest
from psycopg.sql import SQL, Identifier

from loe_exporters.sql.check import run_query
from loe_exporters.sql.engines import result_column
from loe_exporters.sql.query import build_query

ENGINES = ["duckdb", "postgres", "sqlite", pytest.param("spark", marks=pytest.mark.spark)]


def numbered_rows(table):
    """The table as rows that each start with their number.

    A missing value is NULL in the odd rows, and NaN or empty text in the even ones.
    """
    rows = []
    for number, values in enumerate(
        zip(*(column.tolist() for column in table.values()), strict=True)
    ):
        blanks = [v is None or v != v for v in values]
        spelled = ["" if v is None else v for v in values]
        rows.append(
            [
                number,
                *(None if b and number % 2 else v for b, v in zip(blanks, spelled, strict=True)),
            ]
        )
    return rows


def as_columns(names, rows):
    """Sort result rows by their number, and return them as columns. A NULL number becomes NaN."""
    return {
        name: result_column(column)
        for name, column in zip(names, zip(*sorted(rows), strict=True), strict=True)
    }


def run_embedded(dialect, model, table, explain=False):
    return run_query(build_query(model, dialect, "t", (), explain), "t", table, dialect)


def run_postgres(url, model, table, explain=False):
    columns = [
        SQL("{} " + ("text" if column.dtype == object else "float8")).format(Identifier(name))
        for name, column in table.items()
    ]
    with psycopg.connect(url) as connection, connection.cursor() as cursor:
        cursor.execute(SQL("CREATE TEMP TABLE t (n int, {})").format(SQL(",").join(columns)))
        with cursor.copy("COPY t FROM STDIN") as copy:
            for row in numbered_rows(table):
                copy.write_row(row)
        cursor.execute(build_query(model, "postgres", "t", ["n"], explain))
        return as_columns([column.name for column in cursor.description], cursor.fetchall())


@pytest.fixture(scope="module")
def spark():
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
    session = builder.config("spark.driver.host", "127.0.0.1").getOrCreate()
    yield session
    session.stop()


def run_spark(session, model, table, explain=False):
    from pyspark.sql import types

    fields = [types.StructField("n", types.IntegerType())] + [
        types.StructField(
            name, types.StringType() if column.dtype == object else types.DoubleType()
        )
        for name, column in table.items()
    ]
    session.createDataFrame(numbered_rows(table), types.StructType(fields)).createOrReplaceTempView(
        "t"
    )
    result = session.sql(build_query(model, "spark", "t", ["n"], explain))
    return as_columns(result.columns, map(tuple, result.collect()))


@pytest.fixture(scope="module", params=ENGINES)
def run(request):
    """A function that runs a model's query on a table, in one of the engines."""
    if request.param in ("duckdb", "sqlite"):
        return partial(run_embedded, request.param)
    if request.param == "spark":
        session = request.getfixturevalue("spark")
        return partial(run_spark, session)
    url = request.getfixturevalue("postgres").url()
    return partial(run_postgres, url)


@pytest.fixture(params=ENGINES)
def database(request):
    """A connection to an empty database, in one of the engines."""
    if request.param == "spark":
        yield request.getfixturevalue("spark")
        return
    if request.param == "duckdb":
        connection = duckdb.connect()
    elif request.param == "sqlite":
        connection = sqlite3.connect(":memory:")
    else:
        connection = psycopg.connect(request.getfixturevalue("postgres").url(), autocommit=True)
    with closing(connection):
        yield connection
