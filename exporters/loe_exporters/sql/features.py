"""A model's features as columns of a query, and the expressions that test clauses on them."""

import math
from collections.abc import Sequence

from loe_exporters.source import export_inputs
from loe_exporters.sql.formulas import FormulaWriter
from loe_exporters.sql.inputs import add_category, read_input, read_written, with_decimals
from loe_exporters.sql.layout import bracketed, chain, one_of
from loe_exporters.sql.notation import add_number
from loe_exporters.sql.steps import Levels, Steps
from loe_serve.model.clauses import Clause, Range, conjunction_text
from loe_serve.model.features import Feature
from loe_serve.model.model import Model


class FeatureColumns:
    """Adds the steps after which each feature has a column under its own name."""

    def __init__(self, model: Model, steps: Steps) -> None:
        self.steps, self.dialect = steps, steps.dialect
        self._model = model
        self._read = steps.step("inputs", "The table's columns. NULL stands for a missing value.")
        note = "Other spellings and ways of storing a value, read as the model reads them."
        self._cleaned = Levels(steps, "cleaned", note)
        operands = {name for feature in model.inputs.derived for name in feature.inputs}
        for feature in export_inputs(model):
            self._add_input(feature, read_input(feature, self.dialect, feature.name in operands))
        if not self._read.columns:  # A card with base points alone reads nothing.
            self._read.add(steps.name("unused"), "0")
        formulas = FormulaWriter(model.by_name, steps)
        for feature in model.inputs.derived:
            formulas.add(feature)

    def _add_input(self, feature: Feature, value: str) -> None:
        name, dialect, new_name = feature.name, self.dialect, self.steps.name
        column, snaps = dialect.quoted(name), self._model.inputs.snaps.get(name)
        is_matched = feature.forgiving and not feature.is_number
        if not (snaps or is_matched or feature.notation):
            self._read.add(column, value)
            return
        value = self._read.add(new_name(f"{name} (stored)"), value)
        if feature.notation:
            text = self._read.add(new_name(f"{name} (text)"), read_written(feature, dialect))
            number = new_name(f"{name} (number)") if snaps else column
            add_number(number, value, text, name, feature.notation, self._cleaned)
            value = number
        if snaps:
            note = "Thresholds as a four-byte float stores them are read as their decimals."
            self._cleaned.add(column, with_decimals(value, snaps, dialect), [value], note)
        elif is_matched:
            add_category(column, value, feature, self._cleaned)

    def words(self, clauses: Sequence[Clause]) -> str:
        """The clauses as `loe show` words them."""
        return conjunction_text(clauses, self._model.by_name)

    def all_hold(self, clauses: Sequence[Clause]) -> str:
        """A test of whether every clause holds. Like `holds`, it can be NULL."""
        tests = [self._alternatives(clause) for clause in clauses if not self._is_certain(clause)]
        if len(tests) == 1:
            return chain("OR", tests[0])
        terms = [f"({chain('OR', own)})" if own[1:] else own[0] for own in tests]
        return chain("AND", terms) if terms else "TRUE"

    def holds(self, clause: Clause) -> str:
        """A test that is true where the clause holds, and false or NULL elsewhere.

        CASE treats false and NULL alike, but NOT does not. So negate it with IS NOT TRUE.
        """
        return self.all_hold([clause])

    def _is_certain(self, clause: Clause) -> bool:
        """Whether the clause holds for every number and for a missing value."""
        codes = self._model.by_name[clause.feature].special_values
        return clause.range == Range() and clause.missing and set(codes) <= set(clause.codes)

    def _alternatives(self, clause: Clause) -> list[str]:
        column, dialect = self.dialect.quoted(clause.feature), self.dialect
        alternatives, codes = [], clause.codes
        if span := clause.range:
            tests = self._bounds(column, span)
            special = self._model.by_name[clause.feature].special_values
            inside = [code for code in special if span.low < code <= span.high]
            if others := [dialect.number(code) for code in inside if code not in codes]:
                tests.append(f"{column} NOT IN {bracketed(others)}")
            codes = tuple(code for code in codes if code not in inside)
            test = " AND ".join(tests) or f"{column} IS NOT NULL"
            alternatives.append(f"({test})" if tests[1:] and (codes or clause.missing) else test)
        if listed := [*map(dialect.number, codes), *map(dialect.text, clause.categories)]:
            alternatives.append(one_of(column, listed))
        if clause.missing:
            alternatives.append(f"{column} IS NULL")
        return alternatives or ["FALSE"]

    def _bounds(self, column: str, span: Range) -> list[str]:
        """A test for each end of a range. "At most the double just under 18" is written `< 18`."""
        tests = []
        for bound, own, stepped in ((span.above, ">", ">="), (span.at_most, "<=", "<")):
            if bound is not None:
                next_up = math.nextafter(bound, math.inf)
                is_stepped = len(repr(next_up)) + 2 < len(repr(bound)) and next_up < math.inf
                sign, number = (stepped, next_up) if is_stepped else (own, bound)
                tests.append(f"{column} {sign} {self.dialect.number(number)}")
        return tests
