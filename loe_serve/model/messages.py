"""Copies between the model's dataclasses and their protobuf messages, which share field names."""

from collections.abc import Callable
from dataclasses import is_dataclass
from enum import StrEnum
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from google.protobuf.message import Message

from loe_serve.errors import ModelError

M = TypeVar("M", bound=Message)
T = TypeVar("T")


def to_message(source: object, message: M) -> M:
    """Fill a message from the source's attributes that have the names of its fields."""
    message.SetInParent()
    for field in message.DESCRIPTOR.fields:
        value = getattr(source, field.name)
        if value is None:
            continue
        if isinstance(value, tuple):
            repeated = getattr(message, field.name)
            if field.message_type:
                for item in value:
                    to_message(item, repeated.add())
            else:
                repeated.extend(value)
        elif field.message_type:
            to_message(value, getattr(message, field.name))
        elif field.enum_type:
            setattr(message, field.name, _enum_numbers(field.enum_type)[value.name])
        else:
            setattr(message, field.name, value)
    return message


def from_message(message: Message, cls: type[T], /, **values: Any) -> T:
    """Build a dataclass from the message's fields of the same names, and from any `values`."""
    hints = _hints(cls)  # type: ignore[arg-type]
    for field in message.DESCRIPTOR.fields:
        if field.name in values or field.name not in hints:  # given, or computed by the class
            continue
        hint, value = hints[field.name], getattr(message, field.name)
        if get_origin(hint) is tuple:
            values[field.name] = tuple(map(_reader(get_args(hint)[0], field), value))
        elif get_origin(hint) is UnionType:
            (present,) = set(get_args(hint)) - {NoneType}
            read = _reader(present, field)
            values[field.name] = read(value) if message.HasField(field.name) else None
        else:
            values[field.name] = _reader(hint, field)(value)
    return cls(**values)


_hints = cache(get_type_hints)


def _reader(hint: Any, field: Any) -> Callable[[Any], Any]:
    """The function that converts a protobuf field's value to the annotated type."""
    if isinstance(hint, type) and is_dataclass(hint):
        return lambda value: from_message(value, hint)
    if not issubclass(hint, StrEnum):
        return lambda value: value
    members: dict[int, StrEnum] = {
        _enum_numbers(field.enum_type)[member.name]: member for member in hint
    }

    def read_enum(number: int) -> StrEnum:
        if number not in members:
            raise ModelError(f"{field.full_name} has the unknown value {number}")
        return members[number]

    return read_enum


@cache
def _enum_numbers(enum: Any) -> dict[str, int]:
    """A protobuf enum's numbers, by the names of its values without their common prefix."""
    prefix = enum.values[0].name.removesuffix("UNSPECIFIED")
    return {value.name.removeprefix(prefix): value.number for value in enum.values}
