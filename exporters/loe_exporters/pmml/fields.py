"""The fields of one document. Inputs, derived fields and outputs share one set of names."""

from collections.abc import Iterable, Sequence
from itertools import chain, count
from xml.etree.ElementTree import Element

from loe_exporters.pmml.elements import DataType, Scalar, element, expression, ref, typed


def unused_name(wanted: str, taken: Iterable[str]) -> str:
    """The wanted name or, if that is taken, the same with a number after it."""
    used = set(taken)
    names = chain([wanted], (f"{wanted} ({number})" for number in count(2)))
    return next(name for name in names if name not in used)


class Fields:
    """Hands out names, and collects the derived fields. The inputs keep their own names."""

    def __init__(self, inputs: Iterable[str], results: Iterable[str]) -> None:
        self._taken = set(inputs)
        self.results = {
            name: self.new_name(f"{name}_output" if name in self._taken else name)
            for name in results
        }
        """The output field of each result column."""
        self._working_outputs: dict[str, str] = {}
        self.functions: list[Element] = []
        self.derived: list[Element] = []

    def new_name(self, wanted: str) -> str:
        name = unused_name(wanted, self._taken)
        self._taken.add(name)
        return name

    def working_output(self, wanted: str) -> str:
        """The name of an output that is no result. It is the same on every card.

        pypmml returns these too from routed cards, and takes a table's columns from its first row.
        """
        if wanted not in self._working_outputs:
            self._working_outputs[wanted] = self.new_name(f"step: {wanted}")
        return self._working_outputs[wanted]

    def derive(
        self, wanted: str, data_type: DataType, value: Element, categories: Sequence[str] = ()
    ) -> str:
        """Add a derived field, and return its name."""
        name, listed = self.new_name(wanted), [element("Value", value=own) for own in categories]
        self.derived.append(element("DerivedField", value, *listed, name=name, **typed(data_type)))
        return name


class Outputs:
    """The `Output` of one tree or card. A field can read those that were added before it."""

    def __init__(self, fields: Fields) -> None:
        self._fields = fields
        self.element = element("Output")

    def result(self, column: str, data_type: DataType, value: Element | Scalar) -> Element:
        """Add a result column that an expression computes, and return a reference to it."""
        return self._result(column, data_type, "transformedValue", expression(value))

    def predicted(self, column: str, data_type: DataType) -> Element:
        """Add the result column that the tree or the card itself gives."""
        return self._result(column, data_type, "predictedValue")

    def step(self, wanted: str, value: Element) -> str:
        """Add a text that only other outputs read, and return its name."""
        return self._working(wanted, value, feature="transformedValue")

    def native(self, wanted: str, feature: str, rank: int | None = None) -> str:
        """Add a text that the engine works out and only other outputs read. Return its name."""
        return self._working(wanted, feature=feature, rank=rank)

    def _result(self, column: str, data_type: DataType, feature: str, *value: Element) -> Element:
        name = self._fields.results[column]
        named = {"name": name, "displayName": column, **typed(data_type)}
        self.element.append(element("OutputField", *value, **named, feature=feature))
        return ref(name)

    def _working(self, wanted: str, *value: Element, **attributes: Scalar | None) -> str:
        name = self._fields.working_output(wanted)
        attributes = {"name": name, **typed("string"), **attributes, "isFinalResult": False}
        self.element.append(element("OutputField", *value, **attributes))
        return name
