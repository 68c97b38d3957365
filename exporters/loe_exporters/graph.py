"""A small builder of ONNX graphs, in which asking twice for one node gives the same node."""

from collections.abc import Collection, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

IR_VERSION = 10
OPSETS = {"": 21, "ai.onnx.ml": 3}


class Graph:
    def __init__(self, taken: Collection[str] = (), prefix: str = "loe/") -> None:
        """No inner name will be one of `taken`."""
        while any(name.startswith(prefix) for name in taken):
            prefix += "_"
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._prefix = prefix
        self._known: dict[object, str] = {}

    def constant(self, value: Any, dtype: Any = np.float64) -> str:
        tensor = numpy_helper.from_array(np.array(value, dtype=dtype))
        key = tensor.SerializeToString()
        if key not in self._known:
            tensor.name = self._known[key] = self._fresh()
            self._constants.append(tensor)
        return self._known[key]

    def integers(self, value: Any) -> str:
        return self.constant(value, np.int64)

    def op(self, kind: str, *inputs: str, domain: str = "", **attributes: Any) -> str:
        key = kind, inputs, repr(attributes)
        if key not in self._known:
            name = self._known[key] = self._fresh()
            self._nodes.append(
                helper.make_node(kind, inputs, [name], name, None, domain, **attributes)
            )
        return self._known[key]

    def chain(self, kind: str, parts: Sequence[str]) -> str:
        """Combines from first to last. A reduction would choose its own order of rounding."""
        return reduce(lambda total, part: self.op(kind, total, part), parts)

    def cast(self, value: str, dtype: Any) -> str:
        return self.op("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def flat(self, column: str) -> str:
        return self.op("Reshape", column, self.integers([-1]))

    def upright(self, values: str) -> str:
        return self.op("Reshape", values, self.integers([-1, 1]))

    def pick(self, matrix: str, index: int, axis: int) -> str:
        return self.op("Gather", matrix, self.integers(index), axis=axis)

    def look_up(self, table: Any, positions: str, dtype: Any = np.float64) -> str:
        return self.op("Gather", self.constant(table, dtype), positions)

    def inline(self, model: onnx.ModelProto, source: str) -> list[str]:
        """Adds another model's nodes, fed from `source`, and gives its outputs."""
        prefix = self._known[object()] = self._fresh()
        inner = onnx.compose.add_prefix(model, f"{prefix}/").graph
        self._nodes += [helper.make_node("Identity", [source], [inner.input[0].name]), *inner.node]
        self._constants += inner.initializer
        return [output.name for output in inner.output]

    def needed_for(
        self, ends: Sequence[str]
    ) -> tuple[list[onnx.NodeProto], list[onnx.TensorProto]]:
        """The nodes and constants that these values depend on. onnxruntime warns of any other."""
        needed, nodes = set(ends), []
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
        nodes, constants = self.needed_for([own for own, _ in outputs])
        nodes += [helper.make_node("Identity", [own], [info.name]) for own, info in outputs]
        graph = helper.make_graph(nodes, name, inputs, [info for _, info in outputs], constants)
        opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
        model = helper.make_model(
            graph, ir_version=IR_VERSION, opset_imports=opsets, producer_name="loe-serve"
        )
        helper.set_model_props(model, dict(metadata))
        onnx.checker.check_model(model, full_check=True)
        return model

    def _fresh(self) -> str:
        return f"{self._prefix}{len(self._known)}"
