"""Chooses the oldest versions of ONNX that can hold a graph, so that old runtimes can load it."""

from collections.abc import Collection, Mapping

import onnx

ML_DOMAIN = "ai.onnx.ml"
BASE_OPSET = 12
"""The first version of the standard operators with LessOrEqual, and with Max for integers."""
PATTERNS_OPSET = 20
"""The first version of the standard operators that has RegexFullMatch."""
ML_OPSET = 2
"""The first version of the ai.onnx.ml operators whose LabelEncoder maps text to integers."""
FOREIGN_OPSETS = {"": PATTERNS_OPSET, ML_DOMAIN: 3}
"""The versions in which skl2onnx writes an expert."""


def lowest_opsets(nodes: Collection[onnx.NodeProto]) -> Mapping[str, int]:
    """The version of each set of operators that our own nodes need, by its domain."""
    has_patterns = any(node.op_type == "RegexFullMatch" for node in nodes)
    opsets = {"": PATTERNS_OPSET if has_patterns else BASE_OPSET}
    if any(node.domain == ML_DOMAIN for node in nodes):
        opsets[ML_DOMAIN] = ML_OPSET
    return opsets
