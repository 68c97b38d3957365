"""A league's numeric encoding as ONNX nodes. Its distances and its experts both use it."""

from collections.abc import Sequence

import numpy as np

from loe_exporters.onnx.features import FeatureTensors
from loe_exporters.onnx.graph import Graph
from loe_serve.model.clauses import Clause
from loe_serve.model.league.encoding import Term
from loe_serve.model.values import Floats


def encode_term(term: Term, features: FeatureTensors) -> str:
    """One term's value for each row, as doubles of shape [N].

    An indicator is 0 or 1. A number is replaced by the median where it is missing or a special
    code. A feature that the graph is not given cannot change the answer, and is the median too.
    """
    graph = features.graph
    if term.feature not in features.tensors:
        return features.repeat_for_rows(graph.constant([term.median]))
    if term.indicator:
        return graph.cast(features.holds(term.indicator), np.float64)
    codes = features.by_name[term.feature].special_values
    replaced = features.holds(Clause(term.feature, codes=codes, missing=True))
    return graph.op("Where", replaced, graph.constant(term.median), features.tensors[term.feature])


def ordered_dot(graph: Graph, matrix: Floats, terms: Sequence[str]) -> str:
    """Multiply a constant [K, terms] matrix by the terms' tensors, to give [K, N].

    The products are added from first to last, as the model adds them. MatMul would choose its own
    order, and its rounding could then change the winner of a near tie.
    """
    products = [
        graph.with_constant("Mul", term, weights[:, None])
        for term, weights in zip(terms, matrix.T, strict=True)
    ]
    return graph.chain("Add", products)
