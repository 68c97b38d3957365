"""Moves arrays into and out of protobuf's packed fields, without a Python object for each entry."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from loe_serve.model.values import Floats
from loe_serve.v1.decision_pb2 import NumberColumn


def length_prefixed(field_number: int, content: bytes) -> bytes:
    """Serialise a field whose number is below 16: a tag, a length in base 128, and the content."""
    head, length = [field_number << 3 | 2], len(content)
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes((*head, length)) + content


def fill_numbers(column: NumberColumn, numbers: NDArray[Any]) -> None:
    """Append an array to a column's values."""
    content = numbers.astype("<f8", copy=False).tobytes()
    column.MergeFromString(length_prefixed(NumberColumn.VALUES_FIELD_NUMBER, content))


def numbers_of(column: NumberColumn) -> Floats:
    """A column's values as a read-only array."""
    column.DiscardUnknownFields()  # so that the values are the last bytes of the message
    packed, count = column.SerializeToString(), len(column.values)
    return np.frombuffer(packed, "<f8", count, len(packed) - 8 * count)
