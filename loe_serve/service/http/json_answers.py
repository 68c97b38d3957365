"""Writes an answer in protobuf's JSON form, with the schema's own field names.

The result equals that of protobuf's `json_format`, which takes longer than the decision itself.
"""

from base64 import b64encode
from collections.abc import Callable, Iterable
from math import inf
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from google.protobuf.struct_pb2 import Value

from loe_serve.v1.decision_pb2 import ClauseTrace

LONG_INTEGERS = (FieldDescriptor.TYPE_UINT64, FieldDescriptor.TYPE_FIXED64)
"""These are written as text, because many JSON readers would round them."""

_Convert = Callable[[Any], object]
_LARGEST_EXACT_INTEGER = 2**53


def json_form(message: Message) -> dict[str, object]:
    """Convert a message to plain values. A field that is not set is left out."""
    form = {}
    for field, value in message.ListFields():
        name, convert = _PLANS[field]
        form[name] = convert(value) if convert else value
    return form


def is_map(field: FieldDescriptor) -> bool:
    """Whether the field is a map, which a descriptor shows as a list of entries."""
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


class _Plans(dict[FieldDescriptor, tuple[str, _Convert | None]]):
    """Each field's name, and the function that converts its value if it needs one."""

    def __missing__(self, field: FieldDescriptor) -> tuple[str, _Convert | None]:
        self[field] = field.name, _field_converter(field)
        return self[field]


_PLANS = _Plans()


def _field_converter(field: FieldDescriptor) -> _Convert | None:
    if field.message_type is ClauseTrace.DESCRIPTOR and field.is_repeated:
        return _clauses
    if field.message_type and is_map(field):
        entry = _item_converter(field.message_type.fields_by_name["value"])
        return (lambda pairs: {key: entry(pairs[key]) for key in pairs}) if entry else dict
    item = _item_converter(field)
    if not field.is_repeated:
        return item
    # A slice copies the items in one call, where iterating would make a call for each.
    return (lambda items: list(map(item, items[:]))) if item else (lambda items: items[:])


def _item_converter(field: FieldDescriptor) -> _Convert | None:
    if field.message_type:
        return _value if field.message_type is Value.DESCRIPTOR else json_form
    if field.enum_type:
        names = {choice.number: choice.name for choice in field.enum_type.values}
        return lambda number: names.get(number, number)
    if field.type == FieldDescriptor.TYPE_BYTES:
        return lambda data: b64encode(data).decode()
    if field.type == FieldDescriptor.TYPE_DOUBLE:
        return _double
    return str if field.type in LONG_INTEGERS else None


def _clauses(clauses: Any) -> Iterable[object]:
    """Convert clauses without `ListFields`. They are most of a trace, and set all their fields."""
    return [
        {
            "feature": one.feature,
            "text": one.text,
            "observed": _value(one.observed),
            "held": one.held,
        }
        for one in clauses[:]
    ]


def _double(number: float) -> float | str:
    if -inf < number < inf:
        return number
    return "Infinity" if number > 0 else "-Infinity" if number < 0 else "NaN"


def _value(value: Value) -> object:
    if number := value.number_value:
        is_whole = number.is_integer() and abs(number) <= _LARGEST_EXACT_INTEGER
        return int(number) if is_whole else _double(number)
    match value.WhichOneof("kind"):
        case "number_value":
            return 0
        case "string_value":
            return value.string_value
        case "null_value" | None:
            return None
        case _:
            return MessageToDict(value)
