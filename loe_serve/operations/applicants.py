"""Reads a file of applicants, with or without outcomes, as a book to try cut-offs on."""

import math
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from loe_serve.errors import DataError, UnseenValueWarning
from loe_serve.evaluation.book import Book, known_outcomes, parcel
from loe_serve.evaluation.incumbent import Incumbent
from loe_serve.evaluation.membership import Membership, membership
from loe_serve.evaluation.policy_actions import require_pd
from loe_serve.model.columns import Column, Columns
from loe_serve.model.dates import read_dates
from loe_serve.model.model import Model
from loe_serve.model.sample import check_weight_range
from loe_serve.model.values import Flags, Floats
from loe_serve.operations.incumbent_column import IncumbentColumn, read_incumbent, read_numbers
from loe_serve.operations.reading import input_chunks, outcome_features
from loe_serve.tables.options import ReadOptions
from loe_serve.tables.table import TableFile


@dataclass(frozen=True)
class BookSettings:
    """What to read from a file besides the model's inputs, and which rows to use."""

    weight: str | None = None
    gain: str | None = None
    """What a good loan earns: a number, a column, or a number times a column, as "0.1*amount"."""
    loss: str | None = None
    """What a bad loan loses, written as `gain` is."""
    incumbent: IncumbentColumn | None = None
    parcel: float | None = None
    """Also count each unknown outcome as bad at this multiple of its band's bad rate."""
    held_out: bool = False
    """Whether to leave out the rows that the model was trained on."""

    def __post_init__(self) -> None:
        if (self.gain is None) != (self.loss is None):
            raise DataError("a profit needs both --gain and --loss")


@dataclass(frozen=True)
class Applicants:
    """The rows of a file that are used, as the model's features and as a book."""

    columns: Columns
    book: Book
    incumbent: Incumbent | None
    used: Flags
    """Which of the file's rows they are."""


def read_applicants(
    model: Model, data: Path, reading: ReadOptions, settings: BookSettings
) -> Applicants:
    """Read a whole file. Rows with no outcome are kept, and rows of weight 0 are left out."""
    require_pd(model)
    table = read_inputs(model, data, reading)
    columns = model.read(table)
    weights = read_weights(model, data, reading, settings.weight, len(columns))
    bad = known_outcomes(model.target, table, len(columns))
    found = membership(model, table, weights)
    if settings.held_out:
        weights = held_out_weights(model, table, weights, np.isnan(bad), found)
    elif found.training.any():
        _warn_of_training_rows(found)
    used = weights > 0
    values = None
    if settings.incumbent:
        values = read_incumbent(settings.incumbent, model, data, reading)
        if doubted := np.count_nonzero(values.never_lent & ~np.isnan(bad) & used):
            warnings.warn(
                f"{doubted:,} rows have an outcome although {settings.incumbent.name!r} declined "
                "them, so it counts as unknown; pass --declined-have-outcomes if it is real",
                stacklevel=2,
            )
        bad[values.never_lent] = np.nan
    columns, bad, weights = columns.take(used), bad[used], weights[used]
    for name, rows in columns.count_unseen([f.name for f in model.inputs.unscored]).items():
        warnings.warn(UnseenValueWarning.of(name, rows), stacklevel=2)
    if np.isnan(bad).all():
        lack = f"no row has an outcome in {model.target.names[0]!r}"
        if settings.gain is not None:
            raise DataError(f"{lack}, so there is no profit to count")
        warnings.warn(f"{lack}, so there are no bad rates", stacklevel=2)
    gains, losses = (
        None if text is None else read_amounts(text, flag, model, data, reading, used)
        for text, flag in ((settings.gain, "--gain"), (settings.loss, "--loss"))
    )
    parcelled = None
    if settings.parcel is not None:
        parcelled = parcel(model.decide_table(columns).risks, bad, weights, settings.parcel)
        if not np.isnan(bad).any():
            warnings.warn("--parcel has no effect, because every outcome is known", stacklevel=2)
    book = Book(bad, weights, gains, losses, parcelled)
    return Applicants(columns, book, values.incumbent(used, book) if values else None, used)


def read_inputs(model: Model, data: Path, reading: ReadOptions) -> dict[str, Column]:
    """Read a model's inputs. The outcome and the hold-out's columns are read if they are there."""
    hold_out = model.training.hold_out
    taken = {
        feature.name.casefold() for feature in (*model.inputs.required, *model.inputs.optional)
    }
    sides = [f for f in hold_out.needed if f.name.casefold() not in taken] if hold_out else []
    extra = [*outcome_features(model.target), *sides]
    chunks = list(input_chunks(model, data, reading, if_present=extra))
    if not chunks[0]:
        raise DataError("the file has none of the model's columns")
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}


def read_weights(
    model: Model, data: Path, reading: ReadOptions, name: str | None, rows: int
) -> Floats:
    """Read the column of sample weights. Without one, each of the `rows` weighs 1."""
    if name is None:
        if model.target.totals.weights != model.target.totals.rows:
            text = "the model was counted with sample weights; name any that these rows have"
            warnings.warn(f"{text} with --weight", stacklevel=3)
        return np.ones(rows)
    weights = read_numbers(name, model, data, reading, "--weight")
    if not (weights >= 0).all() or not weights.any():
        raise DataError(f"--weight {name!r} must hold a number from 0 up in every row, not all 0")
    check_weight_range(weights)
    return weights


def _warn_of_training_rows(found: Membership) -> None:
    count = f"{'' if found.is_exact else 'about '}{found.training.sum():,}"
    advice = "; --held-out leaves them out" if found.held_out.any() else ""
    warnings.warn(
        f"the model was trained on {count} of these {len(found.training):,} rows, "
        f"so its figures here are too good{advice}",
        stacklevel=3,
    )


def held_out_weights(
    model: Model, table: dict[str, Column], weights: Floats, unknown: Flags, found: Membership
) -> Floats:
    """The weights with 0 for the training rows.

    Rows with no outcome were on neither side of the hold-out. To keep them all at full weight would
    change the mix of applicants, so they are cut by the same date, or weighed down in proportion.
    """
    hold_out = model.training.hold_out
    if not hold_out:
        raise DataError("--held-out needs a model that was trained with a hold-out")
    if found.absent:
        raise DataError(f"--held-out needs the column {found.absent[0]!r} to tell the rows apart")
    kept = weights * found.unseen
    if not kept[~unknown].any():
        raise DataError("--held-out leaves no row with an outcome")
    if hold_out.date_column:
        days, _ = read_dates(
            table[hold_out.date_column], hold_out.date_column, hold_out.date_format
        )
        kept[unknown & (days < np.datetime64(hold_out.first_date))] = 0
    else:
        kept[unknown] *= kept[~unknown].sum() / weights[~unknown].sum()
    return kept


def read_amounts(
    text: str, flag: str, model: Model, data: Path, reading: ReadOptions, used: Flags
) -> Floats:
    """Each used row's gain or loss. A column's name wins over any other reading of the text."""
    factor, column = 1.0, text
    if text not in TableFile(data, reading):
        first, times, second = (part.strip() for part in text.partition("*"))
        for number, other in ((first, second), (second, first)):
            if (value := _number(number)) is not None:
                factor, column = value, other
                break
        if times and not column:
            raise DataError(f"{flag} {text!r} lacks a column beside the *")
    if not text.strip() or not 0 <= factor < math.inf:
        raise DataError(f"{flag} must be a column or a finite number from 0 up, got {text!r}")
    if not column:
        return np.full(used.sum(), factor)
    amounts = factor * read_numbers(column, model, data, reading, flag)[used]
    if flag == "--loss" and (amounts < 0).any():
        raise DataError(f"--loss {column!r} has negative values; give a loss as a positive amount")
    return amounts


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None
