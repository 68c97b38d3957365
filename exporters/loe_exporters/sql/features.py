"""A model's features as columns of a query, and the expressions that test clauses on them."""

import math
from collections.abc import Sequence
from typing import Any

from sqlglot import exp

from loe_exporters.source import export_inputs
from loe_exporters.sql.dialects import Dialect
from loe_exporters.sql.expressions import double
from loe_serve.model.clauses import Clause
from loe_serve.model.features import Feature
from loe_serve.model.model import Model


class FeatureColumns:
    """The columns that hold the features' values.

    They are renamed x1, x2 and so on, so that no name in the user's table can collide with a name
    that the query adds.
    """

    def __init__(self, model: Model, dialect: Dialect) -> None:
        self.dialect = dialect
        self._model = model
        self._inputs = export_inputs(model)
        self._aliases = {feature.name: f"x{n}" for n, feature in enumerate(self._inputs, start=1)}

    def from_inputs(self) -> list[Any]:
        """The SELECT list that reads the inputs from the user's table."""
        read = [_read(own).as_(self._aliases[own.name]) for own in self._inputs]
        # A card with base points alone reads nothing, but a SELECT list must not be empty.
        return read or [exp.convert(0).as_("unused")]

    def all_hold(self, clauses: Sequence[Clause]) -> Any:
        """A test of whether every clause holds. Like `holds`, it must not be negated."""
        return exp.and_(*map(self.holds, clauses)) if clauses else exp.true()

    def holds(self, clause: Clause) -> Any:
        """A test that is true where the clause holds, and false or NULL elsewhere.

        CASE treats false and NULL alike, but NOT does not. So never negate the test: swap the
        branches of the CASE instead.
        """
        column = exp.column(self._aliases[clause.feature])
        alternatives: list[Any] = []
        if span := clause.range:
            tests: list[Any] = [column > double(span.above)] if span.above is not None else []
            tests += [column <= double(span.at_most)] if span.at_most is not None else []
            codes = self._model.by_name[clause.feature].special_values
            tests += [column.neq(double(code)) for code in codes if span.low < code <= span.high]
            alternatives.append(exp.and_(*tests) if tests else column.is_(exp.null()).not_())
        if clause.values:
            listed = [*map(double, clause.codes), *map(self.dialect.text, clause.categories)]
            alternatives.append(column.isin(*listed))
        if clause.missing:
            alternatives.append(column.is_(exp.null()))
        return exp.or_(*alternatives)


def _read(feature: Feature) -> Any:
    """Read an input as a double or as text, with NULL for every form of missing.

    NaN must become NULL, because these engines compare it as the largest number.
    """
    column = exp.column(feature.name, quoted=True)
    if feature.is_number:
        return exp.Nullif(this=exp.cast(column, "double"), expression=double(math.nan))
    return exp.Nullif(this=exp.cast(column, "text"), expression=exp.Literal.string(""))
