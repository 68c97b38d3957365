"""The protocol's requests, answers and tensors, and the binary form of a tensor's values."""

import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loe_serve.errors import DataError

Values = NDArray[Any]
"""A tensor's values. Text, and values of mixed types, are in an array of objects."""


class Datatype(NamedTuple):
    """How one of the protocol's datatypes is stored."""

    dtype: str
    contents_field: str | None
    """Its field of `InferContents`, if it has one."""


DATATYPES = {
    "BOOL": Datatype("?", "bool_contents"),
    "INT8": Datatype("i1", "int_contents"),
    "INT16": Datatype("<i2", "int_contents"),
    "INT32": Datatype("<i4", "int_contents"),
    "INT64": Datatype("<i8", "int64_contents"),
    "UINT8": Datatype("u1", "uint_contents"),
    "UINT16": Datatype("<u2", "uint_contents"),
    "UINT32": Datatype("<u4", "uint_contents"),
    "UINT64": Datatype("<u8", "uint64_contents"),
    "FP16": Datatype("<f2", None),
    "FP32": Datatype("<f4", "fp32_contents"),
    "FP64": Datatype("<f8", "fp64_contents"),
    "BYTES": Datatype("O", "bytes_contents"),
}

_LENGTH = struct.Struct("<I")


class InputTensor(NamedTuple):
    """An input whose values are read only after its datatype and shape have been checked."""

    name: str
    datatype: str
    shape: Sequence[int]
    read: Callable[[str, int], Values]
    """Takes the datatype and the number of rows. It raises a DataError if the values differ."""


class OutputTensor(NamedTuple):
    """An output, whose values have the tensor's shape."""

    name: str
    datatype: str
    values: Values


class Inference(NamedTuple):
    """A request to infer, from either transport."""

    model: str
    version: str
    id: str
    parameters: Mapping[str, object]
    inputs: Iterable[InputTensor]
    outputs: Sequence[str]
    """The outputs to return. If it is empty, all are returned."""


class InferenceResult(NamedTuple):
    """The answer to an `Inference`."""

    model: str
    version: str
    id: str
    outputs: list[OutputTensor]


def require_count(count: int, rows: int) -> None:
    """Raise a DataError unless a tensor has as many values as its shape says."""
    if count != rows:
        raise DataError(f"its shape needs {rows:,} values, and it has {count:,}")


def decode_texts(encoded: Iterable[bytes]) -> Values:
    """Read the values of a BYTES tensor as text."""
    try:
        return np.array([text.decode() for text in encoded], dtype=object)
    except UnicodeDecodeError:
        raise DataError("its text is not UTF-8") from None


def from_binary(data: bytes, datatype: str, rows: int) -> Values:
    """Read little-endian numbers, or texts that each follow their length in four bytes."""
    misfit = DataError(f"its {len(data):,} bytes are not {rows:,} values of {datatype}")
    if datatype != "BYTES":
        dtype = np.dtype(DATATYPES[datatype].dtype)
        if len(data) != rows * dtype.itemsize:
            raise misfit
        return np.frombuffer(data, dtype)
    texts, end = [], 0
    for _ in range(rows):
        start = end + _LENGTH.size
        if start > len(data):
            raise misfit
        end = start + _LENGTH.unpack_from(data, end)[0]
        texts.append(data[start:end])
    if end != len(data):
        raise misfit
    return decode_texts(texts)


def to_binary(tensor: OutputTensor) -> bytes:
    """Write a tensor's values in the form that `from_binary` reads."""
    if tensor.datatype != "BYTES":
        return tensor.values.astype(DATATYPES[tensor.datatype].dtype).tobytes()
    encoded = map(str.encode, tensor.values.ravel().tolist())
    return b"".join([_LENGTH.pack(len(text)) + text for text in encoded])
