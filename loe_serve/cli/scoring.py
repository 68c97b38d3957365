"""Between a user's file and a model: its columns in, and columns of results out."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from loe_serve.model.columns import Column, Columns
from loe_serve.model.features import Feature
from loe_serve.model.model import Model
from loe_serve.tables.options import ReadOptions
from loe_serve.tables.scoring import read_chunks


def feature_chunks(
    features: Sequence[Feature], data: Path, reading: ReadOptions, carry: Collection[str] = ()
) -> Iterator[dict[str, Column]]:
    return read_chunks(
        data,
        reading,
        numbers=[feature.name for feature in features if feature.is_number],
        categories={f.name: f.categories for f in features if not f.is_number},
        carry=carry,
    )


def result_columns(model: Model, columns: Columns) -> dict[str, Any]:
    decisions, target = model.decide_table(columns), model.target
    outputs = decisions.outputs
    results: dict[str, Any] = {}
    if target.classes:
        results["prediction"] = np.array(target.classes, dtype=object)[outputs.argmax(axis=1)]
    elif target.width == 1:
        results["prediction"] = outputs[:, 0]
    else:
        results |= {f"prediction_{n}": c for n, c in zip(target.names, outputs.T, strict=True)}
    if model.rules:
        results["rule_id"] = np.array([rule.id for rule in model.rules])[decisions.source]
        results["match"] = np.where(decisions.partial, "partial", "full")
    else:
        results["expert"] = decisions.source
    if target.classes:
        results["probability"] = outputs.max(axis=1)
    return {name: column.tolist() for name, column in results.items()}
