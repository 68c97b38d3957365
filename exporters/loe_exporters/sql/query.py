"""Puts a whole SELECT together: its inputs, predictor, policy and result columns."""

from collections.abc import Sequence

from loe_exporters.source import export_inputs
from loe_exporters.sql.dialects import ENGINES, LINE_BREAK_IN_NAME, Dialect
from loe_exporters.sql.features import FeatureColumns
from loe_exporters.sql.kinds import predictor_writer
from loe_exporters.sql.layout import comment
from loe_exporters.sql.policy import action_sql
from loe_exporters.sql.predictor import PredictorSql
from loe_exporters.sql.steps import Steps
from loe_serve.errors import ExportError
from loe_serve.model.model import Model


def build_query(
    model: Model, dialect_name: str, table: str, carry: Sequence[str], explain: bool = False
) -> str:
    """Write the query that `to_sql` returns. This does not run the parity check.

    The first steps read the inputs from `table` and compute the features. The next find the rule or
    the score, and the final SELECT gives the `carry` columns and the results.
    """
    write_predictor = predictor_writer(model, explain)
    dialect, parts = Dialect(dialect_name), _table_parts(table)
    names = [feature.name for feature in (*export_inputs(model), *model.inputs.derived)]
    dialect.check_names(names, "features")
    dialect.check_names([table], "tables")

    steps = Steps(dialect, names)
    features = FeatureColumns(model, steps)
    results = _result_columns(model, write_predictor(features), features)
    dialect.check_names([*carry, *results], "carried columns and results")
    query = steps.query(parts, carry, results)
    header = [
        f"loe-serve model {model.digest}",
        f"For {ENGINES[dialect.name]}. Each step adds columns to those of the step before.",
    ]
    if dialect.name in ("postgres", "sqlite"):
        header.append("OFFSET 0 drops no row. It makes the engine compute each column only once.")
    return "\n".join([*map(comment, header), query.replace(LINE_BREAK_IN_NAME, "\n"), ""])


def _result_columns(
    model: Model, predictor: PredictorSql, features: FeatureColumns
) -> dict[str, str]:
    """The expression of each result column, in the order of `ResultColumns`."""
    results = dict(predictor.results)
    if model.policy:
        results["action"] = action_sql(model.policy_engine, features, predictor.risk)
    if predictor.probability is not None:
        results["probability"] = predictor.probability
    return results | predictor.last_results


def _table_parts(name: str) -> list[str]:
    """Split a table's name at the dots between its catalog, schema and table."""
    parts = name.split(".")
    if not all(parts) or len(parts) > 3:
        raise ExportError(f"a table is named [CATALOG.][SCHEMA.]TABLE, not {name!r}")
    return parts
