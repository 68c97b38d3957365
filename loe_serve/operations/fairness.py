"""Compares how a model treats groups of the applicants in a file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from loe_serve.errors import DataError
from loe_serve.evaluation.fairness.assessment import assess_fairness
from loe_serve.evaluation.fairness.concerns import (
    Concern,
    ConcernKind,
    check_min_ratio,
    concerns,
)
from loe_serve.evaluation.fairness.results import Fairness
from loe_serve.evaluation.fairness.splitting import GroupSpec
from loe_serve.model.features import Feature, Kind
from loe_serve.model.model import Model
from loe_serve.model.sample import check_weight_range
from loe_serve.operations.reading import feature_chunks, outcome_features
from loe_serve.tables.options import ReadOptions


def fairness_of_file(
    model: Model,
    data: Path,
    reading: ReadOptions,
    specs: Sequence[GroupSpec],
    *,
    weight: str | None = None,
    explain: bool = True,
) -> tuple[Fairness, ...]:
    """Read every applicant in a file, with or without an outcome, and `assess_fairness`.

    The file holds the model's required inputs and the group columns. Rows of weight 0 are left out.
    """
    if not specs:
        return ()
    specs = in_model_spelling(model, specs)
    needed = [*model.inputs.required, *group_features(model, specs, weight)]
    needed += [Feature(weight, Kind.NUMBER)] if weight else []
    others = [*model.inputs.optional, *outcome_features(model.target)]
    optional = {feature.name for feature in others} - {feature.name for feature in needed}
    # Read these as optional, because the reader's own error would say that the model needs them.
    foreign = [spec.column for spec in specs if spec.column not in model.by_name]
    features = list({feature.name: feature for feature in (*needed, *others)}.values())
    chunks = list(feature_chunks(features, data, reading, optional={*optional, *foreign}))
    if absent := [name for name in foreign if name not in chunks[0]]:
        raise DataError(f"--group {absent[0]!r} is not a column of {data}")
    table = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
    weights = table[weight] if weight else np.ones(len(table[needed[0].name]))
    if not (weights >= 0).all():
        raise DataError(f"--weight {weight!r} must hold a number from 0 up in every row")
    check_weight_range(weights)
    if not (kept := weights > 0).any():
        raise DataError("no row has a weight above 0")
    table = {name: column[kept] for name, column in table.items()}
    return assess_fairness(model, table, weights[kept], specs, explain=explain)


def check_fairness(
    model: Model,
    data: Path,
    reading: ReadOptions,
    specs: Sequence[GroupSpec],
    min_ratio: float | None,
    *,
    weight: str | None = None,
) -> tuple[tuple[Fairness, ...], tuple[Concern, ...]]:
    """Compare the groups in a file, and return the comparisons with their breaches.

    A breach is a group column that the model reads, or an impact ratio below `min_ratio`. A
    DataError is raised if there is a limit, but no ratio to judge by it.
    """
    check_min_ratio(min_ratio)
    if min_ratio is not None and model.policy is None:
        raise DataError("--min-impact-ratio needs approvals, and the model has no lending policy")
    results = fairness_of_file(model, data, reading, specs, weight=weight, explain=False)
    for result in results if min_ratio is not None else ():
        named = [group.impact for group in result.groups if group.value is not None]
        if len(named) < 2:
            raise DataError(f"--group {result.column!r} needs two groups to give an impact ratio")
        if not any(impact and impact.approval_rate.value for impact in named):
            raise DataError("the model approves none of these applicants, so there is no ratio")
    breaches = (ConcernKind.GROUP_READ, ConcernKind.IMPACT_RATIO)
    found = (concern for result in results for concern in concerns(result, min_ratio))
    return results, tuple(concern for concern in found if concern.kind in breaches)


def in_model_spelling(model: Model, specs: Sequence[GroupSpec]) -> tuple[GroupSpec, ...]:
    """The specs, with a column that names a feature in another case renamed to that feature."""
    names = {name.casefold(): name for name in model.by_name}
    renamed = tuple(
        spec
        if spec.column in model.by_name
        else replace(spec, column=names.get(spec.column.casefold(), spec.column))
        for spec in specs
    )
    folded = [spec.column.casefold() for spec in renamed]
    if twice := [spec.column for spec in renamed if folded.count(spec.column.casefold()) > 1]:
        raise DataError(f"--group {twice[0]!r} is given twice")
    return renamed


def group_features(model: Model, specs: Sequence[GroupSpec], weight: str | None) -> list[Feature]:
    """The columns to read for the groups. One that the model knows is read in its way."""
    taken = {name.casefold() for name in (*model.target.names, weight or "")}
    features = []
    for spec in specs:
        if spec.column.casefold() in taken:
            raise DataError(
                f"--group {spec.column!r} is the outcome or the weight; name another column"
            )
        if known := model.by_name.get(spec.column):
            features += [model.by_name[name] for name in known.inputs]
        else:
            features.append(Feature(spec.column, Kind.NUMBER if spec.edges else Kind.CATEGORY))
    return features
