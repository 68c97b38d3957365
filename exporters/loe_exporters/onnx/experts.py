"""One expert of a league as ONNX nodes: a tree, a linear model or a scikit-learn estimator."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import skl2onnx
from sklearn.pipeline import Pipeline

from loe_exporters.onnx.encoding import encode_term, ordered_dot
from loe_exporters.onnx.features import FeatureTensors
from loe_exporters.onnx.versions import FOREIGN_OPSETS
from loe_serve.errors import ExportError
from loe_serve.model.league.encoding import Term
from loe_serve.model.league.league import Expert
from loe_serve.model.league.linear import Linear
from loe_serve.model.league.trees import Tree
from loe_serve.model.target import Target


class ExpertTensors(NamedTuple):
    """What an expert predicts for every row."""

    output: str
    """Class probabilities or predicted values, of shape [N, width]."""
    class_position: str
    """The position of the predicted class, of shape [N]. A regression does not use it."""


def add_expert(
    expert: Expert, terms: Sequence[Term], target: Target, features: FeatureTensors
) -> ExpertTensors:
    """Add the nodes of one expert. `terms` is its league's encoding."""
    if expert.tree:
        return _tree(expert.tree, features)
    if expert.linear:
        return _linear(expert.linear, terms, target, features)
    return _foreign(expert.foreign, terms, target, features)


def _tree(tree: Tree, features: FeatureTensors) -> ExpertTensors:
    """Find the leaf that each row reaches, and look up that leaf's output."""
    graph = features.graph
    # A node comes before its children, so going backwards finds both of them already built.
    leaf_from: dict[int, str] = {}
    for index, node in reversed(list(enumerate(tree.nodes))):
        leaf_from[index] = graph.integers([index])
        if node.clause:
            branches = leaf_from[node.yes], leaf_from[node.no]
            leaf_from[index] = graph.op("Where", features.holds(node.clause), *branches)
    leaf = features.repeat_for_rows(leaf_from[0])
    class_position = graph.look_up(tree.node_outputs.argmax(axis=1), leaf, np.int64)
    return ExpertTensors(graph.look_up(tree.node_outputs, leaf), class_position)


def _linear(
    linear: Linear, terms: Sequence[Term], target: Target, features: FeatureTensors
) -> ExpertTensors:
    """Compute scores = coefficients @ (terms - centres) + intercepts.

    A regression predicts the scores themselves, and a classifier their softmax.
    """
    graph = features.graph
    # A class that the expert never saw gets a score of minus infinity, and so a probability of 0.
    seen = list(linear.classes or range(target.width))
    matrix, intercepts = np.zeros((target.width, len(terms))), np.full(target.width, -np.inf)
    matrix[seen], intercepts[seen] = linear.matrix, linear.intercepts
    used = np.flatnonzero(matrix.any(axis=0)).tolist()
    offsets = intercepts[:, None]
    scores = features.repeat_for_rows(graph.constant(offsets))
    if used:
        centred = [
            graph.with_constant("Sub", encode_term(terms[at], features), linear.centres[at])
            for at in used
        ]
        scores = graph.with_constant("Add", ordered_dot(graph, matrix[:, used], centred), offsets)
    scores = graph.op("Transpose", scores)
    output = graph.op("Softmax", scores, axis=1) if target.classes else scores
    return ExpertTensors(output, graph.op("ArgMax", scores, axis=1, keepdims=0))


def _foreign(
    expert: Any, terms: Sequence[Term], target: Target, features: FeatureTensors
) -> ExpertTensors:
    """Convert any other scikit-learn estimator with skl2onnx, and copy its nodes in.

    skl2onnx's converters work in float32, so this is the only part of a graph that loses precision.
    """
    graph, estimator = features.graph, expert.estimator
    columns = [graph.as_column(encode_term(terms[at], features)) for at in expert.terms]
    matrix = graph.op("Concat", *columns, axis=1)
    last_step = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    has_probabilities = hasattr(estimator, "predict_proba")
    try:
        converted = skl2onnx.to_onnx(
            estimator,
            np.zeros((1, len(columns)), dtype=np.float32),
            name="expert",
            options={id(last_step): {"zipmap": False}} if has_probabilities else None,
            target_opset=FOREIGN_OPSETS,
        )
    except (RuntimeError, NotImplementedError, NameError) as error:
        cause = str(error).splitlines()[0]
        raise ExportError(f"skl2onnx cannot convert {type(last_step).__name__}: {cause}") from error
    results = graph.inline(converted, graph.cast(matrix, np.float32))
    if not target.classes:
        values = graph.cast(results[0], np.float64)
        output = graph.op("Reshape", values, graph.integers([-1, target.width]))
    elif has_probabilities:
        # The expert may have seen only some classes, so move its columns to those of the league.
        to_all_classes = graph.constant(np.eye(target.width)[estimator.classes_])
        output = graph.op("MatMul", graph.cast(results[1], np.float64), to_all_classes)
    else:
        # The expert gives only a class, which therefore gets a probability of 1.
        output = graph.look_up(np.eye(target.width), graph.flatten(results[0]))
    return ExpertTensors(output, graph.op("ArgMax", output, axis=1, keepdims=0))
