"""The protobuf forms of the model's actions and values."""

from google.protobuf import struct_pb2

from loe_serve.model.policy import Action
from loe_serve.model.values import Value
from loe_serve.v1 import model_pb2

ACTIONS = {action: model_pb2.Action.Value(f"ACTION_{action.name}") for action in Action}


def value_message(value: Value) -> struct_pb2.Value:
    """Convert a feature's value to a message. A missing value becomes null."""
    if value is None:
        return struct_pb2.Value(null_value=struct_pb2.NULL_VALUE)
    if isinstance(value, str):
        return struct_pb2.Value(string_value=value)
    return struct_pb2.Value(number_value=value)
