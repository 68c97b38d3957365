"""The columns of results that `loe predict` writes, and that the exports must reproduce."""

from typing import Any, assert_never

import numpy as np
from numpy.typing import NDArray

from loe_serve.model.columns import Columns
from loe_serve.model.model import Model
from loe_serve.model.predictor import ModelKind


class ResultColumns:
    """A model's answers for a table, as named columns."""

    def __init__(self, model: Model, columns: Columns) -> None:
        self._model = model
        self.decisions = model.decide_table(columns)
        self.actions = model.actions(columns, self.decisions) if model.policy else None

    def as_dict(self) -> dict[str, NDArray[Any]]:
        """Every column, in the order of the output. Later releases add columns only at the end."""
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
            results["probability"] = outputs.max(axis=1)
        return results

    def _source_columns(self) -> dict[str, NDArray[Any]]:
        """The columns that say which part of the model answered."""
        model, decisions = self._model, self.decisions
        match model.kind:
            case ModelKind.RULE_SET:
                ids = np.array([rule.id for rule in model.rules], dtype=object)
                match = np.where(decisions.partial, "partial", "full")
                return {"rule_id": ids[decisions.source], "match": match}
            case ModelKind.LEAGUE:
                return {"expert": decisions.source}
            case _:
                assert_never(model.kind)
