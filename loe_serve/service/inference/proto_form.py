"""The protocol's gRPC messages, read as an `Inference` and written from its result."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from loe_serve.errors import DataError
from loe_serve.service.inference.tensors import (
    DATATYPES,
    Inference,
    InferenceResult,
    InputTensor,
    Values,
    decode_texts,
    from_binary,
    require_count,
    to_binary,
)
from loe_serve.v1.inference_pb2 import InferContents, InferRequest, InferResponse


def read_request(request: InferRequest) -> Inference:
    """Read a request whose values are all raw, or all in their tensors' `contents`."""
    if len(request.raw_input_contents) not in (0, len(request.inputs)):
        raise DataError("raw_input_contents must have an entry for each input, or none")
    parameters = {
        name: getattr(parameter, field)
        for name, parameter in request.parameters.items()
        if (field := parameter.WhichOneof("choice"))
    }
    outputs = [output.name for output in request.outputs]
    model, version = request.model_name, request.model_version
    return Inference(model, version, request.id, parameters, _tensors(request), outputs)


def write_response(result: InferenceResult, *, raw: bool) -> InferResponse:
    """Write the values in `raw_output_contents`, or else in each tensor's `contents`."""
    response = InferResponse(model_name=result.model, model_version=result.version, id=result.id)
    for tensor in result.outputs:
        name, datatype, values = tensor
        output = response.outputs.add(name=name, datatype=datatype, shape=values.shape)
        if raw:
            response.raw_output_contents.append(to_binary(tensor))
        else:
            flat = values.ravel().tolist()
            field = getattr(output.contents, str(DATATYPES[datatype].contents_field))
            field.extend(map(str.encode, flat) if datatype == "BYTES" else flat)
    return response


def _tensors(request: InferRequest) -> Iterator[InputTensor]:
    raw = request.raw_input_contents
    for position, given in enumerate(request.inputs):
        if not raw:
            read = partial(_from_contents, given.contents)
        elif given.contents.ByteSize():
            raise DataError("a request with raw_input_contents must have no other contents")
        else:
            read = partial(from_binary, raw[position])
        yield InputTensor(given.name, given.datatype, given.shape, read)


def _from_contents(contents: InferContents, datatype: str, rows: int) -> Values:
    if (field := DATATYPES[datatype].contents_field) is None:
        raise DataError(f"{datatype} can be sent only in raw_input_contents")
    values = getattr(contents, field)
    require_count(len(values), rows)
    if datatype == "BYTES":
        return decode_texts(values)
    try:
        return np.array(list(values), DATATYPES[datatype].dtype)
    except OverflowError:
        raise DataError(f"it has a number that {datatype} cannot hold") from None
