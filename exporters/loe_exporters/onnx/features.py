"""A model's features as tensors in a graph, and the nodes that test clauses on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from loe_exporters.onnx.graph import Graph
from loe_serve.model.clauses import Clause, Range
from loe_serve.model.features import Feature


@dataclass(frozen=True)
class FeatureTensors:
    """The tensors that hold the features' values for N rows.

    A number is a double, with NaN for missing. A category is a code, as `category_codes` gives it.
    Every tensor has the shape [N], because onnxruntime broadcasts along the last axis, and is 30
    times slower at comparing [N, 1] with a constant.
    """

    graph: Graph
    by_name: Mapping[str, Feature]
    tensors: Mapping[str, str]
    """The tensor of each feature that the graph is given."""

    def take_rows(self, positions: str) -> "FeatureTensors":
        """The same features, for only the rows at `positions`."""
        taken = {
            name: self.graph.op("Gather", tensor, positions)
            for name, tensor in self.tensors.items()
        }
        return replace(self, tensors=taken)

    def repeat_for_rows(self, tensor: str) -> str:
        """Broadcast a tensor of shape [1] to [N], or one of shape [width, 1] to [width, N]."""
        rows = self.graph.op("Shape", next(iter(self.tensors.values())))
        return self.graph.op("Expand", tensor, rows)

    def zeros(self) -> str:
        """An int32 zero for each row."""
        return self.repeat_for_rows(self.graph.constant([0], np.int32))

    def all_hold(self, clauses: Sequence[Clause]) -> str:
        """Whether every clause holds, for each row."""
        if not clauses:
            return self.repeat_for_rows(self.graph.constant([True], bool))
        return self.graph.chain("And", [self.holds(clause) for clause in clauses])

    def holds(self, clause: Clause) -> str:
        """Whether one clause holds, for each row."""
        graph, span = self.graph, clause.range
        feature, value = self.by_name[clause.feature], self.tensors[clause.feature]
        if not feature.is_number:
            listed = set(clause.categories)
            by_code = [*(name in listed for name in feature.categories), clause.missing, False]
            return graph.look_up(by_code, value, bool)
        alternatives = [self._in_range(clause, span)] if span else []
        alternatives += [
            graph.op("Equal", value, graph.constant(code))
            for code in clause.codes
            if not (span and span.low < code <= span.high)
        ]
        if clause.missing:
            alternatives.append(graph.op("IsNaN", value))
        return graph.chain("Or", alternatives)

    def _in_range(self, clause: Clause, span: Range) -> str:
        """Whether a number is in the range. A special code counts only if the clause lists it."""
        graph, value = self.graph, self.tensors[clause.feature]
        tests = [
            graph.op(operator, value, graph.constant(bound))
            for operator, bound in (("Greater", span.above), ("LessOrEqual", span.at_most))
            if bound is not None
        ] or [graph.op("Not", graph.op("IsNaN", value))]
        tests += [
            graph.op("Not", graph.op("Equal", value, graph.constant(code)))
            for code in self.by_name[clause.feature].special_values
            if span.low < code <= span.high and code not in clause.codes
        ]
        return graph.chain("And", tests)
