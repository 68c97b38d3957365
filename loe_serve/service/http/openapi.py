"""Describes the HTTP routes as an OpenAPI document, generated from the protobuf descriptors."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor, MethodDescriptor
from google.protobuf.struct_pb2 import Struct, Value

from loe_serve.service.http.calls import TIMEOUT_HEADER
from loe_serve.service.http.json_answers import LONG_INTEGERS, is_map
from loe_serve.service.http.statuses import HTTP_STATUSES, TOO_LARGE
from loe_serve.version import __version__

_Schema = dict[str, Any]

_SCALARS: dict[int, _Schema] = {
    FieldDescriptor.TYPE_STRING: {"type": "string"},
    FieldDescriptor.TYPE_BOOL: {"type": "boolean"},
    FieldDescriptor.TYPE_BYTES: {"type": "string", "contentEncoding": "base64"},
    FieldDescriptor.TYPE_DOUBLE: {"type": "number", "format": "double"},
    FieldDescriptor.TYPE_UINT32: {"type": "integer", "minimum": 0, "maximum": 2**32 - 1},
    FieldDescriptor.TYPE_INT32: {"type": "integer", "format": "int32"},
    FieldDescriptor.TYPE_SINT32: {"type": "integer", "format": "int32"},
    **{kind: {"type": "string", "pattern": "^[0-9]+$"} for kind in LONG_INTEGERS},
}
_VALUE: _Schema = {
    "type": ["number", "string", "boolean", "null"],
    "description": "Null is missing.",
}
_ERROR: _Schema = {
    "type": "object",
    "required": ["code", "message"],
    "properties": {
        "code": {"type": "string", "enum": list(map(str, HTTP_STATUSES))},
        "message": {"type": "string"},
        "error": {"type": "string", "description": "The same as message."},
        "record_id": {"type": "string", "description": "The refusal's audit record, if any."},
    },
}
_TIMEOUT = {
    "name": TIMEOUT_HEADER,
    "in": "header",
    "description": "The server stops work on the call after this long.",
    "schema": {"type": "number", "exclusiveMinimum": 0},
}


def path_of(method: MethodDescriptor) -> str:
    """The method's route. DecideBatch has /v1/decide-batch."""
    return "/v1/" + re.sub(r"(?<=.)(?=[A-Z])", "-", method.name).lower()


def openapi_document(methods: Iterable[MethodDescriptor], *, needs_token: bool) -> _Schema:
    """Describe the methods, and every message that they use."""
    schemas = {"Error": _ERROR}
    paths = {path_of(method): {"post": _operation(method, schemas)} for method in methods}
    document: _Schema = {
        "openapi": "3.1.0",
        "info": {
            "title": "loe-serve",
            "version": __version__,
            "description": "Audited loan decisions. decision.proto explains each field.",
        },
        "paths": paths,
        "components": {"schemas": schemas},
    }
    if needs_token:
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}]
    return document


def _operation(method: MethodDescriptor, schemas: dict[str, _Schema]) -> _Schema:
    meanings = defaultdict(list, {TOO_LARGE: ["RESOURCE_EXHAUSTED: past a limit on size"]})
    for code, status in HTTP_STATUSES.items():
        meanings[status].append(code)
    responses = {"200": _body(_message(method.output_type, schemas), description="The answer")}
    for status, codes in sorted(meanings.items()):
        responses[str(status.value)] = _body(_reference("Error"), description=" or ".join(codes))
    return {
        "operationId": method.name,
        "parameters": [_TIMEOUT],
        "requestBody": _body(_message(method.input_type, schemas), required=True),
        "responses": responses,
    }


def _body(schema: _Schema, **facts: object) -> _Schema:
    return {**facts, "content": {"application/json": {"schema": schema}}}


def _reference(name: str) -> _Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def _message(kind: Descriptor, schemas: dict[str, _Schema]) -> _Schema:
    """Refer to a message's schema, and add it to `schemas` if it is new."""
    if kind is Value.DESCRIPTOR:
        return _VALUE
    if kind is Struct.DESCRIPTOR:
        return {"type": "object", "additionalProperties": _VALUE}
    name = kind.full_name.removeprefix(f"{kind.file.package}.")
    if name not in schemas:
        schema: _Schema = {"type": "object"}
        schemas[name] = schema  # before its fields, which may refer to it
        schema["properties"] = {field.name: _field(field, schemas) for field in kind.fields}
        if name.endswith("Request"):  # an answer may gain fields in a later release
            schema["additionalProperties"] = False
    return _reference(name)


def _field(field: FieldDescriptor, schemas: dict[str, _Schema]) -> _Schema:
    if field.message_type and is_map(field):
        entry = _field(field.message_type.fields_by_name["value"], schemas)
        return {"type": "object", "additionalProperties": entry}
    if field.message_type:
        item = _message(field.message_type, schemas)
    elif field.enum_type:
        item = {"type": "string", "enum": list(field.enum_type.values_by_name)}
    elif field.containing_type and field.containing_type.name == "NumberColumn":
        item = {"type": ["number", "null"], "format": "double"}  # JSON has no NaN for missing
    else:
        item = _SCALARS[field.type]
    return {"type": "array", "items": item} if field.is_repeated else item
