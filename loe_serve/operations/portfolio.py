"""Reads a file of applicants into memory, to measure a model and its edits on."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from loe_serve.errors import DataError, UnseenValueWarning
from loe_serve.evaluation.book import Book
from loe_serve.evaluation.fairness.assessment import split_table
from loe_serve.evaluation.fairness.splitting import GroupSpec
from loe_serve.evaluation.portfolio import Portfolio, bad_outcomes
from loe_serve.evaluation.scored import bad_class_of
from loe_serve.model.columns import Column
from loe_serve.model.model import Model
from loe_serve.model.recounting import outcomes
from loe_serve.model.sample import check_target_range
from loe_serve.model.splitting import find_split
from loe_serve.model.target import Target
from loe_serve.model.values import Flags, Floats, is_missing
from loe_serve.operations.applicants import (
    BookSettings,
    held_out_weights,
    read_amounts,
    read_weights,
)
from loe_serve.operations.edit import renamed_target, require_weights
from loe_serve.operations.fairness import group_features, in_model_spelling
from loe_serve.operations.reading import feature_chunks, outcome_features
from loe_serve.tables.options import ReadOptions
from loe_serve.tables.table import TableFile


def read_portfolio(
    model: Model,
    data: Path,
    reading: ReadOptions,
    settings: BookSettings,
    *,
    target_column: str | None = None,
    groups: Sequence[GroupSpec] = (),
) -> Portfolio:
    """Read all of a model's inputs and its outcome. Rows of weight 0 are left out.

    `settings` names the weights, gains and losses. `target_column` is the outcome's column, if it
    is not the one that the model names. The portfolio has the outcome under the model's name.
    """
    require_weights(model, settings.weight, "the model")
    target, bad_class = model.target, bad_class_of(model.target)
    if bad_class is None and (settings.gain is not None or groups):
        flag = "--group" if groups else "--gain"
        raise DataError(f"{flag} needs a model that approves applicants: one with a bad label")
    groups = in_model_spelling(model, groups)
    table = _read_table(model, data, reading, target_column, groups, settings.weight)
    weights = read_weights(model, data, reading, settings.weight, len(table[target.names[0]]))
    used = weights > 0
    table, weights = {name: column[used] for name, column in table.items()}, weights[used]
    known = _has_outcome(target, table)
    if not known.any():
        raise DataError(f"no row of {data} has an outcome, so there is nothing to measure")
    if not known.all():
        count = f"{(~known).sum():,} of {len(known):,} rows"
        warnings.warn(f"{count} have no outcome, so they count in no measure of risk", stacklevel=2)
    unscored = [feature.name for feature in model.inputs.unscored]
    for name, rows in model.read(table).count_unseen(unscored).items():
        warnings.warn(UnseenValueWarning.of(name, rows), stacklevel=2)
    y = outcomes(target, {name: table[name][known] for name in target.names})
    if not target.classes:
        check_target_range(y)
    gains, losses = (
        None if text is None else read_amounts(text, flag, model, data, reading, used)
        for text, flag in ((settings.gain, "--gain"), (settings.loss, "--loss"))
    )
    return Portfolio(
        table,
        Book(bad_outcomes(known, y, bad_class), weights, gains, losses),
        known,
        y,
        tuple(split_table(model, table, weights, spec) for spec in groups),
        _held_out_weights(model, table, weights, known),
    )


def _read_table(
    model: Model,
    data: Path,
    reading: ReadOptions,
    target_column: str | None,
    groups: Sequence[GroupSpec],
    weight: str | None,
) -> dict[str, Column]:
    in_file, hold_out = renamed_target(model.target, target_column), model.training.hold_out
    for spec in groups:
        if spec.column not in model.by_name:
            TableFile(data, reading).require(spec.column, "--group")
    by_group = group_features(replace(model, target=in_file), groups, weight)
    needed = [*outcome_features(in_file), *model.inputs.accepted]
    taken = {feature.name.casefold() for feature in needed}
    sides = [f for f in hold_out.needed if f.name.casefold() not in taken] if hold_out else []
    # A file's names have no case, so a column that is wanted twice is read once.
    features = {f.name.casefold(): f for f in (*by_group, *sides)}
    optional = [feature.name for feature in sides]
    extra = [feature for key, feature in features.items() if key not in taken]
    chunks = list(feature_chunks([*needed, *extra], data, reading, optional=optional))
    table = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
    for feature in by_group:
        if feature.name not in table:
            table[feature.name] = table[features[feature.name.casefold()].name]
    labels = [table.pop(name) for name in in_file.names]
    return table | dict(zip(model.target.names, labels, strict=True))


def _has_outcome(target: Target, table: dict[str, Column]) -> Flags:
    missing = [[*map(is_missing, target.classes_of(table[name]).tolist())] for name in target.names]
    return np.asarray(~np.any(missing, axis=0))


def _held_out_weights(
    model: Model, table: dict[str, Column], weights: Floats, known: Flags
) -> Floats | None:
    """The weights of the held-out rows, or None if there are none.

    A row that is newer than the model is not among them, because an edit counts on it.
    """
    if not (hold_out := model.training.hold_out):
        return None
    found = find_split(hold_out, model.target, table, weights * known)
    if not found.held_out.any():
        return None
    if not found.is_exact:
        warnings.warn(
            f"these rows differ from the training file, so the {found.held_out.sum():,} that are "
            f"taken as held out may not be just the {hold_out.rows:,} that were; "
            "a row with any changed value is taken as new, and edits count on it",
            stacklevel=2,
        )
    found = replace(found, training=known & ~found.held_out)
    return held_out_weights(model, table, weights, ~known, found)
