"""Makes a table of variants of one applicant, with the derived features computed again."""

from collections.abc import Mapping, Sequence

import numpy as np

from loe_serve.model.columns import MISSING_CODE, UNSEEN_CODE, Column, Columns
from loe_serve.model.deriving import derived_column
from loe_serve.model.features import Feature
from loe_serve.model.model import Model
from loe_serve.model.values import Row, Value


def variants(model: Model, row: Row, changed: Mapping[str, Column]) -> Columns:
    """Copies of an applicant, in which some inputs take the values of the `changed` columns."""
    count = len(next(iter(changed.values())))
    inputs, derived = (*model.inputs.required, *model.inputs.optional), model.inputs.derived
    arrays = [
        changed[own.name]
        if own.name in changed
        else encoded(own, [row.get(own.name)]).repeat(count)
        for own in inputs
    ]
    table = Columns(inputs, arrays, count)
    arrays += [derived_column(own.expression, table) for own in derived if own.expression]
    return Columns([*inputs, *derived], arrays, count)


def encoded(feature: Feature, values: Sequence[Value]) -> Column:
    """Some values in the form that `Columns` holds."""
    if feature.is_number:
        return np.array(values, dtype=float)
    codes: dict[Value, int] = {name: code for code, name in enumerate(feature.categories)}
    codes[None] = MISSING_CODE
    return np.array([codes.get(value, UNSEEN_CODE) for value in values], dtype=np.intp)


def value_at(table: Columns, name: str, position: int) -> Value:
    """One value of a table, in the form that a row holds. It must not be an unknown category."""
    feature, stored = table.features[name], table[name][position]
    if feature.is_number:
        return None if np.isnan(stored) else float(stored)
    return None if stored == MISSING_CODE else feature.categories[int(stored)]


def linked_inputs(model: Model) -> list[str]:
    """The names of the inputs that feed a derived feature which the model computes."""
    names = {name for feature in model.inputs.derived for name in feature.inputs}
    return [feature.name for feature in model.inputs.accepted if feature.name in names]
