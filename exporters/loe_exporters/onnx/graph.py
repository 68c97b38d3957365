"""A small builder of ONNX graphs. It knows nothing about loe-serve's models."""

from collections.abc import Collection, Mapping, Sequence
from functools import reduce
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from loe_exporters.onnx.versions import FOREIGN_OPSETS, lowest_opsets

_NEARLY_NEUTRAL = 1e-6
"""A constant any further than this from 0 and 1 rounds to neither in four bytes."""


class Graph:
    """Collects the nodes and constants of one graph.

    As in ONNX itself, a tensor is known by its name, so the methods take and return names. Asking
    twice for the same node or constant returns the same name, and it is computed only once.

    Generated names start with `prefix`, which is lengthened until no name in `taken` can collide.
    """

    def __init__(self, taken: Collection[str] = (), prefix: str = "loe/") -> None:
        while any(name.startswith(prefix) for name in taken):
            prefix += "_"
        self._new_names = (f"{prefix}{number}" for number in count())
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._known: dict[object, str] = {}
        self._has_foreign_nodes = False

    def constant(self, value: Any, dtype: Any = np.float64) -> str:
        """Add a constant scalar or array."""
        tensor = numpy_helper.from_array(np.array(value, dtype=dtype))
        key = tensor.SerializeToString()
        if key not in self._known:
            tensor.name = self._known[key] = next(self._new_names)
            self._constants.append(tensor)
        return self._known[key]

    def integers(self, value: Any) -> str:
        """Add a constant of type int64, which ONNX needs for positions and shapes."""
        return self.constant(value, np.int64)

    def op(self, operator: str, *inputs: str, domain: str = "", **attributes: Any) -> str:
        """Add a node that has one output."""
        key = operator, inputs, repr(attributes)
        if key not in self._known:
            name = self._known[key] = next(self._new_names)
            node = helper.make_node(operator, inputs, [name], name, None, domain, **attributes)
            self._nodes.append(node)
        return self._known[key]

    def chain(self, operator: str, parts: Sequence[str]) -> str:
        """Combine tensors with a binary operator, from first to last.

        An operator such as ReduceSum would choose its own order, and so round differently.
        """
        return reduce(lambda total, part: self.op(operator, total, part), parts)

    def for_each_row(self, number: str, rows: str) -> str:
        """Repeat a constant to the shape of `rows`, so that arithmetic with it is kept.

        onnxruntime drops the addition of a constant that rounds to 0 in four bytes, and the
        multiplication by one that rounds to 1, such as 1.00000001.
        """
        return self.op("Expand", number, self.op("Shape", rows))

    def with_constant(self, operator: str, tensor: str, numbers: Any) -> str:
        """Add, subtract or multiply by constant doubles, in a way that onnxruntime never drops."""
        constant, exact = self.constant(numbers), np.asarray(numbers)
        neutral = 1 if operator == "Mul" else 0
        if exact.size == 1 and 0 < abs(exact.item() - neutral) < _NEARLY_NEUTRAL:
            constant = self.for_each_row(constant, tensor)
        return self.op(operator, tensor, constant)

    def cast(self, tensor: str, dtype: Any) -> str:
        """Convert a tensor to a numpy type."""
        return self.op("Cast", tensor, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def flatten(self, tensor: str) -> str:
        """Reshape a single row or column to [N]."""
        return self.op("Reshape", tensor, self.integers([-1]))

    def rows_where(self, test: str) -> str:
        """The positions at which a bool tensor of shape [N] is true."""
        return self.flatten(self.op("NonZero", test))

    def as_column(self, tensor: str) -> str:
        """Reshape [N] to [N, 1]."""
        return self.op("Reshape", tensor, self.integers([-1, 1]))

    def pick(self, matrix: str, index: int, axis: int) -> str:
        """Take one row (axis 0) or one column (axis 1) of a matrix."""
        return self.op("Gather", matrix, self.integers(index), axis=axis)

    def look_up(self, table: Any, positions: str, dtype: Any = np.float64) -> str:
        """Compute `table[positions]` for a constant table."""
        return self.op("Gather", self.constant(table, dtype), positions)

    def look_up_in_list(self, values: Any, positions: str, dtype: Any = np.float64) -> str:
        """Compute `values[positions]`, where both have one dimension.

        For numbers, onnxruntime does this about ten times faster than `look_up`.
        """
        return self.op("GatherElements", self.constant(values, dtype), positions)

    def stacked(self, rows: Sequence[str]) -> str:
        """Join tensors of shape [N] into one of shape [rows, N]."""
        as_rows = [self.op("Reshape", row, self.integers([1, -1])) for row in rows]
        return self.op("Concat", *as_rows, axis=0)

    def side_by_side(self, columns: Sequence[str]) -> str:
        """Join tensors of shape [N] into one of shape [N, columns]."""
        # Joining along the last axis would copy one number at a time, which is slower.
        return self.op("Transpose", self.stacked(columns), perm=[1, 0])

    def inline(self, model: onnx.ModelProto, source: str) -> list[str]:
        """Copy in another model's nodes, feed them from `source`, and return their outputs.

        The model must have been written for `FOREIGN_OPSETS`.
        """
        self._has_foreign_nodes = True
        inner = onnx.compose.add_prefix(model, f"{next(self._new_names)}/").graph
        self._nodes += [helper.make_node("Identity", [source], [inner.input[0].name]), *inner.node]
        self._constants += inner.initializer
        return [output.name for output in inner.output]

    def needed_for(
        self, tensors: Sequence[str]
    ) -> tuple[list[onnx.NodeProto], list[onnx.TensorProto]]:
        """The nodes and constants that these tensors depend on.

        The rest must be left out, because onnxruntime warns about unused parts of a graph.
        """
        needed, nodes = set(tensors), []
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        return nodes[::-1], [tensor for tensor in self._constants if tensor.name in needed]

    def finish(
        self,
        name: str,
        inputs: Sequence[onnx.ValueInfoProto],
        outputs: Sequence[tuple[str, onnx.ValueInfoProto]],
        metadata: Mapping[str, str],
    ) -> onnx.ModelProto:
        """Make a valid ONNX model. Each of `outputs` pairs a tensor with its declaration."""
        nodes, constants = self.needed_for([tensor for tensor, _ in outputs])
        nodes += [helper.make_node("Identity", [tensor], [info.name]) for tensor, info in outputs]
        graph = helper.make_graph(nodes, name, inputs, [info for _, info in outputs], constants)
        versions = FOREIGN_OPSETS if self._has_foreign_nodes else lowest_opsets(nodes)
        opsets = [helper.make_opsetid(domain, version) for domain, version in versions.items()]
        ir_version = helper.find_min_ir_version_for(opsets)
        model = helper.make_model(
            graph, ir_version=ir_version, opset_imports=opsets, producer_name="loe-serve"
        )
        helper.set_model_props(model, dict(metadata))
        onnx.checker.check_model(model, full_check=True)
        return model
