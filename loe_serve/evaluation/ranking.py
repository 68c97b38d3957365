"""Ranks the features that a model uses, by Ensemble Interpretation."""

from collections.abc import Mapping

import pandas as pd

from loe_serve.interpret import Interpretation, interpret
from loe_serve.interpret.ensemble import built_in_explainers
from loe_serve.model.columns import Column
from loe_serve.model.model import Model
from loe_serve.model.sample import Sample

_MIN_ROWS = 20


def rank_features(
    model: Model, table: Mapping[str, Column], sample: Sample
) -> Interpretation | None:
    """Run the explainers that need no optional package on the table that `sample` was read from.

    The result is None if there are too few rows, or fewer than two features to rank.
    """
    if len(model.used) < 2 or len(sample) < _MIN_ROWS:
        return None
    target = model.target
    return interpret(
        model,
        pd.DataFrame({name: table[name] for name in model.inputs.by_name}),
        target.labels[sample.y] if target.classes else target.predictions(sample.y),
        explainers=built_in_explainers(model),
        features=[feature.name for feature in model.used],
        sample_weight=sample.weights,
    )
