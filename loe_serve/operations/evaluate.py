"""Evaluates a model on a file of labelled rows."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from loe_serve.errors import DataError
from loe_serve.evaluation.evaluation import Dates, Evaluation, evaluate
from loe_serve.evaluation.fairness.concerns import check_min_ratio
from loe_serve.evaluation.fairness.splitting import GroupSpec
from loe_serve.evaluation.policy_actions import require_pd
from loe_serve.evaluation.strategy_study import StrategyStudy
from loe_serve.model.columns import Column
from loe_serve.model.features import Feature, Kind
from loe_serve.model.model import Model
from loe_serve.operations.applicants import BookSettings
from loe_serve.operations.fairness import fairness_of_file, group_features, in_model_spelling
from loe_serve.operations.reading import read_labelled
from loe_serve.operations.strategy import strategy_file
from loe_serve.tables.options import ReadOptions
from loe_serve.tables.table import TableFile


def evaluate_file(
    model: Model,
    data: Path,
    reading: ReadOptions,
    book: BookSettings | None = None,
    *,
    groups: Sequence[GroupSpec] = (),
    min_impact_ratio: float | None = None,
    dates: Dates | None = None,
    all_rows: bool = False,
) -> Evaluation:
    """Read a file that holds all of the model's inputs and the outcomes, and evaluate the model.

    `book` names the sample weights, and any gains, losses and incumbent. `groups` names columns to
    compare applicants by. If `dates` is None or names no column, the date column of the model's
    hold-out is used. Rows with no outcome count only in the strategy and the comparisons of groups.
    """
    book = book or BookSettings()
    check_min_ratio(min_impact_ratio)
    if min_impact_ratio is not None and not (groups and model.policy):
        raise DataError("--min-impact-ratio needs --group, and a model with a lending policy")
    if wants_strategy := book != BookSettings(book.weight):
        require_pd(model)
    chosen, groups = _choose_dates(model, dates, book.weight), in_model_spelling(model, groups)
    # Compare the groups first, so that a column that will not do is refused before the slow work.
    fairness = fairness_of_file(model, data, reading, groups, weight=book.weight)
    extra = group_features(model, groups, book.weight)
    named = [chosen.column] if dates and chosen else []
    if named and named[0] not in TableFile(data, reading):
        raise DataError(f"the file has no date column {named[0]!r}")
    features = {f.name: f for f in (*extra, *model.inputs.accepted)}
    if named and named[0].casefold() not in map(str.casefold, features):
        features[named[0]] = Feature(named[0], Kind.CATEGORY)
    table, weights = read_labelled(
        list(features.values()),
        model.target,
        data,
        reading,
        book.weight,
        hold_out=model.training.hold_out,
    )
    table = _with_spellings(table, named)
    found = evaluate(
        model,
        table,
        weights,
        groups=[spec for spec in groups if spec.column in table],
        dates=chosen if chosen and chosen.column in table else None,
        all_rows=all_rows,
    )
    strategy = _strategy(found, data, reading, book) if wants_strategy else None
    return replace(found, fairness=fairness, min_impact_ratio=min_impact_ratio, strategy=strategy)


def _strategy(
    found: Evaluation, data: Path, reading: ReadOptions, book: BookSettings
) -> StrategyStudy:
    """Try the cut-offs and the incumbent, without any training rows that were set aside."""
    book = replace(book, held_out=bool(found.data.training_rows_set_aside))
    with warnings.catch_warnings():
        # The summary says this, and the warning's advice is for another command.
        warnings.filterwarnings("ignore", "the model was trained on")
        return strategy_file(found.model, data, reading, book).study


def _with_spellings(table: dict[str, Column], names: Sequence[str]) -> dict[str, Column]:
    """The table, with each named column also under that spelling. A file's names have no case."""
    by_key = {name.casefold(): column for name, column in table.items()}
    return {name: by_key[name.casefold()] for name in names} | table


def _choose_dates(model: Model, asked: Dates | None, weight: str | None) -> Dates | None:
    """Fill in what was not asked for from the model's hold-out."""
    hold_out = model.training.hold_out
    own = Dates(hold_out.date_column, hold_out.date_format) if hold_out else Dates("")
    if asked is None:
        return own if own.column else None
    if not asked.column and not own.column:
        raise DataError("--period and --date-format need --date")
    if asked.column.casefold() in ("", own.column.casefold()):
        return Dates(own.column, asked.date_format or own.date_format, asked.length)
    derived = [feature.name for feature in model.features if feature.expression]
    if asked.column.casefold() in {
        n.casefold() for n in (*model.target.names, weight or "", *derived)
    }:
        raise DataError(f"--date {asked.column!r} is the outcome, the weight or a derived feature")
    return asked
