"""Builds PMML's elements and expressions."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal
from xml.etree.ElementTree import Element

from loe_serve.errors import ExportError
from loe_serve.model.values import number_text

DataType = Literal["string", "double", "integer", "boolean"]
Scalar = str | float | bool

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ENDS_CDATA = re.compile(r"(\r)|(?<=\]\])(?=>)")
"""Where a constant must be cut, so that `as_xml` can write each part in one piece."""


def element(tag: str, /, *children: Element, **attributes: Scalar | None) -> Element:
    """An element with these children, and with the attributes that are not None."""
    made = Element(tag, {name: as_text(own) for name, own in attributes.items() if own is not None})
    made.extend(children)
    return made


def with_text(tag: str, value: Scalar, /, **attributes: Scalar) -> Element:
    """An element whose content is one value."""
    made = element(tag, **attributes)
    made.text = as_text(value)
    return made


def as_text(value: Scalar) -> str:
    """A value as PMML writes it. A number reads back with the same bits."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if not isinstance(value, str):
        return number_text(value)
    if _NOT_IN_XML.search(value):
        raise ExportError(f"PMML is XML, which cannot hold the control character in {value!r}")
    return value


def typed(data_type: DataType) -> dict[str, str]:
    """The attributes that declare a field's type."""
    is_number = data_type in ("double", "integer")
    return {"optype": "continuous" if is_number else "categorical", "dataType": data_type}


def note(text: str) -> Element:
    """A description for people, which engines pass over. It must be its parent's first child."""
    return element("Extension", extender="loe-serve", name="description", value=text)


def ref(field: str) -> Element:
    return element("FieldRef", field=field)


def expression(value: Element | Scalar) -> Element:
    """An expression as it is, or a value as a constant."""
    if isinstance(value, Element):
        return value
    if isinstance(value, bool):
        return with_text("Constant", value, dataType="boolean")
    if not isinstance(value, str):
        return with_text("Constant", value, dataType="double")
    texts = [*filter(None, _ENDS_CDATA.split(value))] or [""]
    parts = [with_text("Constant", text, dataType="string") for text in texts]
    return apply("concat", *parts) if parts[1:] else parts[0]


def apply(function: str, *arguments: Element | Scalar) -> Element:
    return element("Apply", *map(expression, arguments), function=function)


def joined(function: Literal["and", "or"], tests: Sequence[Element]) -> Element:
    """All or any of the tests. PMML's own functions need at least two."""
    if not tests:
        return expression(function == "and")
    return apply(function, *tests) if tests[1:] else tests[0]


def if_present(operands: Sequence[Element], value: Element) -> Element:
    """The value, or missing if any of the operands is."""
    tests = [apply("isNotMissing", own) for own in operands if own.tag != "Constant"]
    return apply("if", joined("and", tests), value) if tests else value


def first_of(
    cases: Iterable[tuple[Element, Element | Scalar]], otherwise: Element | Scalar
) -> Element:
    """The value of the first case whose test holds."""
    chosen = expression(otherwise)
    for test, value in reversed(list(cases)):
        chosen = apply("if", test, value, chosen)
    return chosen


def look_up(
    field: str,
    table: Mapping[str, Scalar] | Mapping[float, Scalar],
    data_type: DataType,
    default: Scalar | None = None,
) -> Element:
    """The table's entry for a field's value. If it has none, the `default`, or else missing."""
    return element(
        "MapValues",
        element("FieldColumnPair", field=field, column="given"),
        inline_table({"given": given, "result": result} for given, result in table.items()),
        outputColumn="result",
        dataType=data_type,
        defaultValue=default,
        mapMissingTo=default,
    )


def inline_table(rows: Iterable[Mapping[str, Scalar]]) -> Element:
    cells = ([with_text(column, value) for column, value in row.items()] for row in rows)
    return element("InlineTable", *(element("row", *own) for own in cells))
