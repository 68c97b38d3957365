"""The columns of results that `loe predict` writes, and that the exports must reproduce."""

from typing import Any, assert_never

import numpy as np
from numpy.typing import NDArray

from loe_serve.model.columns import Columns
from loe_serve.model.league.predictor import LeaguePredictor
from loe_serve.model.model import Model
from loe_serve.model.rule_set.predictor import RuleSetPredictor
from loe_serve.model.scorecard.predictor import ScorecardPredictor


class ResultColumns:
    """A model's answers for a table, as named columns."""

    def __init__(self, model: Model, columns: Columns) -> None:
        self._model = model
        self.decisions = model.decide_table(columns)
        self.actions = model.actions(columns, self.decisions) if model.policy else None

    def as_dict(self) -> dict[str, NDArray[Any]]:
        """Every column, in the order of the output. Later releases add columns only at the end."""
        return self.answer_columns() | self.score_columns()

    def answer_columns(self) -> dict[str, NDArray[Any]]:
        """The prediction, the part of the model that gave it, the action and the probability."""
        target, outputs = self._model.target, self.decisions.outputs
        results: dict[str, NDArray[Any]] = {}
        if target.classes:
            results["prediction"] = np.array(target.classes, dtype=object)[self.decisions.classes]
        else:
            results |= dict(zip(target.prediction_names, outputs.T, strict=True))
        results |= self._source_columns()
        if self.actions is not None:
            results["action"] = self.actions
        if target.classes:
            results["probability"] = outputs[np.arange(len(outputs)), self.decisions.classes]
        return results

    def score_columns(self) -> dict[str, NDArray[Any]]:
        """The PD, if the model gives one, and a scorecard's score and grade."""
        scores, policy = self.decisions.scores, self._model.policy
        if scores is None:
            return {"pd": self.decisions.risks} if self._model.gives_pd else {}
        results: dict[str, NDArray[Any]] = {"score": scores, "pd": self.decisions.risks}
        if policy and policy.grades:
            distinct, positions = np.unique(scores, return_inverse=True)
            grades = [policy.grade_at(score) for score in distinct.tolist()]
            results["grade"] = np.array(grades, dtype=object)[positions]
        return results

    def _source_columns(self) -> dict[str, NDArray[Any]]:
        """The columns that say which part of the model answered."""
        match self._model.predictor:
            case RuleSetPredictor(rules=rules):
                return self._rule_columns([rule.id for rule in rules])
            case ScorecardPredictor(cards=cards):
                return self._rule_columns([card.id for card in cards])
            case LeaguePredictor():
                return {"expert": self.decisions.source}
            case _:
                assert_never(self._model.predictor)

    def _rule_columns(self, ids: list[str]) -> dict[str, NDArray[Any]]:
        return {
            "rule_id": np.array(ids, dtype=object)[self.decisions.source],
            "match": np.where(self.decisions.partial, "partial", "full"),
        }
