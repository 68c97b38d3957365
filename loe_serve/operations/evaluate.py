"""Evaluates a model on a file of labelled rows."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from loe_serve.errors import DataError
from loe_serve.evaluation.evaluation import Dates, Evaluation, evaluate
from loe_serve.evaluation.fairness.concerns import check_min_ratio
from loe_serve.evaluation.fairness.splitting import GroupSpec
from loe_serve.model.columns import Column
from loe_serve.model.features import Feature, Kind
from loe_serve.model.model import Model
from loe_serve.operations.fairness import fairness_of_file
from loe_serve.operations.reading import read_labelled
from loe_serve.tables.options import ReadOptions


def evaluate_file(
    model: Model,
    data: Path,
    reading: ReadOptions,
    *,
    groups: Sequence[GroupSpec] = (),
    min_impact_ratio: float | None = None,
    dates: Dates | None = None,
    weight: str | None = None,
    all_rows: bool = False,
) -> Evaluation:
    """Read a file that holds all of the model's inputs and the outcomes, and evaluate the model.

    `groups` names columns to compare applicants by, and `weight` a column of sample weights. If
    `dates` is None or names no column, the date column of the model's hold-out is used. Rows that
    have no outcome are left out, with a warning, except from the comparisons of groups.
    """
    check_min_ratio(min_impact_ratio)
    if min_impact_ratio is not None and not (groups and model.policy):
        raise DataError("--min-impact-ratio needs --group, and a model with a lending policy")
    chosen = _choose_dates(model, dates, weight)
    # Compare the groups first, so that a column that will not do is refused before the slow work.
    fairness = fairness_of_file(model, data, reading, groups, weight=weight)
    own = {name.casefold() for name in model.by_name}
    by_value = [
        spec.column for spec in groups if not spec.edges and spec.column.casefold() not in own
    ]
    texts = [*by_value, *([chosen.column] if dates and chosen else [])]
    columns = {name.casefold(): Feature(name, Kind.CATEGORY) for name in texts}
    features = [*model.inputs.accepted, *(f for key, f in columns.items() if key not in own)]
    hold_out = model.training.hold_out
    table, weights = read_labelled(features, model.target, data, reading, weight, hold_out=hold_out)
    table = _with_spellings(table, texts)
    if chosen and chosen.column not in table:
        chosen = None
    found = evaluate(model, table, weights, groups=by_value, dates=chosen, all_rows=all_rows)
    return replace(found, fairness=fairness, min_impact_ratio=min_impact_ratio)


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
