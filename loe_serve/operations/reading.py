"""Between a user's file and a model: its columns in, and columns of results out."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from loe_serve.cli.output import warn
from loe_serve.errors import DataError
from loe_serve.lending.reasons.advisor import Advisor
from loe_serve.model.columns import Column, Columns
from loe_serve.model.features import Feature, Kind
from loe_serve.model.model import Model
from loe_serve.model.target import LabelType, Target
from loe_serve.model.values import Floats, is_missing
from loe_serve.tables.options import ReadOptions
from loe_serve.tables.scoring import read_chunks


def feature_chunks(
    features: Sequence[Feature],
    data: Path,
    reading: ReadOptions,
    carry: Collection[str] = (),
    optional: Collection[str] = (),
) -> Iterator[dict[str, Column]]:
    return read_chunks(
        data,
        reading,
        numbers=[feature.name for feature in features if feature.is_number],
        categories={f.name: f.categories for f in features if not f.is_number},
        carry=carry,
        optional=optional,
    )


def result_columns(model: Model, columns: Columns) -> dict[str, Any]:
    decisions, target = model.decide_table(columns), model.target
    outputs = decisions.outputs
    results: dict[str, Any] = {}
    if target.classes:
        results["prediction"] = np.array(target.classes, dtype=object)[outputs.argmax(axis=1)]
    else:
        results |= dict(zip(target.prediction_names, outputs.T, strict=True))
    if model.rules:
        results["rule_id"] = np.array([rule.id for rule in model.rules])[decisions.source]
        results["match"] = np.where(decisions.partial, "partial", "full")
    else:
        results["expert"] = decisions.source
    if model.policy:
        results["action"] = model.policy_engine.actions(columns, decisions.risks, decisions.partial)
    if target.classes:
        results["probability"] = outputs.max(axis=1)
    return {name: column.tolist() for name, column in results.items()}


def reason_column(advisor: Advisor, model: Model, chunk: dict[str, Column]) -> list[str]:
    names, limit = (
        [feature.name for feature in model.required],
        model.policy_engine.policy.max_reasons,
    )
    rows = (
        dict(zip(names, values, strict=True))
        for values in zip(*(chunk[n] for n in names), strict=True)
    )
    found = (advisor.reasons(model.decide(row)).reasons for row in rows)
    return ["; ".join(reason.text for reason in reasons[:limit]) for reasons in found]


def read_labelled(
    features: Sequence[Feature],
    target: Target,
    data: Path,
    reading: ReadOptions,
    weight: str | None,
) -> tuple[dict[str, Column], Floats]:
    """The whole file, less the rows that have no outcome or no weight, and the weights."""
    extra = [*outcome_features(target), *([Feature(weight, Kind.NUMBER)] if weight else [])]
    chunks = list(feature_chunks([*features, *extra], data, reading))
    table = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
    known = ~np.any([[is_missing(cell) for cell in table[name]] for name in target.names], axis=0)
    weights = table[weight] if weight else np.ones(len(known))
    if not (weights[known] >= 0).all():
        raise DataError(f"--weight {weight!r} must hold a number from 0 up in every row")
    if not known.all():
        warn(f"{(~known).sum():,} of {len(known):,} rows have no outcome and are left out")
    kept = known & (weights > 0)
    if not kept.any():
        raise DataError("no row has both an outcome and a weight above 0")
    return {name: column[kept] for name, column in table.items()}, weights[kept]


def outcome_features(target: Target) -> list[Feature]:
    """The target's columns, described as the reader needs them."""
    kind = Kind.NUMBER if target.label_type is LabelType.UNSPECIFIED else Kind.CATEGORY
    return [Feature(name, kind, categories=target.classes) for name in target.names]
