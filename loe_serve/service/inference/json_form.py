"""The protocol's HTTP bodies: JSON, which the values of some tensors may follow as bytes."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import to_json

from loe_serve.errors import DataError
from loe_serve.service.inference.inputs import quoted
from loe_serve.service.inference.tensors import (
    Inference,
    InferenceResult,
    InputTensor,
    Values,
    from_binary,
    require_count,
    to_binary,
)

JSON_LENGTH_HEADER = "inference-header-content-length"
"""Gives the length of a body's JSON, if bytes follow it."""

_JSON_TYPES: dict[str, set[type]] = {"BYTES": {str}, "BOOL": {bool}}


class _Part(BaseModel):
    model_config = ConfigDict(strict=True)

    parameters: dict[str, Any] | None = None

    def parameter(self, name: str, default: object = None) -> object:
        return (self.parameters or {}).get(name, default)


class _Input(_Part):
    name: str
    datatype: str
    shape: list[int]
    data: list[Any] | None = None


class _Output(_Part):
    name: str


class _Request(_Part):
    id: str | None = None
    inputs: list[_Input]
    outputs: list[_Output] | None = None


class JsonExchange:
    """Reads one request, and writes its answer in the form that the request asked for."""

    def __init__(self, model: str, version: str, json_length: str | None) -> None:
        """`json_length` is the value of the request's `JSON_LENGTH_HEADER`, if it has one."""
        self._model, self._version, self._json_length = model, version, json_length
        self._all_binary = False
        self._binary_by_name: dict[str, bool] = {}

    def parse(self, body: bytes) -> Inference:
        """Read a request's body, or raise a DataError."""
        length = self._length_of_json(body)
        try:
            request = _Request.model_validate_json(body[:length])
        except ValidationError as error:
            # Pydantic's own text quotes the applicant's values.
            problem = error.errors(include_url=False, include_input=False)[0]
            place = ".".join(map(str, problem["loc"])) or "the request"
            raise DataError(f"{place}: {problem['msg']}") from None
        outputs = request.outputs or []
        self._all_binary = request.parameter("binary_data_output") is True
        self._binary_by_name = {
            output.name: output.parameter("binary_data", self._all_binary) is True
            for output in outputs
        }
        return Inference(
            self._model,
            self._version,
            request.id or "",
            request.parameters or {},
            _tensors(request.inputs, body[length:]),
            list(self._binary_by_name),
        )

    def write(self, result: InferenceResult) -> tuple[bytes, bytes | None]:
        """Return the answer's JSON, and the bytes that follow it if any output is binary."""
        outputs, binary = [], []
        for tensor in result.outputs:
            name, datatype, values = tensor
            form: dict[str, object] = {"name": name, "datatype": datatype, "shape": values.shape}
            if self._binary_by_name.get(name, self._all_binary):
                binary.append(to_binary(tensor))
                form["parameters"] = {"binary_data_size": len(binary[-1])}
            else:
                form["data"] = values.ravel().tolist()
            outputs.append(form)
        answer = {
            "model_name": result.model,
            "model_version": result.version,
            "id": result.id,
            "outputs": outputs,
        }
        return to_json(answer, inf_nan_mode="null"), b"".join(binary) if binary else None

    def _length_of_json(self, body: bytes) -> int:
        if (text := self._json_length) is None:
            return len(body)
        if not (text.isascii() and text.isdigit() and len(text) < 20 and int(text) <= len(body)):
            raise DataError(f"the header {JSON_LENGTH_HEADER} must be a length within the body")
        return int(text)


def _tensors(inputs: list[_Input], binary: bytes) -> Iterator[InputTensor]:
    start = 0
    for given in inputs:
        size = given.parameter("binary_data_size")
        if size is None and given.data is not None:
            read = partial(_from_json, given.data)
        elif type(size) is int and 0 <= size <= len(binary) - start and not given.data:
            read = partial(from_binary, binary[start : start + size])
            start += size
        else:
            raise DataError(
                f"input {quoted(given.name)}: it needs either data, "
                "or a binary_data_size within the bytes that follow the JSON"
            )
        yield InputTensor(given.name, given.datatype, given.shape, read)
    if start < len(binary):
        raise DataError("the body has bytes that belong to no input")


def _from_json(data: list[Any], datatype: str, rows: int) -> Values:
    """Read a flat list, or a list of one-value rows. Numbers keep the precision of their text."""
    require_count(len(data), rows)
    types = set(map(type, data))
    if types == {list} and set(map(len, data)) == {1}:
        data = [row[0] for row in data]
        types = set(map(type, data))
    allowed = _JSON_TYPES.get(datatype, {int, float})
    if not types <= allowed | {type(None)}:
        raise DataError(f"its data must be null or values of {datatype}")
    if float not in allowed:
        return np.array(data, dtype=object)
    try:
        if types == {int} and "INT" in datatype:
            return np.array(data, np.uint64 if datatype == "UINT64" else np.int64)
        return np.array(data, np.float64)
    except OverflowError:
        raise DataError(f"it has a number that {datatype} cannot hold") from None
