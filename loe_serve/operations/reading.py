"""Reads the columns that a model needs from a user's file."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

from loe_serve.errors import DataError
from loe_serve.model.columns import Column
from loe_serve.model.features import Feature, Kind
from loe_serve.model.hold_out import HoldOut
from loe_serve.model.model import Model
from loe_serve.model.sample import check_target_range, check_weight_range
from loe_serve.model.target import LabelType, Target
from loe_serve.model.values import Floats, is_missing
from loe_serve.tables.options import ReadOptions
from loe_serve.tables.scoring import read_chunks
from loe_serve.tables.table import TableFile


def feature_chunks(
    features: Sequence[Feature],
    data: Path,
    reading: ReadOptions,
    carry: Collection[str] = (),
    optional: Collection[str] = (),
) -> Iterator[dict[str, Column]]:
    """Stream the columns of `features` from a file, a chunk of rows at a time.

    Each column is read as its feature's kind. The columns in `carry` are added as text. A column in
    `optional` is left out if the file does not have it; any other absent column is a DataError.
    """
    return read_chunks(
        data,
        reading,
        numbers=[feature.name for feature in features if feature.is_number],
        categories={f.name: f.categories for f in features if not f.is_number},
        carry=carry,
        optional=optional,
        features=features,
    )


def input_chunks(
    model: Model,
    data: Path,
    reading: ReadOptions,
    carry: Collection[str] = (),
    if_present: Sequence[Feature] = (),
) -> Iterator[dict[str, Column]]:
    """Stream every column of a file that can change a model's answer.

    These are the required inputs, and those optional inputs that the file has. The features in
    `if_present` are also read if the file has them. The columns in `carry` must be there.
    """
    optional = [*model.inputs.optional, *if_present]
    may_be_absent = {feature.name for feature in optional}.difference(carry)
    return feature_chunks([*model.inputs.required, *optional], data, reading, carry, may_be_absent)


def read_labelled(
    features: Sequence[Feature],
    target: Target,
    data: Path,
    reading: ReadOptions,
    weight: str | None,
    *,
    hold_out: HoldOut | None = None,
) -> tuple[dict[str, Column], Floats]:
    """Read the features and the outcome from a whole file, and return them with the row weights.

    `weight` names a column of weights; without it every row weighs 1. Rows of weight 0 are left
    out. So are rows with no outcome, with a warning. With a model's `hold_out`, the columns that
    tell its two sides apart are read too, if the file has them.
    """
    extra = [*outcome_features(target), *([Feature(weight, Kind.NUMBER)] if weight else [])]
    named = {feature.name.casefold() for feature in (*features, *extra)}
    sides = [f for f in hold_out.needed if f.name.casefold() not in named] if hold_out else []
    optional = [feature.name for feature in sides]
    chunks = list(feature_chunks([*features, *extra, *sides], data, reading, optional=optional))
    table = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
    known = ~np.any([[is_missing(cell) for cell in table[name]] for name in target.names], axis=0)
    weights = table[weight] if weight else np.ones(len(known))
    if not (weights[known] >= 0).all():
        raise DataError(f"--weight {weight!r} must hold a number from 0 up in every row")
    if not known.all():
        warnings.warn(
            f"{(~known).sum():,} of {len(known):,} rows have no outcome and are left out",
            stacklevel=2,
        )
    check_weight_range(weights[known])
    kept = known & (weights > 0)
    if not kept.any():
        raise DataError("no row has both an outcome and a weight above 0")
    if target.label_type is LabelType.UNSPECIFIED:
        check_target_range(np.array([table[name][kept] for name in target.names]))
    return {name: column[kept] for name, column in table.items()}, weights[kept]


def read_whole_column(feature: Feature, data: Path, reading: ReadOptions, flag: str) -> Column:
    """Read one column of a file. `flag` is what an error says has named the column."""
    TableFile(data, reading).require(feature.name, flag)
    chunks = feature_chunks([feature], data, reading)
    return np.concatenate([chunk[feature.name] for chunk in chunks])


def outcome_features(target: Target) -> list[Feature]:
    """Describe the target's columns as features, so that `feature_chunks` can read them."""
    kind = Kind.NUMBER if target.label_type is LabelType.UNSPECIFIED else Kind.CATEGORY
    return [Feature(name, kind, categories=target.known_labels) for name in target.names]
