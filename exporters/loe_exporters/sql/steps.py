"""Values that a query computes once, in subqueries, so that later expressions can refer to them."""

from collections.abc import Mapping
from typing import Any

from sqlglot import exp

from loe_exporters.sql.dialects import Dialect


class Steps:
    """Names expressions, and sorts them into levels that each read only the levels before.

    A guard reads its operands several times. If it repeated their text instead of their names, a
    query would grow exponentially with the depth of a formula.
    """

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self._levels: list[dict[str, Any]] = []
        self._level_of: dict[str, int] = {}
        self._name_of: dict[str, str] = {}

    def named(self, value: Any) -> Any:
        """A column that holds the value. A column or a constant is returned as it is."""
        if isinstance(value, exp.Column) or (
            isinstance(value, exp.Cast) and isinstance(value.this, exp.Literal)
        ):
            return value
        text = value.sql(self.dialect.name)
        if text not in self._name_of:
            name = self._name_of[text] = f"v{len(self._name_of) + 1}"
            read = (self._level_of.get(own.name, -1) for own in value.find_all(exp.Column))
            level = self._level_of[name] = max(read, default=-1) + 1
            if level == len(self._levels):
                self._levels.append({})
            self._levels[level][name] = value
        return exp.column(self._name_of[text])

    def added_to(self, query: Any) -> Any:
        """A SELECT of the query's columns and of every named value."""
        for number, columns in enumerate(self._levels, start=1):
            source = query.subquery(f"step{number}", copy=False)
            query = with_columns(source, columns, self.dialect, is_costly=True)
        return query


def with_columns(source: Any, columns: Mapping[str, Any], dialect: Dialect, is_costly: bool) -> Any:
    """A SELECT of all that a subquery gives, and of more columns.

    If they are costly, the engine is kept from computing them again at each use.
    """
    added = [value.as_(name) for name, value in columns.items()]
    if not (is_costly and dialect.name == "postgres"):
        return exp.select(exp.Star(), *added).from_(source, copy=False)
    # PostgreSQL copies a subquery's expression to each place that uses it, unless the subquery has
    # an OFFSET. That is put on a lateral subquery, so that a filter can still reach the table.
    once = exp.Lateral(this=exp.select(*added).offset(0).subquery("working"))
    every = exp.select(exp.Star()).from_(source, copy=False)
    return every.join(once, join_type="cross", copy=False)
