"""A request's features: read for the model, and trimmed for the log."""

from math import inf

from google.protobuf.any_pb2 import Any
from google.protobuf.struct_pb2 import Struct, Value

from loe_serve.errors import DataError
from loe_serve.model import values
from loe_serve.model.features import Feature
from loe_serve.model.model import Model
from loe_serve.service.runtime.limits import MAX_TEXT_CHARACTERS
from loe_serve.service.runtime.refusals import past_limit

# No value that can be accepted is larger: a character takes up to four bytes.
_MAX_STORED_VALUE_BYTES = 4 * MAX_TEXT_CHARACTERS + 8


def read_inputs(model: Model, inputs: Struct) -> values.Row:
    """Every supplied feature of the contract, checked, whether or not a rule uses it."""
    fields = inputs.fields
    row: values.Row = {}
    for feature in model.features:
        name = feature.name
        if name in fields:
            value = fields[name]
            # Every other kind of value reads as 0 here, so the common case needs no test of kind.
            number = value.number_value
            if number and feature.is_number and -inf < number < inf:
                row[name] = number
            else:
                row[name] = _read(feature, value)
    return row


def stored_inputs(subject_ref: str, inputs: Struct) -> bytes:
    """A serialised RecordPayload of these two, without the slow copy of a Struct into it."""
    inputs.DiscardUnknownFields()
    # On the wire, Any is the same message: text in field 1, and bytes in field 2.
    return Any(type_url=subject_ref, value=inputs.SerializeToString()).SerializeToString()


def drop_foreign(model: Model, inputs: Struct) -> None:
    """Removes the names outside the model's contract."""
    for name in [name for name in inputs.fields if name not in model.by_name]:
        del inputs.fields[name]


def drop_oversized(inputs: Struct) -> None:
    """Keeps refused requests from filling the log."""
    for name in list(inputs.fields):
        if inputs.fields[name].ByteSize() > _MAX_STORED_VALUE_BYTES:
            del inputs.fields[name]


def _read(feature: Feature, value: Value) -> values.Value:
    match value.WhichOneof("kind"):
        case "number_value":
            number = value.number_value
            return number if number == 0 and feature.is_number else feature.read(number)
        case "string_value":
            text = value.string_value
            if len(text) > MAX_TEXT_CHARACTERS:
                what = f"feature {feature.name!r}"
                raise past_limit(what, len(text), MAX_TEXT_CHARACTERS, "characters")
            return feature.read(text)
        case "null_value":
            return None
        case "bool_value":
            return feature.read(value.bool_value)
        case "list_value":
            got = "a list"
        case "struct_value":
            got = "an object"
        case _:
            got = "a value with no kind set"
    raise DataError(f"feature {feature.name!r} takes a {feature.kind}, got {got}")
