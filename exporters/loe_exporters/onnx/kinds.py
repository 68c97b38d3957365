"""The one place where the ONNX exporter chooses by the kind of model."""

from typing import assert_never

from loe_exporters.onnx.league import LeagueGraph
from loe_exporters.onnx.predictor import PredictorGraph
from loe_exporters.onnx.rule_set import RuleSetGraph
from loe_exporters.onnx.scorecard import ScorecardGraph
from loe_serve.model.league.predictor import LeaguePredictor
from loe_serve.model.model import Model
from loe_serve.model.rule_set.predictor import RuleSetPredictor
from loe_serve.model.scorecard.predictor import ScorecardPredictor


def predictor_graph(model: Model) -> PredictorGraph:
    """The object that writes this model's predictor as ONNX nodes."""
    match model.predictor:
        case RuleSetPredictor() as predictor:
            return RuleSetGraph(model, predictor)
        case LeaguePredictor(league=league):
            return LeagueGraph(league, model.target)
        case ScorecardPredictor() as predictor:
            return ScorecardGraph(predictor, model.policy)
        case _:
            assert_never(model.predictor)
