"""A model's features as fields, and the two forms in which PMML tests a clause."""

import re
from collections.abc import Sequence
from typing import Literal
from xml.etree.ElementTree import Element

from loe_exporters.pmml.elements import Scalar, apply, as_text, element, joined, ref, with_text
from loe_exporters.pmml.fields import Fields
from loe_exporters.pmml.formulas import FormulaWriter
from loe_exporters.pmml.inputs import category_field, mining_field, number_field
from loe_exporters.source import export_inputs
from loe_serve.model.clauses import Clause
from loe_serve.model.model import Model

_PLAIN_TEXT = re.compile(r"[\w.,:;/+%()=-]+(?: [\w.,:;/+%()=-]+)*")
"""Text that every engine reads alike between the quotes of an `Array`."""


class FeatureFields:
    """The fields that hold the features' values, and the target's field."""

    def __init__(self, model: Model, fields: Fields) -> None:
        self.fields = fields
        self._model = model
        self._tests: dict[Clause, Element] = {}
        self.names = {
            own.name: number_field(own.name, model.inputs.snaps.get(own.name, {}), fields)
            if own.is_number
            else category_field(own, fields)
            for own in export_inputs(model)
        }
        """The field of each feature, by the feature's name."""
        formulas = FormulaWriter(model.by_name, self.names, fields)
        for feature in model.inputs.derived:
            assert feature.expression
            self.names[feature.name] = formulas.field(feature.name, feature.expression)

    def mining_schema(self, target: str) -> Element:
        """The `MiningSchema` of a tree or a card whose prediction is the field `target`."""
        predicted = element("MiningField", name=target, usageType="target")
        return element("MiningSchema", *map(mining_field, export_inputs(self._model)), predicted)

    def predicate(self, clauses: Sequence[Clause]) -> Element:
        """A predicate that is true if every clause holds, and otherwise false or unknown."""
        return _compound("and", [self._predicate(clause) for clause in clauses])

    def holds(self, clause: Clause) -> Element:
        """An expression that is true or false, and never missing. Its field is named in words."""
        if clause not in self._tests:
            field = ref(self.names[clause.feature])
            bounds = [apply(name, field, value) for name, value in self._range_tests(clause)]
            tests = [joined("and", bounds)] if clause.range else []
            tests += [apply("isIn", field, *clause.values)] if clause.values else []
            test = apply("if", apply("isMissing", field), clause.missing, joined("or", tests))
            words = clause.text(self._model.by_name[clause.feature])
            self._tests[clause] = ref(self.fields.derive(words, "boolean", test))
        return self._tests[clause]

    def all_hold(self, clauses: Sequence[Clause]) -> Element:
        """An expression that says whether every clause holds."""
        return joined("and", [self.holds(clause) for clause in clauses])

    def _predicate(self, clause: Clause) -> Element:
        field, alternatives = self.names[clause.feature], []
        if clause.missing:
            alternatives.append(_simple(field, "isMissing"))
        if clause.range:
            tests = [_simple(field, *test) for test in self._range_tests(clause)]
            alternatives.append(_compound("and", tests or [_simple(field, "isNotMissing")]))
        if clause.categories[1:] and all(map(_PLAIN_TEXT.fullmatch, clause.categories)):
            quoted = " ".join(f'"{as_text(own)}"' for own in clause.categories)
            array = with_text("Array", quoted, n=len(clause.categories), type="string")
            listed = [element("SimpleSetPredicate", array, field=field, booleanOperator="isIn")]
        else:
            listed = [_simple(field, "equal", value) for value in clause.values]
        return _compound("or", [*alternatives, *listed])

    def _range_tests(self, clause: Clause) -> list[tuple[str, float]]:
        """The comparisons that an ordinary number in the clause's range meets."""
        if (span := clause.range) is None:
            return []
        tests = [("greaterThan", span.above), ("lessOrEqual", span.at_most)]
        codes = self._model.by_name[clause.feature].special_values
        tests += [("notEqual", code) for code in codes if span.low < code <= span.high]
        return [(name, value) for name, value in tests if value is not None]


def _simple(field: str, operator: str, value: Scalar | None = None) -> Element:
    return element("SimplePredicate", field=field, operator=operator, value=value)


def _compound(operator: Literal["and", "or"], parts: Sequence[Element]) -> Element:
    if not parts:
        return element("True" if operator == "and" else "False")
    return element("CompoundPredicate", *parts, booleanOperator=operator) if parts[1:] else parts[0]
