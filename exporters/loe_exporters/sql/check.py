"""Runs a query on boundary rows, and compares its answers with the model's."""

from loe_exporters import parity
from loe_exporters.input_probes import Table
from loe_exporters.parity import Answers, require_same
from loe_exporters.probes import probe_rows
from loe_exporters.source import export_inputs
from loe_exporters.sql.column_types import as_arrow, stored_tables
from loe_exporters.sql.dialects import ENGINES
from loe_exporters.sql.engines import local_dialect, run_locally
from loe_exporters.sql.explanation import explained
from loe_exporters.sql.query import build_query
from loe_serve.errors import ExportError
from loe_serve.model.model import Model
from loe_serve.model.scorecard.predictor import ScorecardPredictor


def check_query(model: Model, dialect: str = "duckdb", explain: bool = False) -> tuple[str, ...]:
    """Raise an ExportError unless the model's query answers as it does on the boundary rows.

    The rows are stored as doubles and text, and then in each other type that an input can have.
    PostgreSQL and Spark need a server, so DuckDB's form of the query is run in their place. The
    result says in words what ran.
    """
    local = local_dialect(dialect)
    query = build_query(model, local, "probes", (), explain)
    # A table needs a column to have rows, even if the model requires none.
    probes = probe_rows(model, export_inputs(model) or model.inputs.accepted[:1])
    actual = run_locally(local, query, "probes", as_arrow(probes))
    require_same(expected_columns(model, probes, explain), actual, probes)
    types = []
    for type_name, stored, meant in stored_tables(model, probes, has_types=local == "duckdb"):
        try:
            actual = run_locally(local, query, "probes", stored)
            require_same(expected_columns(model, meant, explain), actual, meant)
        except ExportError as error:
            raise ExportError(f"with columns stored as {type_name}, {error}") from None
        types.append(type_name)
    what = "the query" if local == dialect else "DuckDB's form of the query"
    ran = f"{what} in {ENGINES[local]} on {len(next(iter(probes.values()))):,} boundary rows"
    return (ran, *([f"such rows stored as {', '.join(types)}"] if types else []))


def expected_columns(model: Model, table: Table, explain: bool = False) -> Answers:
    """The columns that a query must give for a table: `loe predict`'s, and any explanation."""
    answers = parity.expected_columns(model, table)
    if explain and isinstance(model.predictor, ScorecardPredictor):
        answers |= explained(model.predictor, model.policy, model.read(table))
    return answers


def run_query(query: str, table_name: str, table: Table, dialect: str = "duckdb") -> Answers:
    """Run a query in an in-memory database that holds `table` under `table_name`."""
    return run_locally(dialect, query, table_name, as_arrow(table))
