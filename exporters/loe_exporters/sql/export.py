"""The public function that exports to SQL."""

from collections.abc import Sequence

from loe_exporters.source import model_of
from loe_exporters.sql.check import check_query
from loe_exporters.sql.query import build_query


def to_sql(
    source: object,
    *,
    dialect: str = "duckdb",
    table: str = "applications",
    carry: Sequence[str] = (),
    explain: bool = False,
) -> str:
    """Export a rule set or a scorecard, with its lending policy, as one SQL SELECT statement.

    The query is run on boundary rows, stored in each common column type, and is returned only if it
    answers as the model does. For PostgreSQL and Spark, it is DuckDB's form that is run.

    Parameters
    ----------
    source : Model or fitted estimator
        The rule set or scorecard to export.
    dialect : {"duckdb", "postgres", "spark", "sqlite"}, default "duckdb"
        The engine that will run the query.
    table : str, default "applications"
        The table to score, as ``[CATALOG.][SCHEMA.]TABLE``. It needs a column for each required
        feature, and for each feature whose valid range the policy checks. NULL, NaN and empty text
        are missing.
    carry : str or sequence of str, default ()
        Columns of the table to copy into the result, such as an application's ID.
    explain : bool, default False
        Whether a scorecard's query also gives ``base_points``, ``points_NAME`` for each
        characteristic, and in ``reason_1`` onward the characteristics that cost the most points.

    Returns
    -------
    str
        The query, after a comment line with the model's digest. It gives the `carry` columns, and
        then the columns that ``loe predict`` writes. The engine computes a scorecard's ``pd`` and
        ``probability``, so their last digits can differ. Every other column is exact.

    Raises
    ------
    ExportError
        If `source` is a league, if a rule set is to be explained, if the dialect is unknown, if the
        engine cannot hold one of the names or values, or if the query and the model answer
        differently.
    """
    model = model_of(source)
    carried = [carry] if isinstance(carry, str) else carry
    query = build_query(model, dialect, table, carried, explain)
    check_query(model, dialect, explain)
    return query
