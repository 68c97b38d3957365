"""A points scorecard as ONNX nodes."""

from typing import Any

import numpy as np

from loe_exporters.onnx.features import FeatureTensors
from loe_exporters.onnx.outputs import output_labels
from loe_exporters.onnx.points import add_score
from loe_exporters.onnx.policy import RiskTensors
from loe_exporters.onnx.predictor import PredictorGraph, PredictorTensors
from loe_serve.model.policy import Policy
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
        score = add_score(features, self._cards, card)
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
            return features.zeros()
        all_fail_up_to = [graph.chain("And", fails[:count]) for count in range(1, len(fails) + 1)]
        return graph.chain("Add", [graph.cast(failed, np.int32) for failed in all_fail_up_to])
