"""A league's distances and experts as ONNX nodes. Sums run in the evaluator's order."""

from typing import Any, NamedTuple

import numpy as np
import skl2onnx
from sklearn.pipeline import Pipeline

from loe_exporters.graph import OPSETS
from loe_exporters.inputs import Inputs
from loe_exporters.rule_graph import label_table
from loe_serve.errors import ExportError
from loe_serve.model.league.league import Expert, League
from loe_serve.model.league.linear import Linear
from loe_serve.model.league.trees import Tree
from loe_serve.model.target import Target


class _Answer(NamedTuple):
    output: str
    """[N, width]."""
    label: str
    """[N]: the class's position. A regression's is never used."""


def league_outputs(league: League, target: Target, inputs: Inputs) -> dict[str, str]:
    graph = inputs.graph
    nearest = graph.op(
        "ArgMin", _distances(league, inputs), axis=0, keepdims=0
    )  # the first on a tie
    answer = _expert(league.experts[0], league, target, inputs)
    for index, expert in enumerate(league.experts[1:], start=1):
        is_own = graph.op("Equal", nearest, graph.integers(index))
        own = _expert(expert, league, target, inputs)
        output = graph.op("Where", graph.upright(is_own), own.output, answer.output)
        answer = _Answer(output, graph.op("Where", is_own, own.label, answer.label))
    return _named(answer, target, inputs) | {"expert": nearest}


def expert_outputs(
    expert: Expert, league: League, target: Target, inputs: Inputs
) -> dict[str, str]:
    return _named(_expert(expert, league, target, inputs), target, inputs)


def _named(answer: _Answer, target: Target, inputs: Inputs) -> dict[str, str]:
    if not target.classes:
        return {"value": answer.output}
    graph, labels = inputs.graph, label_table(target)
    label = graph.look_up(labels, answer.label, labels.dtype)
    return {"label": label, "probabilities": answer.output}


def _distances(league: League, inputs: Inputs) -> str:
    """[experts, N]."""
    graph, anchors = inputs.graph, league.placed_anchors
    places = [inputs.term(league.terms[term]) for term in league.active]
    if not places:
        return inputs.everywhere(graph.constant([[0.0]] * len(anchors)))
    if league.whitening:
        whitened = _dot(places, league.axes, inputs)
        places = [graph.pick(whitened, axis, axis=0) for axis in range(len(league.axes))]
    gaps = [
        graph.op("Sub", place, graph.constant(own[:, None]))
        for place, own in zip(places, anchors.T, strict=True)
    ]
    if league.whitening:
        return graph.chain("Add", [graph.op("Mul", gap, gap) for gap in gaps])
    scales = (graph.constant(league.scales[term]) for term in league.active)
    parts = [graph.op("Mul", graph.op("Abs", gap), s) for gap, s in zip(gaps, scales, strict=True)]
    return graph.chain("Add", parts)


def _dot(columns: list[str], matrix: Any, inputs: Inputs) -> str:
    graph = inputs.graph
    parts = zip(columns, matrix.T, strict=True)
    return graph.chain(
        "Add", [graph.op("Mul", own, graph.constant(row[:, None])) for own, row in parts]
    )


def _expert(expert: Expert, league: League, target: Target, inputs: Inputs) -> _Answer:
    if expert.tree:
        return _tree(expert.tree, inputs)
    if expert.linear:
        return _linear(expert.linear, league, target, inputs)
    return _foreign(expert.foreign, league, target, inputs)


def _tree(tree: Tree, inputs: Inputs) -> _Answer:
    graph = inputs.graph
    reached: dict[int, str] = {}
    for index, node in reversed(list(enumerate(tree.nodes))):
        reached[index] = graph.integers([index])
        if node.clause:
            branches = reached[node.yes], reached[node.no]
            reached[index] = graph.op("Where", inputs.holds(node.clause), *branches)
    leaf = inputs.everywhere(reached[0])
    labels = graph.look_up(tree.node_outputs.argmax(axis=1), leaf, np.int64)
    return _Answer(graph.look_up(tree.node_outputs, leaf), labels)


def _linear(linear: Linear, league: League, target: Target, inputs: Inputs) -> _Answer:
    graph = inputs.graph
    # A class that the expert never saw gets a score of minus infinity, and so no probability.
    places = list(linear.classes or range(target.width))
    matrix, intercepts = np.zeros((target.width, len(league.terms))), np.full(target.width, -np.inf)
    matrix[places], intercepts[places] = linear.matrix, linear.intercepts
    terms = np.flatnonzero(matrix.any(axis=0))
    scores = inputs.everywhere(graph.constant(intercepts[:, None]))
    if len(terms):
        centred = [
            graph.op("Sub", inputs.term(league.terms[term]), graph.constant(linear.centres[term]))
            for term in terms
        ]
        scores = graph.op(
            "Add", _dot(centred, matrix[:, terms], inputs), graph.constant(intercepts[:, None])
        )
    scores = graph.op("Transpose", scores)
    output = graph.op("Softmax", scores, axis=1) if target.classes else scores
    return _Answer(output, graph.op("ArgMax", scores, axis=1, keepdims=0))


def _foreign(expert: Any, league: League, target: Target, inputs: Inputs) -> _Answer:
    """skl2onnx's converters work in float32, so only here is anything rounded."""
    graph, estimator = inputs.graph, expert.estimator
    matrix = graph.op(
        "Concat", *(graph.upright(inputs.term(league.terms[term])) for term in expert.terms), axis=1
    )
    last = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    has_shares = hasattr(estimator, "predict_proba")
    try:
        converted = skl2onnx.to_onnx(
            estimator,
            np.zeros((1, len(expert.terms)), dtype=np.float32),
            name="expert",
            options={id(last): {"zipmap": False}} if has_shares else None,
            target_opset=OPSETS,
        )
    except (RuntimeError, NotImplementedError, NameError) as error:
        cause = str(error).splitlines()[0]
        raise ExportError(f"skl2onnx cannot convert {type(last).__name__}: {cause}") from error
    answers = graph.inline(converted, graph.cast(matrix, np.float32))
    if not target.classes:
        output = graph.op(
            "Reshape", graph.cast(answers[0], np.float64), graph.integers([-1, target.width])
        )
    elif has_shares:
        spread = graph.constant(np.eye(target.width)[estimator.classes_])
        output = graph.op("MatMul", graph.cast(answers[1], np.float64), spread)
    else:
        output = graph.look_up(np.eye(target.width), graph.flat(answers[0]))
    return _Answer(output, graph.op("ArgMax", output, axis=1, keepdims=0))
