"""Computes derived features from inputs, for one row or for a table."""

from collections.abc import Iterable, Mapping

import numpy as np

from loe_serve.model.columns import MISSING_CODE, Column, Columns, read_column
from loe_serve.model.expressions import Expression, Operator
from loe_serve.model.features import Feature
from loe_serve.model.values import Floats, Value


def derived_value(
    expression: Expression, features: Mapping[str, Feature], row: Mapping[str, Value]
) -> float | None:
    """A formula's value for one row. An input that is absent or special counts as missing."""
    operands = {name: row.get(name) for name in expression.inputs}
    for name, value in operands.items():
        if value in features[name].special_values:
            operands[name] = None
    return expression.value(operands)


def derived_column(expression: Expression, columns: Columns) -> Floats:
    """A formula's value for each row of a table that holds its inputs."""

    def read_leaf(leaf: Expression) -> Floats:
        feature, column = columns.features[leaf.name], columns[leaf.name]
        if leaf.operator is Operator.INPUT:
            return np.where(feature.ordinary(column), column, np.nan)
        holds = column == feature.categories.index(leaf.category)
        return np.where(column == MISSING_CODE, np.nan, holds)

    return expression.values(read_leaf, len(columns))


def with_derived(features: Iterable[Feature], table: Mapping[str, Column]) -> dict[str, Column]:
    """A table of inputs, with a column added for each of the `features` that is derived.

    The `features` must include the inputs of those that are derived.
    """
    by_name, result = {feature.name: feature for feature in features}, dict(table)
    for feature in by_name.values():
        if expression := feature.expression:
            inputs = [by_name[name] for name in expression.inputs]
            arrays = [read_column(one, table[one.name]) for one in inputs]
            result[feature.name] = derived_column(
                expression, Columns(inputs, arrays, len(arrays[0]))
            )
    return result
