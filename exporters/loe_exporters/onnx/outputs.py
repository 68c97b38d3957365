"""The names, types and shapes of a graph's outputs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from loe_serve.model.target import LabelType, Target


def output_labels(target: Target) -> NDArray[Any]:
    """The value of the `label` output for each class.

    Whole-number labels stay numbers, as they do in skl2onnx. Any other label is given as text.
    """
    if target.label_type is LabelType.INTEGER:
        return target.labels.astype(np.int64)
    return np.array(target.classes, dtype=object)


def output_types(target: Target) -> dict[str, tuple[int, list[Any]]]:
    """The element type and shape of every output that a graph can have."""
    is_text = output_labels(target).dtype != np.int64
    return {
        "label": (TensorProto.STRING if is_text else TensorProto.INT64, ["N"]),
        "probabilities": (TensorProto.DOUBLE, ["N", target.width]),
        "value": (TensorProto.DOUBLE, ["N", target.width]),
        "rule_id": (TensorProto.STRING, ["N"]),
        "partial": (TensorProto.BOOL, ["N"]),
        "action": (TensorProto.STRING, ["N"]),
        "score": (TensorProto.INT64, ["N"]),
        "pd": (TensorProto.DOUBLE, ["N"]),
        "grade": (TensorProto.STRING, ["N"]),
        "expert": (TensorProto.INT64, ["N"]),
    }
