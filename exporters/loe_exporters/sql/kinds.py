"""The one place where the SQL exporter chooses by the kind of model."""

from collections.abc import Callable
from functools import partial
from typing import assert_never

from loe_exporters.sql.features import FeatureColumns
from loe_exporters.sql.predictor import PredictorSql
from loe_exporters.sql.rule_set import rule_set_sql
from loe_exporters.sql.scorecard import scorecard_sql
from loe_serve.errors import ExportError
from loe_serve.model.league.predictor import LeaguePredictor
from loe_serve.model.model import Model
from loe_serve.model.rule_set.predictor import RuleSetPredictor
from loe_serve.model.scorecard.predictor import ScorecardPredictor


def predictor_writer(model: Model, explain: bool) -> Callable[[FeatureColumns], PredictorSql]:
    """The function that writes this model's predictor as SQL. A league is refused."""
    match model.predictor:
        case RuleSetPredictor() as predictor:
            if explain:
                raise ExportError(
                    "only a scorecard's query can explain its points; a rule set's gives rule_id, "
                    "and `loe predict --reasons` gives its reasons"
                )
            return partial(rule_set_sql, predictor)
        case ScorecardPredictor() as predictor:
            return partial(scorecard_sql, predictor, model.policy, explain)
        case LeaguePredictor():
            raise ExportError(
                "only a rule set or a scorecard has an SQL form; export a league to ONNX"
            )
        case _:
            assert_never(model.predictor)
