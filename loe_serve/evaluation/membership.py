"""Tells which of a table's rows a model was trained on, and which were held out from it."""

from collections.abc import Mapping

import numpy as np

from loe_serve.model.columns import Column, read_column
from loe_serve.model.features import Feature
from loe_serve.model.model import Model
from loe_serve.model.recounting import outcomes
from loe_serve.model.sample import profile, tally
from loe_serve.model.splitting import Membership as Membership
from loe_serve.model.splitting import find_split
from loe_serve.model.values import Flags, Floats, is_missing


def membership(
    model: Model, table: Mapping[str, Column], weights: Floats | None = None
) -> Membership:
    """Find a model's training rows and held-out rows in a table.

    A model with a hold-out recognises its training file in any order, a part of it, and a file that
    has grown since. Any model recognises the whole of the rows that it was last counted on.

    Parameters
    ----------
    model : Model
        A model of any kind.
    table : mapping of str to ndarray
        The model's inputs and the outcome, as `operations.reading.read_labelled` gives them. Pass
        it `hold_out=model.training.hold_out`, so that it also reads the hold-out's date column.
    weights : ndarray of shape (rows,), optional
        The sample weights.

    Returns
    -------
    Membership
        The flags `training`, `held_out` and `unseen` for each row, and whether they are exact.
    """
    rows = len(next(iter(table.values())))
    weights = np.ones(rows) if weights is None else weights
    found = Membership.none_of(rows)
    if hold_out := model.training.hold_out:
        found = find_split(hold_out, model.target, table, weights)
    if not found.is_exact and (counted := _counted_rows(model, table, weights)) is not None:
        return Membership(counted, np.zeros(rows, bool), is_exact=True, known_share=1.0)
    return found


def _counted_rows(model: Model, table: Mapping[str, Column], weights: Floats) -> Flags | None:
    """The rows with an outcome, if they give exactly the counts that the model stores."""
    target = model.target
    inputs = [feature for feature in model.inputs.accepted if feature.name in table]
    if not inputs or any(name not in table for name in target.names):
        return None
    labels = target.classes_of(table[target.names[0]]).tolist()
    usable: Flags = (weights > 0) & ~np.array([is_missing(cell) for cell in labels], bool)
    if usable.sum() != target.totals.total_rows:
        return None
    y = outcomes(target, {name: table[name][usable] for name in target.names})
    is_same = tally(y, weights[usable], len(target.classes)).rows == target.totals.rows and all(
        has_profile(feature, read_column(feature, table[feature.name][usable]))
        for feature in inputs
    )
    return usable if is_same else None


def has_profile(feature: Feature, column: Column) -> bool:
    """Whether a column has as many rows of each listed value, and up to each mark, as training."""
    stored, found = feature.profile, profile(feature, column)
    if (found.missing_rows, found.listed_rows) != (stored.missing_rows, stored.listed_rows):
        return False
    if not feature.is_number:
        return True
    ordered = np.sort(column[feature.ordinary(column)])
    return np.array_equal(np.searchsorted(ordered, stored.marks, side="right"), stored.rows_at_most)
