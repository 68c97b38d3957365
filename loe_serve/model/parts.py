"""Counts the messages in a model's payload before it is parsed.

An empty message takes two bytes in the file and hundreds in memory, and protobuf sets no limit on
their number. So this module walks the wire format itself, and builds nothing.
"""

from collections.abc import Iterator
from typing import Any

from loe_serve.model.validation import require
from loe_serve.v1 import model_pb2

MAX_RULES = 50_000
_FREE_PARTS = 50_000
# The densest parts of a real model, the nodes of a regression tree, average over ten bytes.
_BYTES_PER_PART = 8

_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_WIDTHS = {1: 8, 5: 4}


def check_part_count(payload: bytes) -> None:
    """Raise a ModelError if the payload has more parts than a model of its size can have."""
    if len(payload) <= 2 * _FREE_PARTS:
        return
    most, rules = _FREE_PARTS + len(payload) // _BYTES_PER_PART, 0
    for count, part in enumerate(_parts(memoryview(payload), model_pb2.Model.DESCRIPTOR), 1):
        rules += part is model_pb2.Rule.DESCRIPTOR
        if rules > MAX_RULES or count > most:
            require(rules <= MAX_RULES, f"it has more than the limit of {MAX_RULES:,} rules")
            require(False, f"it has more than {most:,} parts, the limit for a file of its size")


def _parts(data: memoryview, message: Any) -> Iterator[Any]:
    """Yield the descriptor of each message inside this one. Damage is left for the parser."""
    at, fields = 0, message.fields_by_number
    while at < len(data):
        tag, at = _varint(data, at)
        wire_type = tag & 7
        if wire_type == _VARINT:
            _, at = _varint(data, at)
        elif wire_type == _LENGTH_DELIMITED:
            length, at = _varint(data, at)
            field = fields.get(tag >> 3) if tag < 1 << 32 else None
            if field and field.message_type:
                yield field.message_type
                if length:
                    yield from _parts(data[at : at + length], field.message_type)
            at += length
        else:
            at += _FIXED_WIDTHS.get(wire_type, 0)


def _varint(data: memoryview, start: int) -> tuple[int, int]:
    """The number that starts at this position, and the position after it."""
    value = 0
    for offset, byte in enumerate(data[start : start + 10]):
        value |= (byte & 0x7F) << 7 * offset
        if byte < 0x80:
            return value, start + offset + 1
    return 0, len(data)
