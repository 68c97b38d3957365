"""A league of experts as ONNX nodes."""

from loe_exporters.onnx.encoding import encode_term, ordered_dot
from loe_exporters.onnx.experts import ExpertTensors, add_expert
from loe_exporters.onnx.features import FeatureTensors
from loe_exporters.onnx.graph import Graph
from loe_exporters.onnx.outputs import output_labels
from loe_exporters.onnx.predictor import PredictorGraph, PredictorTensors
from loe_exporters.parity import FLOAT64_TOLERANCE
from loe_serve.model.league.league import League
from loe_serve.model.target import Target

_FLOAT32_TOLERANCE = 1e-3


class LeagueGraph(PredictorGraph):
    """Runs every expert on every row, and keeps the answer of the one with the nearest anchor."""

    def __init__(self, league: League, target: Target) -> None:
        self._league = league
        self._target = target

    def add_nodes(self, features: FeatureTensors) -> PredictorTensors:
        graph = features.graph
        # On a tie ArgMin takes the first expert, as the model does.
        nearest = graph.op("ArgMin", _distances(self._league, features), axis=0, keepdims=0)
        chosen = self._add_expert(0, features)
        for index in range(1, len(self._league.experts)):
            is_nearest = graph.op("Equal", nearest, graph.integers(index))
            expert = self._add_expert(index, features)
            chosen = ExpertTensors(
                graph.op("Where", graph.as_column(is_nearest), expert.output, chosen.output),
                graph.op("Where", is_nearest, expert.class_position, chosen.class_position),
            )
        return PredictorTensors(self._prediction_outputs(graph, chosen) | {"expert": nearest})

    @property
    def tolerance(self) -> float:
        return _FLOAT32_TOLERANCE if has_foreign_expert(self._league) else FLOAT64_TOLERANCE

    def _add_expert(self, index: int, features: FeatureTensors) -> ExpertTensors:
        return add_expert(self._league.experts[index], self._league.terms, self._target, features)

    def _prediction_outputs(self, graph: Graph, expert: ExpertTensors) -> dict[str, str]:
        if not self._target.classes:
            return {"value": expert.output}
        labels = output_labels(self._target)
        label = graph.look_up(labels, expert.class_position, labels.dtype)
        return {"label": label, "probabilities": expert.output}


class SingleExpertGraph(LeagueGraph):
    """The graph of a league with only one expert. It has no distances and no `expert` output."""

    def add_nodes(self, features: FeatureTensors) -> PredictorTensors:
        expert = self._add_expert(0, features)
        return PredictorTensors(self._prediction_outputs(features.graph, expert))


def has_foreign_expert(league: League) -> bool:
    """Whether any expert is a scikit-learn estimator, rather than a built-in tree or linear one."""
    return any(expert.foreign for expert in league.experts)


def _distances(league: League, features: FeatureTensors) -> str:
    """The distance from each row x to each anchor a, of shape [experts, N].

    The L1 distance is the sum over j of scale[j] * |x[j] - a[j]|. With a whitening matrix W, it is
    the squared Mahalanobis distance: the sum over j of ((W x)[j] - (W a)[j]) ** 2. Each sum runs in
    the same order as in `League.distances`, so that both choose the same expert at a near tie.
    """
    graph, anchors = features.graph, league.placed_anchors
    coordinates = [encode_term(league.terms[term], features) for term in league.active]
    if not coordinates:
        return features.repeat_for_rows(graph.constant([[0.0]] * len(anchors)))
    if league.whitening:
        whitened = ordered_dot(graph, league.axes, coordinates)
        coordinates = [graph.pick(whitened, axis, axis=0) for axis in range(len(league.axes))]
    gaps = [
        graph.with_constant("Sub", of_rows, of_anchors[:, None])
        for of_rows, of_anchors in zip(coordinates, anchors.T, strict=True)
    ]
    if league.whitening:
        return graph.chain("Add", [graph.op("Mul", gap, gap) for gap in gaps])
    parts = []
    for gap, term in zip(gaps, league.active, strict=True):
        parts.append(graph.with_constant("Mul", graph.op("Abs", gap), league.scales[term]))
    return graph.chain("Add", parts)
