"""Reads a request's inputs for the model, and prepares them for the audit log."""

from collections.abc import Iterable
from math import inf

from google.protobuf.struct_pb2 import Struct, Value

from loe_serve.errors import DataError
from loe_serve.model import values
from loe_serve.model.features import Feature
from loe_serve.model.model import Model
from loe_serve.service.runtime.limits import MAX_TEXT_CHARACTERS
from loe_serve.service.runtime.refusals import past_limit
from loe_serve.v1.audit_pb2 import RecordPayload

# The size of the longest text that can be accepted, at four bytes a character, with its framing.
_MAX_STORED_VALUE_BYTES = 4 * MAX_TEXT_CHARACTERS + 8


def read_inputs(model: Model, inputs: Struct) -> values.Row:
    """Check and convert each input that the model knows, even one that it does not use."""
    find = inputs.fields.get
    row: values.Row = {}
    for feature in model.inputs.accepted:
        name = feature.name
        if (value := find(name)) is not None:
            # `number_value` is 0 for any other kind of value. So a finite value other than 0 is
            # certainly a number, and this common case skips the slower checks of `read_value`.
            number = value.number_value
            is_number = number or value.HasField("number_value")
            if is_number and feature.is_number and -inf < number < inf:
                row[name] = number
            else:
                row[name] = read_value(feature, value)
    return row


def check_text_lengths(names: Iterable[str], inputs: Struct, limit: int) -> None:
    """Raise a ServiceError if one of the named inputs is text of more than `limit` characters."""
    for name in names:
        value = inputs.fields.get(name)
        if value is not None and (size := len(value.string_value)) > limit:
            raise past_limit(f"feature {name!r}", size, limit, "characters")


def comparable_inputs(model: Model, inputs: Struct) -> dict[str, object]:
    """Read the inputs so that two requests are equal if the model cannot tell them apart."""
    row: dict[str, object] = {}
    for name, value in read_inputs(model, inputs).items():
        feature = model.by_name[name]
        if feature.forgiving and isinstance(value, str) and value not in feature.spellings.exact:
            # The model keeps an unknown category as it was sent, so its spellings are merged here.
            row[name] = ("unknown", feature.spellings.key(value).casefold())
        else:
            row[name] = model.inputs.snaps.get(name, {}).get(value, value)
    return row


def payload_with(subject_ref: str, inputs: Struct) -> RecordPayload:
    """Start an audit payload with a copy of the inputs, less any fields unknown to the schema.

    The request keeps all of its inputs, because a retry is compared as an older model reads it.
    """
    payload = RecordPayload(subject_ref=subject_ref)
    payload.inputs.CopyFrom(inputs)
    payload.DiscardUnknownFields()
    return payload


def payload_with_known(model: Model, subject_ref: str, inputs: Struct) -> RecordPayload:
    """Start an audit payload with only the inputs that the model knows and could accept.

    So other names are never stored, and refused requests cannot fill the log.
    """
    known = model.inputs.by_name
    if inputs.ByteSize() <= _MAX_STORED_VALUE_BYTES:  # one copy of it all is then quickest
        payload = payload_with(subject_ref, inputs)
        for name in [name for name in inputs.fields if name not in known]:
            del payload.inputs.fields[name]
        return payload
    payload = RecordPayload(subject_ref=subject_ref, inputs=Struct())
    for name in known:
        if (value := inputs.fields.get(name)) is not None and _is_storable(value):
            payload.inputs.fields[name].CopyFrom(value)
    payload.DiscardUnknownFields()
    return payload


def _is_storable(value: Value) -> bool:
    match value.WhichOneof("kind"):
        case "string_value":
            return len(value.string_value.encode()) <= 4 * MAX_TEXT_CHARACTERS
        case "list_value" | "struct_value":
            return value.ByteSize() <= _MAX_STORED_VALUE_BYTES
        case _:
            return True


def read_value(feature: Feature, value: Value) -> values.Value:
    """Convert a value of any kind, or raise an error that names the feature."""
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
