"""Each awkward loan file gets the same actions from `loe predict`, the service, ONNX and SQL.

The files are synthetic. Every route but `loe predict` is given a file's values as DuckDB reads
them, so text keeps its padding and units, yes and no are booleans, and floats keep four bytes.
"""

from pathlib import Path

import duckdb
import numpy as np
import onnx
import pandas as pd
import psycopg
import pytest

from loe_exporters.onnx.check import run_graph
from loe_exporters.sql.files import run_on_file
from loe_exporters.sql.query import build_query
from loe_serve import load
from loe_serve.tables.options import ReadOptions
from loe_serve.v1.model_pb2 import Action
from tests.commands import loe
from tests.exports.engines import copy_rows
from tests.service.support import running

FILES = Path(__file__).with_name("loan_files")
OUTCOMES = {
    "far-off-code.csv": ["--target", "TARGET", "--bad-label", "1"],
    "id-inside-a-name.csv": ["--target", "TARGET", "--bad-label", "1"],
    "no-header.csv": ["--no-header", "--target", "column_6", "--bad-label", "2"],
    "several-statuses.csv": [
        *("--target", "status", "--unresolved", "Current"),
        *("--bad-label", "Charged Off", "--bad-label", "Default", "--bad-label", "Late"),
    ],
}
TRAINED_ON = {"float32.parquet": "float32.csv"}


def trained(name, kind, path):
    """Train on a file, with cut-offs on either side of its bad rate so that the actions vary."""
    flags = OUTCOMES.get(name, ["--target", "outcome", "--bad-label", "bad"])
    command = ["train", FILES / TRAINED_ON.get(name, name), *flags, "--kind", kind, "--out", path]
    loe(*command, "--approve-up-to", "0.12", "--decline-from", "0.3")
    return load(path)


def load_file(duck, name):
    """Load a file as the table `loans`, with its rows numbered in `n`."""
    if name.endswith(".parquet"):
        rows = duck.read_parquet(str(FILES / name))
    elif name == "no-header.csv":
        names = [f"column_{number}" for number in range(1, 7)]
        rows = duck.read_csv(str(FILES / name), header=False, names=names)
    else:
        rows = duck.read_csv(str(FILES / name))
    rows.select("row_number() OVER () AS n, *").create("loans")
    return duck.table("loans")


def copy_table(table, connection):
    types = {"DOUBLE": "float8", "FLOAT": "real"}
    columns = [
        f'"{name}" {types.get(str(own), own)}'
        for name, own in zip(table.columns, table.types, strict=True)
    ]
    connection.execute(f"CREATE TEMP TABLE loans ({', '.join(columns)})")
    copy_rows(connection, "loans", table.fetchall())


def graph_column(feature, values):
    """A column in the type of a graph's input. A number input takes no text, so units are read."""
    if not feature.is_number:
        return np.array([None if own is None else str(own) for own in values], object)
    return np.array([feature.read(own) if feature.unit else own for own in values], float)


@pytest.mark.parametrize("kind", ["rules", "scorecard"])
@pytest.mark.parametrize("name", sorted(path.name for path in FILES.iterdir()))
def test_every_route_gives_the_same_actions(name, kind, postgres, tmp_path):
    path, out = tmp_path / "m.loe", tmp_path / "out"
    model = trained(name, kind, path)
    reading = ["--no-header"] if name == "no-header.csv" else []
    loe("predict", path, FILES / TRAINED_ON.get(name, name), *reading, "--out", f"{out}.csv")
    expected = pd.read_csv(f"{out}.csv")["action"].tolist()
    assert len(set(expected)) > 1

    found = {}
    if name in TRAINED_ON:
        loe("predict", path, FILES / name, "--out", f"{out}.other.csv")
        found["predict"] = pd.read_csv(f"{out}.other.csv")["action"].tolist()
    with duckdb.connect() as duck, psycopg.connect(postgres.url()) as server:
        table = load_file(duck, name)
        copy_table(table, server)
        rows = [dict(zip(table.columns, row, strict=True)) for row in table.fetchall()]
        for dialect, connection in [("duckdb", duck), ("postgres", server)]:
            query = build_query(model, dialect, "loans", ["n"])
            actions = f"SELECT action FROM ({query}) AS scored ORDER BY n"
            found[dialect] = [action for (action,) in connection.execute(actions).fetchall()]

    for dialect in ("duckdb", "sqlite"):
        answers = run_on_file(model, dialect, FILES / name, ReadOptions(no_header=bool(reading)))
        found[f"the file in {dialect}"] = answers["action"].tolist()

    rows = [{own.name: row[own.name] for own in model.required} for row in rows]
    loe("export", path, "--format", "onnx", "--out", f"{out}.onnx")
    columns = {f.name: graph_column(f, [row[f.name] for row in rows]) for f in model.required}
    found["onnx"] = run_graph(onnx.load(f"{out}.onnx"), columns)["action"].tolist()
    with running(model, tmp_path / "audit.db") as service:
        answers = service.client.decide_batch(rows, omit_traces=True)
    found["grpc"] = [Action.Name(answer.action).removeprefix("ACTION_") for answer in answers]
    for route, actions in found.items():
        assert actions == expected, route
