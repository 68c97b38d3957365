"""Searches for less discriminatory alternatives to a model, on a file of labelled rows."""

from dataclasses import replace
from pathlib import Path

from loe_serve.errors import DataError
from loe_serve.evaluation.alternatives.results import Alternatives
from loe_serve.evaluation.alternatives.search import Search, SearchSettings
from loe_serve.model.model import Model
from loe_serve.operations.fairness import group_features, in_model_spelling
from loe_serve.operations.reading import read_labelled
from loe_serve.tables.options import ReadOptions


def search_file(
    model: Model,
    data: Path,
    reading: ReadOptions,
    settings: SearchSettings,
    *,
    weight: str | None = None,
) -> Alternatives:
    """Read a file that holds all of the model's inputs, its outcome and the groups, and search.

    `weight` names a column of sample weights. Rows that have no outcome are left out, with a
    warning. Nothing is written.
    """
    settings = replace(settings, groups=in_model_spelling(model, settings.groups))
    groups = group_features(model, settings.groups, weight)
    search = Search(model, settings)
    if not weight and model.target.totals.weights != model.target.totals.rows:
        raise DataError(
            "the model was counted with sample weights; name their column with --weight"
        )
    features = list({own.name: own for own in (*model.inputs.accepted, *groups)}.values())
    table, weights = read_labelled(
        features, model.target, data, reading, weight, hold_out=model.training.hold_out
    )
    return search.run(table, weights)
