"""Reads new labelled rows as a Sample of an existing model's features and target."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from loe_serve.errors import DataError
from loe_serve.limits import MAX_CATEGORIES
from loe_serve.model.columns import Column, Columns, read_column
from loe_serve.model.deriving import with_derived
from loe_serve.model.features import Feature
from loe_serve.model.sample import Sample, profile, tally
from loe_serve.model.statuses import StatusRole, status_key
from loe_serve.model.target import Target
from loe_serve.model.values import Floats, text_form


def recounted(
    features: Sequence[Feature], target: Target, table: Mapping[str, Column], weights: Floats
) -> Sample:
    """The table as a Sample, with the features' profiles and the target's totals counted anew.

    The table holds the inputs, and derived features are computed from them.
    Categories that the model does not know are added to their features, unless those have an order.
    Rows whose status is unresolved are left out.
    """
    target = _with_status_counts(target, table)
    table, weights = resolved_rows(target, table, weights)
    y, table = outcomes(target, table), with_derived(features, table)
    profiled, arrays = [], []
    for feature in features:
        if not feature.is_number:
            found = {feature.read(cell) for cell in set(table[feature.name])} - {None}
            categories = sorted({*feature.categories, *map(str, found)})
            if len(categories) > MAX_CATEGORIES:
                raise DataError(f"{feature.name!r} would pass {MAX_CATEGORIES:,} categories")
            if feature.order and (new := set(categories) - set(feature.order)):
                raise DataError(
                    f"the data has the category {min(new)!r}, which the order of {feature.name!r} "
                    "lacks; give it a place in the policy's `order`, with --config"
                )
            feature = replace(feature, categories=tuple(categories))
        arrays.append(read_column(feature, table[feature.name]))
        profiled.append(replace(feature, profile=profile(feature, arrays[-1])))
    totals = tally(y, weights, len(target.classes))
    return Sample(Columns(profiled, arrays, len(y)), y, weights, replace(target, totals=totals))


def resolved_rows(
    target: Target, table: Mapping[str, Column], weights: Floats
) -> tuple[Mapping[str, Column], Floats]:
    """The table and the weights without the rows whose status is unresolved, with a warning."""
    if not target.statuses:
        return table, weights
    kept = target.classes_of(table[target.names[0]]).astype(bool)
    if not kept.any():
        raise DataError("every row has an unresolved status, so there is no outcome to count")
    if not kept.all():
        names = ", ".join(repr(s.name) for s in target.statuses if s.role is StatusRole.UNRESOLVED)
        left_out = f"{(~kept).sum():,} of {len(kept):,} rows"
        warnings.warn(f"{left_out} are unresolved ({names}) and are left out", stacklevel=2)
    return {name: column[kept] for name, column in table.items()}, weights[kept]


def _with_status_counts(target: Target, table: Mapping[str, Column]) -> Target:
    """The target with the rows of each status counted in the table."""
    if not target.statuses:
        return target
    found = Counter(text_form(label) or "" for label in table[target.names[0]].tolist())
    rows = {status.name: found.pop(status.name, 0) for status in target.statuses}
    by_key = {status_key(name): name for name in rows}
    for label, count in found.items():
        if name := by_key.get(status_key(label)):
            rows[name] += count
    return replace(target, statuses=tuple(replace(s, rows=rows[s.name]) for s in target.statuses))


def outcomes(target: Target, table: Mapping[str, Column]) -> Column:
    """The outcomes, all present, as class positions (rows,) or as values (rows, outputs)."""
    if not target.classes:
        return np.column_stack([table[name] for name in target.names])
    labels = target.classes_of(table[target.names[0]])
    positions = {text: i for i, text in enumerate(target.classes)}
    if unknown := set(labels) - set(positions):
        known = ", ".join(map(repr, target.classes))
        raise DataError(f"the data has the label {min(unknown)!r}, but the model's are {known}")
    return np.array([positions[label] for label in labels], dtype=np.intp)
