"""Reads a request from protobuf's JSON form.

protobuf's own `json_format` is several times slower, and its errors quote applicants' values.
"""

from collections.abc import Callable
from functools import cache
from math import inf, nan
from typing import Any

import orjson
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message
from google.protobuf.struct_pb2 import NULL_VALUE, Struct, Value

from loe_serve.errors import DataError
from loe_serve.service.runtime.transport import Request

# protobuf refuses to parse more than 100 levels of messages, and an object takes three. A deeper
# value would make an audit record that nobody could read.
_MAX_DEPTH = 16
_MAX_QUOTED_CHARACTERS = 64
_NAMED_NUMBERS = {None: nan, "NaN": nan, "Infinity": inf, "-Infinity": -inf}


class _MisfitError(Exception):
    """A JSON value does not fit its field. `path` gains a step at each level that it leaves."""

    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.path = ""


def parse_request(kind: type[Request], body: bytes) -> Request:
    """Parse JSON as a message of this kind, or raise a DataError that names the faulty field."""
    try:
        document = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise DataError(f"the request is not JSON in UTF-8: {error.msg} at {place}") from None
    request = kind()
    try:
        _fill(request, document)
    except _MisfitError as misfit:
        raise DataError(f"{misfit.path[1:] or 'the request'} {misfit.problem}") from None
    return request


def _fill(message: Any, document: object) -> None:
    if type(message) is Value:
        _fill_value(message, document, 0)
    elif not isinstance(document, dict):
        raise _MisfitError("must be an object")
    elif type(message) is Struct:
        _fill_struct(message, document, 0)
    else:
        _fill_fields(message, document)


def _fill_fields(message: Message, document: dict[str, object]) -> None:
    fields = _fields_by_key(message.DESCRIPTOR)
    taken: dict[str, str] = {}
    for key, value in document.items():
        if key not in fields:
            names = ", ".join(message.DESCRIPTOR.fields_by_name)
            unknown = key[:_MAX_QUOTED_CHARACTERS]
            raise _MisfitError(f"has no field {unknown!r}; its fields are {names}")
        if value is None:
            continue
        field, slot = fields[key]
        if taken.setdefault(slot, key) != key:
            raise _MisfitError(f"may have only one of {taken[slot]} and {key}")
        try:
            _fill_field(message, field, value)
        except _MisfitError as misfit:
            misfit.path = f".{field.name}{misfit.path}"
            raise


@cache
def _fields_by_key(kind: Descriptor) -> dict[str, tuple[FieldDescriptor, str]]:
    """Map both spellings of each field to it, and to the name of the slot that it fills."""
    return {
        key: (field, (field.containing_oneof or field).name)
        for field in kind.fields
        for key in (field.name, field.json_name)
    }


def _fill_field(message: Message, field: FieldDescriptor, value: object) -> None:
    if field.is_repeated:
        if not isinstance(value, list):
            raise _MisfitError("must be an array")
        _fill_list(getattr(message, field.name), field, value)
    elif field.message_type:
        child = getattr(message, field.name)
        child.SetInParent()
        _fill(child, value)
    else:
        setattr(message, field.name, _SCALARS[field.type](field, value))


def _fill_list(container: Any, field: FieldDescriptor, items: list[object]) -> None:
    if field.type == FieldDescriptor.TYPE_DOUBLE and set(map(type, items)) <= {int, float}:
        container.extend(items)
        return
    convert = None if field.message_type else _SCALARS[field.type]
    for position, item in enumerate(items):
        try:
            if convert:
                container.append(convert(field, item))
            else:
                _fill(container.add(), item)
        except _MisfitError as misfit:
            misfit.path = f"[{position}]{misfit.path}"
            raise


def _fill_struct(struct: Struct, document: dict[str, Any], depth: int) -> None:
    fields = struct.fields
    for name, value in document.items():
        if type(value) is int or type(value) is float:  # the usual case, so it skips a call
            fields[name].number_value = value
        else:
            _fill_value(fields[name], value, depth)


def _fill_value(target: Value, value: Any, depth: int) -> None:
    if value is None:
        target.null_value = NULL_VALUE
    elif isinstance(value, str):
        target.string_value = value
    elif isinstance(value, bool):
        target.bool_value = value
    elif isinstance(value, int | float):
        target.number_value = value
    elif depth >= _MAX_DEPTH:
        raise _MisfitError(f"has a value that is nested more than {_MAX_DEPTH} deep")
    elif isinstance(value, dict):
        target.struct_value.SetInParent()
        _fill_struct(target.struct_value, value, depth + 1)
    else:
        target.list_value.SetInParent()
        for item in value:
            _fill_value(target.list_value.values.add(), item, depth + 1)


def _text(_: FieldDescriptor, value: object) -> str:
    if not isinstance(value, str):
        raise _MisfitError("must be text")
    return value


def _truth(_: FieldDescriptor, value: object) -> bool:
    if not isinstance(value, bool):
        raise _MisfitError("must be true or false")
    return value


def _number(_: FieldDescriptor, value: Any) -> float:
    if type(value) in (int, float):
        return float(value)
    if isinstance(value, str | None) and value in _NAMED_NUMBERS:
        return _NAMED_NUMBERS[value]
    raise _MisfitError("must be a number or null")


def _count(_: FieldDescriptor, value: Any) -> int:
    if type(value) not in (int, float) or not 0 <= value < 2**32 or value % 1:
        raise _MisfitError(f"must be a whole number from 0 to {2**32 - 1:,}")
    return int(value)


def _choice(field: FieldDescriptor, value: object) -> int:
    assert field.enum_type
    for choice in field.enum_type.values:
        if value == choice.name or (type(value) is int and value == choice.number):
            return int(choice.number)
    raise _MisfitError(f"must be one of {', '.join(field.enum_type.values_by_name)}")


_SCALARS: dict[int, Callable[[FieldDescriptor, Any], object]] = {
    FieldDescriptor.TYPE_STRING: _text,
    FieldDescriptor.TYPE_BOOL: _truth,
    FieldDescriptor.TYPE_DOUBLE: _number,
    FieldDescriptor.TYPE_UINT32: _count,
    FieldDescriptor.TYPE_ENUM: _choice,
}
