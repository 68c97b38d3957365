"""A model's features inside a graph, and the clauses on them.

Every value has the shape [N]. onnxruntime broadcasts along the last axis, and is 30 times slower at
comparing [N, 1] with a constant.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from loe_exporters.graph import Graph
from loe_serve.model.clauses import Clause
from loe_serve.model.features import Feature
from loe_serve.model.league.encoding import Term


class Inputs:
    """A number is a double. A category is a code: its position, then missing, then any other."""

    def __init__(
        self, graph: Graph, features: Mapping[str, Feature], values: Mapping[str, str]
    ) -> None:
        self.graph, self._features, self._values = graph, features, values

    def rows(self, positions: str) -> "Inputs":
        taken = {
            name: self.graph.op("Gather", own, positions) for name, own in self._values.items()
        }
        return Inputs(self.graph, self._features, taken)

    def everywhere(self, value: str) -> str:
        """A constant of shape [1] or [width, 1], repeated along the last axis for each row."""
        shape = self.graph.op("Shape", next(iter(self._values.values())))
        return self.graph.op("Expand", value, shape)

    def all_hold(self, clauses: Sequence[Clause]) -> str:
        return self.graph.chain("And", [self.holds(clause) for clause in clauses])

    def holds(self, clause: Clause) -> str:
        graph, feature, value = (
            self.graph,
            self._features[clause.feature],
            self._values[clause.feature],
        )
        if not feature.is_number:
            listed = set(clause.categories)
            by_code = [*(name in listed for name in feature.categories), clause.missing, False]
            return graph.look_up(by_code, value, bool)
        alternatives = []
        if span := clause.range:
            tests = [
                graph.op(kind, value, graph.constant(bound))
                for kind, bound in (("Greater", span.above), ("LessOrEqual", span.at_most))
                if bound is not None
            ] or [graph.op("Not", graph.op("IsNaN", value))]
            tests += [
                graph.op("Not", graph.op("Equal", value, graph.constant(code)))
                for code in feature.special_values
                if span.low < code <= span.high and code not in clause.codes
            ]
            alternatives.append(graph.chain("And", tests))
        alternatives += [
            graph.op("Equal", value, graph.constant(code))
            for code in clause.codes
            if not (span and span.low < code <= span.high)
        ]
        if clause.missing:
            alternatives.append(graph.op("IsNaN", value))
        return graph.chain("Or", alternatives)

    def term(self, term: Term) -> str:
        graph = self.graph
        if term.feature not in self._values:
            return self.everywhere(graph.constant([term.median]))
        if term.indicator:
            return graph.cast(self.holds(term.indicator), np.float64)
        codes = self._features[term.feature].special_values
        is_other = self.holds(Clause(term.feature, codes=codes, missing=True))
        return graph.op("Where", is_other, graph.constant(term.median), self._values[term.feature])


def text_codes(graph: Graph, feature: Feature, text: str) -> str:
    keys = [*feature.categories, ""]
    return graph.op(
        "LabelEncoder",
        text,
        domain="ai.onnx.ml",
        keys_strings=keys,
        values_int64s=list(range(len(keys))),
        default_int64=len(keys),
    )
