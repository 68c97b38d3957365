"""Splits a file that was read for training into the rows to learn from and the rows to test on."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from loe_serve.errors import DataError
from loe_serve.evaluation.scored import ScoredSample
from loe_serve.evaluation.sides import Sides, compare_sides, score_rows
from loe_serve.model.columns import Column
from loe_serve.model.dates import Days, read_dates
from loe_serve.model.features import Feature, Kind
from loe_serve.model.hold_out import HoldOut
from loe_serve.model.model import Model
from loe_serve.model.splitting import Splitter
from loe_serve.model.values import Flags, Floats, text_form
from loe_serve.operations.train_settings import HoldOutPlan
from loe_serve.tables.training import TrainingTable


@dataclass(frozen=True)
class SplitTable:
    """The two sides of a file, and the record of them that the model will keep."""

    training: TrainingTable
    held_out: TrainingTable
    record: HoldOut

    def measure(self, model: Model) -> Sides:
        """Measure a model that was learned from `training` on both sides."""
        return compare_sides(_scored(model, self.training), _scored(model, self.held_out))


def split_table(
    table: TrainingTable,
    plan: HoldOutPlan,
    *,
    has_classes: bool,
    seed: int,
    prohibited: Collection[str],
) -> SplitTable:
    """Hold out the rows that the plan asks for. Rows of weight 0 are on neither side.

    A `prohibited` column has no say in the split, so later files need not have it.
    """
    table = table.take(_weights(table) > 0)
    date_column, date_format = plan.date_column or "", plan.date_format or ""
    if table.dates is not None:
        days, date_format = read_dates(table.dates, date_column, date_format)
        table = replace(table, dates=days).take(_dated(days, date_column))
    features = [_as_feature(table, name) for name in table.columns if name not in prohibited]
    splitter = Splitter(features, table.columns, _outcomes(table, has_classes), _weights(table))
    if plan.share is None:
        assert table.dates is not None
        held_out, record = splitter.by_date(date_column, table.dates, plan.first_day, date_format)
    else:
        held_out, record = splitter.by_share(plan.share, seed)
    split = SplitTable(table.take(~held_out), table.take(held_out), record)
    if has_classes:
        _check_classes(split)
    return split


def _dated(days: Days, name: str) -> Flags:
    """Which rows have a date, with a warning if some have none."""
    undated = np.isnat(days)
    if undated.all():
        raise DataError(f"the --date column {name!r} has no dates")
    if undated.any():
        count = f"{undated.sum():,} of {len(days):,} rows"
        warnings.warn(f"{count} have no {name!r} and are left out", stacklevel=2)
    return ~undated


def _check_classes(split: SplitTable) -> None:
    """Refuse a class that only held-out rows have, and warn if they have only one class."""
    learned, tested = (set(side.target.tolist()) for side in (split.training, split.held_out))
    if unlearned := tested - learned:
        raise DataError(
            f"every row with the outcome {text_form(min(unlearned))!r} is held out, so none is "
            "left to learn from; correct it, or give a later --hold-out-from"
        )
    if len(tested) == 1 < len(learned):
        warnings.warn(
            f"every held-out row has the outcome {text_form(min(tested))!r}, so they cannot show "
            "how well the model ranks; hold out more rows",
            stacklevel=2,
        )


def _as_feature(table: TrainingTable, name: str) -> Feature:
    """Describe a column just well enough for it to be read again from another file."""
    if table.columns[name].dtype == object:
        return Feature(name, Kind.CATEGORY)
    if own := table.notations.get(name):
        return Feature(name, Kind.NUMBER, unit=own.unit, decimal_mark=own.decimal_mark)
    return Feature(name, Kind.NUMBER)


def _scored(model: Model, table: TrainingTable) -> ScoredSample:
    outcomes = _outcomes(table, bool(model.target.classes))
    return score_rows(model, {**table.columns, model.target.names[0]: outcomes}, _weights(table))


def _outcomes(table: TrainingTable, has_classes: bool) -> Column:
    """The target as a model reads it from a file: labels as text, or quantities as floats."""
    if has_classes:
        return np.array([text_form(label) for label in table.target.tolist()], dtype=object)
    return table.target.astype(float)


def _weights(table: TrainingTable) -> Floats:
    return np.ones(len(table.target)) if table.weights is None else table.weights
