"""Measures the rows per second of each export, beside skl2onnx's graph of a 12-leaf tree.

Run it with `python -m benchmarks.exports`, or name one part: `graphs` or `engines`.
"""

import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from functools import cache, partial
from typing import Any

import duckdb
import numpy as np
import onnxruntime
import pandas as pd
import psycopg
import skl2onnx
from sklearn.tree import DecisionTreeClassifier

from benchmarks import protocol
from loe_exporters import experts_to_onnx, to_onnx, to_pmml, to_sql
from loe_exporters.onnx.check import input_feed
from loe_exporters.pmml.check import evaluator_name, run_pmml
from loe_serve import LoEClassifier, RuleLoEClassifier, ScoreLoEClassifier
from tests.postgres import running_postgres

GRAPH_ROWS, QUERY_ROWS, PMML_ROWS = 1_000_000, 200_000, 10_000
POLICY = {"bad_label": "Bad", "approve_up_to": 0.35, "decline_from": 0.55}
GRADES = {"grades": {"A": 530, "B": 500, "C": 470, "D": 440}}
TREE = "skl2onnx, 12-leaf tree"

Job = Callable[[], object]


def best_seconds(jobs: Mapping[str, Job], rounds: int) -> dict[str, float]:
    """Each job's shortest time. The jobs take turns, so that a slow spell hits them all alike."""
    best = dict.fromkeys(jobs, float("inf"))
    for _ in range(rounds):
        for title, job in jobs.items():
            start = time.perf_counter()
            job()
            best[title] = min(best[title], time.perf_counter() - start)
    return best


def fitted(kind: type, **parameters: Any) -> Any:
    special_values = protocol.special_values("heloc")
    estimator = kind(special_values=special_values, random_state=0, **parameters)
    return estimator.fit(*protocol.read("heloc"))


@cache
def lending_models() -> dict[str, Any]:
    return {
        "Rule set with a policy": fitted(RuleLoEClassifier, policy=POLICY),
        "Scorecard with a policy": fitted(ScoreLoEClassifier, policy=POLICY),
    }


def resampled(rows: int) -> pd.DataFrame:
    return protocol.read("heloc")[0].sample(rows, replace=True, random_state=0).astype(float)


def graph_job(graph: Any, inputs: dict[str, Any]) -> Job:
    return partial(onnxruntime.InferenceSession(graph.SerializeToString()).run, None, inputs)


def tree_job(many: pd.DataFrame) -> Job:
    X, y = protocol.read("heloc")
    tree = DecisionTreeClassifier(max_leaf_nodes=12, random_state=0).fit(X.to_numpy(), y)
    matrix = np.ascontiguousarray(many, dtype=np.float32)
    return graph_job(skl2onnx.to_onnx(tree, matrix[:1], options={"zipmap": False}), {"X": matrix})


def columns_of(frame: pd.DataFrame) -> dict[str, Any]:
    return {name: np.ascontiguousarray(frame[name]) for name in frame}


def graphs() -> None:
    """Train each kind of model on HELOC, and time its graph on rows resampled from that data."""
    trees = fitted(LoEClassifier)
    ours = {
        "Rule set": to_onnx(fitted(RuleLoEClassifier)),
        "Scorecard": to_onnx(fitted(ScoreLoEClassifier)),
        **{title: to_onnx(model) for title, model in lending_models().items()},
        "Scorecard with a policy and grades": to_onnx(
            fitted(ScoreLoEClassifier, policy=POLICY | GRADES)
        ),
        "One tree expert": experts_to_onnx(trees)[0][0],
        "League of trees": to_onnx(trees),
        "League of linear experts": to_onnx(fitted(LoEClassifier, expert="linear")),
    }
    many = resampled(GRAPH_ROWS)
    table = columns_of(many)
    jobs = {title: graph_job(graph, input_feed(graph, table)) for title, graph in ours.items()}
    times = best_seconds({TREE: tree_job(many)} | jobs, rounds=7)
    protocol.print_table(
        f"onnxruntime, {GRAPH_ROWS:,} rows",
        ["Graph", "Rows/s", "Time relative to the tree"],
        ([t, f"{GRAPH_ROWS / own:,.0f}", f"{own / times[TREE]:.2f}"] for t, own in times.items()),
    )


def databases(frame: pd.DataFrame) -> Iterator[tuple[str, str, Any]]:
    """Each engine's name and dialect, and a connection that has `frame` as `applications`."""
    with duckdb.connect() as connection:
        connection.from_df(frame).create("applications")
        yield f"DuckDB {duckdb.__version__}", "duckdb", connection
    with closing(sqlite3.connect(":memory:")) as connection:
        frame.to_sql("applications", connection, index=False)
        yield f"SQLite {sqlite3.sqlite_version}", "sqlite", connection
    with running_postgres() as server, psycopg.connect(server.url(), autocommit=True) as connection:
        columns = ", ".join(f'"{name}" float8' for name in frame)
        connection.execute(f"CREATE TABLE applications ({columns})")
        with connection.cursor().copy("COPY applications FROM STDIN (FORMAT csv)") as copy:
            copy.write(frame.to_csv(index=False, header=False))
        connection.execute("ANALYZE applications")
        yield f"PostgreSQL {connection.info.server_version // 10_000}", "postgres", connection


def store_results(connection: Any, query: str) -> None:
    """Run a query into a table, so that every column is computed and none is sent to Python."""
    connection.execute(f"CREATE TEMP TABLE results AS\n{query}")
    connection.execute("DROP TABLE results")


def engines() -> None:
    """Time the SQL in each database that needs no cluster, and the PMML in its evaluator."""
    models, lines = lending_models(), []
    tree_rate = GRAPH_ROWS / best_seconds({TREE: tree_job(resampled(GRAPH_ROWS))}, rounds=7)[TREE]

    def measure(engine: str, rows: int, jobs: Mapping[str, Job]) -> None:
        for title, seconds in best_seconds(jobs, rounds=3).items():
            rate = rows / seconds
            lines.append([engine, title, f"{rate:,.0f}", f"{tree_rate / rate:,.1f}"])

    for engine, dialect, connection in databases(resampled(QUERY_ROWS)):
        queries = {title: to_sql(model, dialect=dialect) for title, model in models.items()}
        card = models["Scorecard with a policy"]
        queries["The same with `--explain`"] = to_sql(card, dialect=dialect, explain=True)
        jobs = {title: partial(store_results, connection, own) for title, own in queries.items()}
        measure(f"SQL in {engine}", QUERY_ROWS, jobs)
    if evaluator := evaluator_name():
        table = columns_of(resampled(PMML_ROWS))
        jobs = {title: partial(run_pmml, to_pmml(model), table) for title, model in models.items()}
        measure(f"PMML in {evaluator}", PMML_ROWS, jobs)
    else:
        print("PMML is left out, because it needs pypmml and Java.")
    headings = ["Export", "Model", "Rows/s", "Time relative to the tree"]
    protocol.print_table(f"SQL on {QUERY_ROWS:,} rows, and PMML on {PMML_ROWS:,}", headings, lines)


if __name__ == "__main__":
    protocol.run_parts([graphs, engines])
