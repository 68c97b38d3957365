"""A model's features as columns of a query, and the expressions that test clauses on them."""

from collections.abc import Sequence
from typing import Any

from sqlglot import exp

from loe_exporters.source import export_inputs
from loe_exporters.sql.dialects import Dialect
from loe_exporters.sql.expressions import call, double
from loe_exporters.sql.formulas import FormulaWriter
from loe_exporters.sql.inputs import matched_category, read_input, read_written, with_decimals
from loe_exporters.sql.notation import written_number
from loe_exporters.sql.steps import Steps
from loe_serve.model.clauses import Clause
from loe_serve.model.model import Model


class FeatureColumns:
    """The columns that hold the features' values.

    The inputs are renamed x1, x2 and so on, so that no name in the user's table can collide with a
    name that the query adds.
    """

    def __init__(self, model: Model, dialect: Dialect) -> None:
        self.dialect = dialect
        self._model = model
        self._steps = steps = Steps(dialect)
        self._read: list[Any] = []
        self.columns: dict[str, Any] = {}
        """The column of each feature, by its name."""
        operands = {name for feature in model.inputs.derived for name in feature.inputs}
        for number, feature in enumerate(export_inputs(model), start=1):
            name, column = feature.name, exp.column(f"x{number}")
            self._read.append(read_input(feature, dialect, name in operands).as_(column.name))
            if feature.notation:
                text = exp.column(f"written{number}")
                self._read.append(read_written(feature, dialect).as_(text.name))
                written = written_number(text, feature.notation, steps)
                column = steps.named(call("COALESCE", column, written))
            if name in model.inputs.snaps:
                column = steps.named(with_decimals(column, model.inputs.snaps[name]))
            elif feature.forgiving and not feature.is_number:
                column = steps.named(matched_category(column, feature.spellings, steps))
            self.columns[name] = column
        formulas = FormulaWriter(model.by_name, self.columns, steps)
        for feature in model.inputs.derived:
            assert feature.expression
            self.columns[feature.name] = formulas.column(feature.expression)

    def select(self, table: exp.Table, carried: Sequence[Any]) -> Any:
        """A SELECT of the `carried` expressions and of all the features, from the user's table."""
        # A card with base points alone reads nothing, but a SELECT list must not be empty.
        read = self._read or [exp.convert(0).as_("unused")]
        return self._steps.added_to(exp.select(*carried, *read).from_(table))

    def all_hold(self, clauses: Sequence[Clause]) -> Any:
        """A test of whether every clause holds. Like `holds`, it must not be negated."""
        return exp.and_(*map(self.holds, clauses)) if clauses else exp.true()

    def holds(self, clause: Clause) -> Any:
        """A test that is true where the clause holds, and false or NULL elsewhere.

        CASE treats false and NULL alike, but NOT does not. So never negate the test: swap the
        branches of the CASE instead.
        """
        column = self.columns[clause.feature]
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
