"""A points scorecard as ONNX nodes."""

from bisect import bisect_left
from typing import Any

import numpy as np

from loe_exporters.onnx.features import FeatureTensors
from loe_exporters.onnx.outputs import output_labels
from loe_exporters.onnx.policy import RiskTensors
from loe_exporters.onnx.predictor import PredictorGraph, PredictorTensors
from loe_serve.model.cells import NEW_CATEGORY, Cells
from loe_serve.model.policy import Policy
from loe_serve.model.scorecard.cards import Characteristic
from loe_serve.model.scorecard.json_form import scorecard_json
from loe_serve.model.scorecard.predictor import ScorecardPredictor


class ScorecardGraph(PredictorGraph):
    """Adds up each row's points as integers, and looks up all that follows from the score.

    The graph does no floating-point arithmetic, so even its PD has the same bits as the model's.
    With `only_card`, it leaves out the routing, and scores every row on the card at that position.
    """

    def __init__(
        self, predictor: ScorecardPredictor, policy: Policy | None, only_card: int | None = None
    ) -> None:
        self._predictor = predictor
        self._policy = policy
        self._kept = slice(None) if only_card is None else slice(only_card, only_card + 1)
        self._cards = predictor.cards[self._kept]

    def add_nodes(self, features: FeatureTensors) -> PredictorTensors:
        graph, predictor = features.graph, self._predictor
        card = self._card_position(features)
        score = self._score(features, card)
        position = graph.op("Sub", score, graph.constant(predictor.scores.start, np.int32))

        def by_score(values: Any, dtype: Any = np.float64) -> str:
            return graph.look_up_in_list(values, position, dtype)

        labels = output_labels(predictor.target)[predictor.class_by_score]
        by_class = [by_score(column) for column in predictor.outputs_by_score.T]
        partial = features.repeat_for_rows(graph.constant([False], bool))
        outputs = {
            "label": by_score(labels, labels.dtype),
            "probabilities": graph.side_by_side(by_class),
            "rule_id": graph.look_up_in_list([own.id for own in self._cards], card, object),
            "partial": partial,
        }
        last_outputs = {"score": graph.cast(score, np.int64), "pd": by_score(predictor.pd_by_score)}
        if self._policy and self._policy.grades:
            grades = [self._policy.grade_at(own) for own in predictor.scores]
            last_outputs["grade"] = by_score(grades, object)
        risk = RiskTensors(predictor.pd_by_score.tolist(), position, partial)
        return PredictorTensors(outputs, risk, last_outputs)

    @property
    def metadata(self) -> dict[str, Any]:
        described, target = scorecard_json(self._predictor), self._predictor.target
        assert target.bad_class is not None
        return {
            "bad_label": target.classes[target.bad_class],
            "scale": described["scale"],
            "cards": described["cards"][self._kept],
        }

    def _card_position(self, features: FeatureTensors) -> str:
        """The position of each row's card, which is the number of routes that fail before it."""
        graph = features.graph
        fails = [graph.op("Not", features.all_hold(card.clauses)) for card in self._cards[:-1]]
        if not fails:
            return features.repeat_for_rows(graph.constant([0], np.int32))
        all_fail_up_to = [graph.chain("And", fails[:count]) for count in range(1, len(fails) + 1)]
        return graph.chain("Add", [graph.cast(failed, np.int32) for failed in all_fail_up_to])

    def _score(self, features: FeatureTensors, card: str) -> str:
        """Each row's score, as int32.

        Each feature has one table of points, with a row for each card and a column for each cell.
        So a feature is cut into cells and looked up only once, however many cards score it.
        """
        graph = features.graph
        parts = [graph.look_up_in_list([own.base_points for own in self._cards], card, np.int32)]
        for cells, points in self._points_tables():
            position = _cell_position(features, cells)
            if len(self._cards) > 1:
                row_start = graph.op("Mul", card, graph.constant(len(cells), np.int32))
                position = graph.op("Add", row_start, position)
            parts.append(graph.look_up_in_list(np.ravel(points), position, np.int32))
        return graph.chain("Add", parts)

    def _points_tables(self) -> list[tuple[Cells, list[list[int]]]]:
        """For each scored feature, its cells and the points that each card gives for them."""
        by_card = [{own.feature: own for own in card.characteristics} for card in self._cards]
        bins = [one for scored in by_card for own in scored.values() for one in own.bins]
        tables = []
        for name in dict.fromkeys(one.clause.feature for one in bins):
            cells = Cells.cut_by(self._predictor.features[name], (one.clause for one in bins))
            points = [_points_by_cell(scored.get(name), cells) for scored in by_card]
            tables.append((cells, points))
        return tables


def _points_by_cell(characteristic: Characteristic | None, cells: Cells) -> list[int]:
    """The points of each cell. None stands for a card that does not score the feature."""
    if characteristic is None:
        return [0] * len(cells)
    points = [characteristic.unseen_points] * len(cells)
    for one in characteristic.bins:
        for cell in cells.holding(one.clause):
            points[cell] = one.points
    return points


def _cell_position(features: FeatureTensors, cells: Cells) -> str:
    """The cell that holds each row's value, as int32."""
    graph, feature = features.graph, cells.feature
    value = features.tensors[feature.name]
    if not feature.is_number:
        by_code = [cells.listed[own] for own in (*feature.categories, None, NEW_CATEGORY)]
        return graph.look_up_in_list(by_code, value, np.int32)

    # These nodes are most of the graph, and their speed is limited by memory. So count in bytes.
    counter = np.uint8 if len(cells) <= 256 else np.int32

    def step(test: str, size: int) -> str:
        ones = graph.cast(test, counter)
        return ones if size == 1 else graph.op("Mul", ones, graph.constant(size, counter))

    # Counting the thresholds below a value gives its range. NaN is above none, and a special code
    # counts as the number that it is. So each of those then steps on to its own cell.
    steps = [step(graph.op("Greater", value, graph.constant(t)), 1) for t in cells.thresholds]
    steps.append(step(graph.op("IsNaN", value), cells.listed[None]))
    for code in feature.special_values:
        distance = cells.listed[code] - bisect_left(cells.thresholds, code)
        steps.append(step(graph.op("Equal", value, graph.constant(code)), distance))
    return graph.cast(graph.chain("Add", steps), np.int32)
