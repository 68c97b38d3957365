"""The combined feature ranking, from the explainers that need no optional package."""

from collections.abc import Mapping

import pandas as pd

from loe_serve.evaluation.measures import Figures
from loe_serve.interpret import EXPLAINERS, interpret
from loe_serve.model.columns import Column
from loe_serve.model.model import Model
from loe_serve.model.sample import Sample

_LEAST_ROWS = 20


def combined_ranking(model: Model, table: Mapping[str, Column], sample: Sample) -> Figures:
    if len(model.required) < 2 or len(sample) < _LEAST_ROWS:
        return {}
    target = model.target
    result = interpret(
        model,
        pd.DataFrame({name: table[name] for name in model.by_name}),
        target.labels[sample.y] if target.classes else target.predictions(sample.y),
        explainers=[n for n in EXPLAINERS if n != "shap" and (model.league or n != "league")],
        features=[feature.name for feature in model.required],
        sample_weight=sample.weights,
    )
    return {"ranking": {"combined": result.ranking, "lists": result.lists}}
