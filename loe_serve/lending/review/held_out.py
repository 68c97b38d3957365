"""Keeps a model's held-out rows out of an edit, so that they remain a fair test of it."""

import warnings
from collections.abc import Mapping

import numpy as np

from loe_serve.errors import DataError
from loe_serve.model.columns import Column
from loe_serve.model.dates import read_dates
from loe_serve.model.hold_out import HoldOut
from loe_serve.model.splitting import Membership, find_split
from loe_serve.model.target import Target
from loe_serve.model.values import Flags, Floats

_REMEDY = "--count-held-out counts on every row, and the new model then has no hold-out"


def without_held_out(
    hold_out: HoldOut, target: Target, table: Mapping[str, Column], weights: Floats
) -> tuple[Mapping[str, Column], Floats]:
    """The table and the weights without the rows that training held out, with a warning."""
    found = find_split(hold_out, target, table, weights)
    kept = countable_rows(hold_out, found, table, _REMEDY)
    if not found.held_out.any():
        return table, weights
    count = f"{found.held_out.sum():,} of {len(weights):,} rows"
    were = "were" if found.is_exact else "may have been"
    warnings.warn(
        f"{count} {were} held out from training and are left out; {_REMEDY}", stacklevel=2
    )
    return {name: column[kept] for name, column in table.items()}, weights[kept]


def countable_rows(
    hold_out: HoldOut, found: Membership, table: Mapping[str, Column], remedy: str
) -> Flags:
    """Which rows an edit may count on. If none, a DataError says why and ends with `remedy`."""
    if found.absent:
        problem = f"without the column {found.absent[0]!r}, the held-out rows cannot be found"
        if found.known_share:
            raise DataError(f"these rows are from the training file, but {problem}; {remedy}")
        warnings.warn(f"{problem}, so any that the data holds are counted", stacklevel=3)
    kept = ~found.held_out
    if kept.all():
        return kept
    if found.held_out.all() or (found.is_exact and not found.training.any()):
        raise DataError(f"these rows were held out from training to test the model; {remedy}")
    if name := hold_out.date_column:  # A row without a date may belong to the held-out period.
        undated = np.isnat(read_dates(table[name], name, hold_out.date_format)[0])
        if undated.any():
            warnings.warn(f"{undated.sum():,} rows have no {name!r} and are left out", stacklevel=3)
        kept &= ~undated
    return kept
