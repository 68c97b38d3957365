"""Reads the features that an export computes, which its outputs do not show."""

import sqlite3
from dataclasses import replace

import duckdb
import numpy as np
import psycopg
import pyarrow
from onnx import TensorProto, helper

from loe_exporters.onnx.assembly import assemble
from loe_exporters.onnx.check import run_graph
from loe_exporters.onnx.kinds import predictor_graph
from loe_exporters.source import export_inputs
from loe_exporters.sql.dialects import Dialect
from loe_exporters.sql.features import FeatureColumns
from loe_exporters.sql.steps import Steps
from tests.service.support import clause, rule, rule_set

UNSEEN = "(unseen)"


def reading(*features):
    """A rule set that has these features, and uses them all."""
    forms = [{"name": own.name, "kind": "number"} for own in features]
    rules = [rule(f"r{n}", "bad", 90, clause(f.name, missing=True)) for n, f in enumerate(features)]
    return replace(rule_set(forms, *rules), features=features)


def onnx_features(model, table):
    """Each feature's column in onnxruntime, from the model's own graph with outputs added."""
    predictor, tensors = predictor_graph(model), {}
    add_nodes = predictor.add_nodes

    def recording(features):
        tensors.update(features.tensors)
        return add_nodes(features)

    predictor.add_nodes = recording
    graph = assemble(model, predictor, "test", "")
    for name, tensor in tensors.items():
        element = TensorProto.DOUBLE if model.by_name[name].is_number else TensorProto.INT64
        graph.graph.output.append(helper.make_tensor_value_info(tensor, element, ["N"]))
    outputs, found = run_graph(graph, table), {}
    for name, tensor in tensors.items():
        feature, column = model.by_name[name], outputs[tensor].tolist()
        meanings = [*feature.categories, None, UNSEEN]
        found[name] = plain(column) if feature.is_number else [meanings[code] for code in column]
    return found


def sql_features(connection, model, types, rows):
    """Each feature's column in an engine, for a table with these PostgreSQL types and rows."""
    dialect = dialect_of(connection)
    names = [own.name for own in (*export_inputs(model), *model.inputs.derived)]
    steps = Steps(Dialect(dialect), names)
    FeatureColumns(model, steps)
    query = (
        steps.query(["t"], ["n"], {name: steps.dialect.quoted(name) for name in names})
        + " ORDER BY n"
    )
    numbered = [(n, *row) for n, row in enumerate(rows)]
    run = spark_results if dialect == "spark" else results
    _, *columns = zip(*run(connection, query, {"n": "int"} | types, numbered), strict=True)
    # No test that a query makes can tell -0.0 from 0.0.
    unsigned = ([own + 0.0 if isinstance(own, float) else own for own in one] for one in columns)
    return dict(zip(names, unsigned, strict=True))


def dialect_of(connection):
    engines = {
        duckdb.DuckDBPyConnection: "duckdb",
        psycopg.Connection: "postgres",
        sqlite3.Connection: "sqlite",
    }
    return engines.get(type(connection), "spark")


def results(connection, query, types, rows):
    declared = ", ".join(f'"{name}" {sql_type}' for name, sql_type in types.items())
    connection.execute("DROP TABLE IF EXISTS t")
    connection.execute(f"CREATE TEMP TABLE t ({declared})")
    if isinstance(connection, psycopg.Connection):
        copy_rows(connection, "t", rows)
    elif isinstance(connection, sqlite3.Connection):
        connection.executemany(f"INSERT INTO t VALUES ({', '.join('?' * len(types))})", rows)
    else:
        columns = [list(column) for column in zip(*rows, strict=True)]
        connection.from_arrow(pyarrow.table(columns, list(types))).insert_into("t")
    return connection.execute(query).fetchall()


def spark_results(session, query, types, rows):
    same = {"float8": "double", "real": "float", "int": "int", "boolean": "boolean"}
    declared = ", ".join(f"`{name}` {same.get(own, 'string')}" for name, own in types.items())
    session.createDataFrame(rows, declared).createOrReplaceTempView("t")
    return session.sql(query).collect()


def copy_rows(connection, table, rows):
    """Fill a table in PostgreSQL."""
    with connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)


def plain(numbers):
    """The numbers as Python's, with None for NaN."""
    return [None if np.isnan(number) else float(number) for number in numbers]
