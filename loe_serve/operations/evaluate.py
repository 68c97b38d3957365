"""Evaluates a model on a file of labelled rows."""

from pathlib import Path

from loe_serve.errors import DataError
from loe_serve.evaluation.evaluation import Evaluation, evaluate
from loe_serve.model.features import Feature, Kind
from loe_serve.model.model import Model
from loe_serve.operations.reading import read_labelled
from loe_serve.tables.options import ReadOptions


def evaluate_file(
    model: Model,
    data: Path,
    reading: ReadOptions,
    *,
    group: str | None = None,
    weight: str | None = None,
) -> Evaluation:
    """Read a file that holds all of the model's inputs and the outcomes, and evaluate the model.

    `group` names a further column to compare outcomes by, and `weight` a column of sample weights.
    Rows that have no outcome are left out, with a warning.
    """
    if group in (*model.inputs.by_name, *model.target.names, weight or ""):
        raise DataError(f"--group {group!r} is an input or the outcome; name another column")
    columns = [*model.inputs.accepted, *([Feature(group, Kind.CATEGORY)] if group else [])]
    table, weights = read_labelled(columns, model.target, data, reading, weight)
    return evaluate(model, table, weights, group)
