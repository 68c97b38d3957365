"""Puts a whole SELECT together: its inputs, predictor, policy and result columns."""

from collections.abc import Sequence
from typing import Any

from sqlglot import exp

from loe_exporters.source import export_inputs
from loe_exporters.sql.dialects import Dialect
from loe_exporters.sql.features import FeatureColumns
from loe_exporters.sql.kinds import predictor_writer
from loe_exporters.sql.policy import action_sql
from loe_exporters.sql.predictor import PredictorSql
from loe_exporters.sql.steps import with_columns
from loe_serve.errors import ExportError
from loe_serve.model.model import Model


def build_query(model: Model, dialect_name: str, table: str, carry: Sequence[str]) -> str:
    """Write the query that `to_sql` returns. This does not run the parity check.

    The innermost subqueries read the inputs from `table` and compute the features. The next adds
    the predictor's working columns, and the outermost gives the `carry` columns and the results.
    """
    write_predictor = predictor_writer(model)
    dialect = Dialect(dialect_name)
    features = FeatureColumns(model, dialect)
    predictor = write_predictor(features)
    results = _result_columns(model, predictor, features)

    dialect.check_names([feature.name for feature in export_inputs(model)], "features")
    dialect.check_names([*carry, *results], "carried columns and results")
    dialect.check_names([table], "tables")

    carried = {name: f"carried{number}" for number, name in enumerate(carry, start=1)}
    copied = [exp.column(name, quoted=True).as_(alias) for name, alias in carried.items()]
    inputs = features.select(_table(table), copied).subquery("inputs", copy=False)
    resolved = with_columns(inputs, predictor.working_columns, dialect, predictor.is_costly)
    query = exp.select(
        *(exp.column(alias).as_(name, quoted=True) for name, alias in carried.items()),
        *(value.as_(name, quoted=True) for name, value in results.items()),
    ).from_(resolved.subquery("resolved", copy=False), copy=False)
    # Not pretty=True: it would also indent after a line break inside a name or a value.
    return f"-- loe-serve model {model.digest}\n{query.sql(dialect.name)}\n"


def _result_columns(
    model: Model, predictor: PredictorSql, features: FeatureColumns
) -> dict[str, Any]:
    """The expression of each result column, in the order of `ResultColumns`."""
    results = dict(predictor.results)
    if model.policy:
        results["action"] = action_sql(model.policy_engine, features, predictor.risk)
    if predictor.probability is not None:
        results["probability"] = predictor.probability
    return results | predictor.last_results


def _table(name: str) -> exp.Table:
    """A quoted table reference. Dots in `name` separate its catalog, schema and table."""
    parts = name.split(".")
    if not all(parts) or len(parts) > 3:
        raise ExportError(f"a table is named [CATALOG.][SCHEMA.]TABLE, not {name!r}")
    catalog, schema = [None, None, *parts][-3:-1]
    return exp.table_(parts[-1], db=schema, catalog=catalog, quoted=True)
