"""Splits labelled rows into training and held-out rows, and finds the same split again later."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from loe_serve.errors import DataError
from loe_serve.model.columns import Column
from loe_serve.model.dates import Days, read_dates
from loe_serve.model.features import Feature
from loe_serve.model.hold_out import HoldOut, Stratum
from loe_serve.model.row_keys import Keys, RowSketch, checksum, draws, row_keys
from loe_serve.model.target import Target
from loe_serve.model.values import Flags, Floats, is_missing, text_form


@dataclass(frozen=True)
class Membership:
    """Which of a table's rows a model has met. A row with neither flag is new to it."""

    training: Flags
    """The rows that the model learned from. Unless `is_exact`, some of them may be new."""
    held_out: Flags
    """The rows that were kept back from training. Unless `is_exact`, some of them may be new."""
    is_exact: bool
    """Whether the flagged rows are all of the training file, or all of one side, in any order."""
    known_share: float = 0.0
    """The share of the rows that are from the training file. Unless `is_exact`, an estimate."""
    absent: tuple[str, ...] = ()
    """The columns that the table would need for the two sides to be told apart."""

    @property
    def unseen(self) -> Flags:
        """The rows that are fair to test the model on: the held-out and the new."""
        return ~self.training

    @classmethod
    def none_of(cls, rows: int, absent: tuple[str, ...] = ()) -> "Membership":
        """The membership of a table in which no row is recognised."""
        return cls(np.zeros(rows, bool), np.zeros(rows, bool), is_exact=False, absent=absent)


class Splitter:
    """Chooses the rows to hold out, and makes the model's record of them.

    `outcomes` holds class labels, or floats for a regression. Every weight is above 0.
    """

    def __init__(
        self,
        features: Sequence[Feature],
        table: Mapping[str, Column],
        outcomes: Column,
        weights: Floats,
    ) -> None:
        self._features = tuple(sorted(features, key=lambda feature: feature.name))
        self._keys = row_keys({f.name: table[f.name] for f in features}, outcomes)
        self._outcomes, self._weights = outcomes, weights

    def by_share(self, share: float, seed: int) -> tuple[Flags, HoldOut]:
        """Hold out a random share of each class, leaving at least one row of it to train on."""
        drawn, labels = draws(self._keys, self._weights, seed), _stratum_labels(self._outcomes)
        held_out, strata = np.zeros(len(drawn), bool), []
        for label in sorted(set(labels.tolist())):
            own = labels == label
            ordered = np.r_[0.0, np.sort(drawn[own])]
            count = min(round(share * int(own.sum())), int(own.sum()) - 1)
            # Halfway between two draws, so that the limit is not any row's own number.
            strata.append(Stratum(label, float(ordered[count : count + 2].mean())))
            held_out |= own & (drawn < strata[-1].below)
        if not held_out.any():
            raise DataError(f"--hold-out {share:g} of {len(drawn):,} rows is no row at all")
        record = replace(self._record(held_out), share=share, seed=seed, strata=tuple(strata))
        return held_out, record

    def by_date(self, column: str, days: Days, first: date, form: str) -> tuple[Flags, HoldOut]:
        """Hold out the rows from the day `first` on. `form` is the format that the file used."""
        held_out = days >= np.datetime64(first)
        if held_out.all() or not held_out.any():
            raise DataError(
                f"--hold-out-from {first} leaves no row to {'train' if held_out[0] else 'test'} "
                f"on: {column!r} runs from {days.min()} to {days.max()} in the rows with an outcome"
            )
        record = replace(self._record(held_out), date_column=column, date_format=form)
        return held_out, replace(record, first_date=str(first), last_date=str(days.max()))

    def _record(self, held_out: Flags) -> HoldOut:
        training, held = self._keys[~held_out], self._keys[held_out]
        sums = checksum(training), checksum(held)
        return HoldOut(len(training), len(held), *sums, self._features, RowSketch.of(self._keys))


def find_split(
    hold_out: HoldOut, target: Target, table: Mapping[str, Column], weights: Floats
) -> Membership:
    """Tell which rows of a table were on each side of a hold-out.

    The table holds the outcome and should hold `hold_out.needed`. Rows whose outcome is missing or
    unresolved, or whose weight is 0, were on neither side.
    """
    needed = (*target.names, *(feature.name for feature in hold_out.needed))
    absent = tuple(name for name in needed if name not in table)
    if set(absent) - {hold_out.date_column}:
        return Membership.none_of(len(weights), absent)
    outcomes = target.classes_of(table[target.names[0]])
    usable = (weights > 0) & ~np.array([is_missing(cell) for cell in outcomes.tolist()], bool)
    table = {name: table[name][usable] for name in needed if name in table}
    found = _split_of_usable(hold_out, table, outcomes[usable], weights[usable])
    training, held_out = usable.copy(), usable.copy()
    training[usable], held_out[usable] = found.training, found.held_out
    return replace(found, training=training, held_out=held_out)


def _split_of_usable(
    hold_out: HoldOut, table: Mapping[str, Column], outcomes: Column, weights: Floats
) -> Membership:
    keys = row_keys({feature.name: table[feature.name] for feature in hold_out.columns}, outcomes)
    everyone, found = np.ones(len(keys), bool), (len(keys), checksum(keys))
    if found == (hold_out.training_rows, hold_out.training_checksum):
        return Membership(everyone, ~everyone, is_exact=True, known_share=1.0)
    if found == (hold_out.rows, hold_out.checksum):
        return Membership(~everyone, everyone, is_exact=True, known_share=1.0)
    both = (hold_out.training_checksum + hold_out.checksum) % 2**64
    is_whole = found == (hold_out.training_rows + hold_out.rows, both)
    share = 1.0 if is_whole else hold_out.sketch.overlap(keys)
    if not share:
        return Membership.none_of(len(keys))
    known = hold_out.sketch.may_hold(keys)
    if not hold_out.date_column:
        held_out = _drawn_out(hold_out, keys, outcomes, weights)
    elif hold_out.date_column in table:
        name = hold_out.date_column
        days, _ = read_dates(table[name], name, hold_out.date_format)
        held_out = days >= np.datetime64(hold_out.first_date)
        known &= days <= np.datetime64(hold_out.last_date)  # Undated rows were on neither side.
    else:  # Any known row may then be a training row.
        return Membership(known, ~everyone, False, share, absent=(hold_out.date_column,))
    training, held_out = known & ~held_out, known & held_out
    sums = checksum(keys[training]), checksum(keys[held_out])
    is_exact = sums == (hold_out.training_checksum, hold_out.checksum)
    return Membership(training, held_out, is_exact, float(known.mean()) if is_exact else share)


def _drawn_out(hold_out: HoldOut, keys: Keys, outcomes: Column, weights: Floats) -> Flags:
    """Which rows' draws are below the limit of their class."""
    below = {stratum.label: stratum.below for stratum in hold_out.strata}
    limits = np.array([below.get(label, 0.0) for label in _stratum_labels(outcomes).tolist()])
    flags: Flags = draws(keys, weights, hold_out.seed) < limits
    return flags


def _stratum_labels(outcomes: Column) -> Column:
    """Each row's class as text. All rows of a regression have the empty label."""
    cells = [""] * len(outcomes) if outcomes.dtype.kind == "f" else outcomes.tolist()
    texts = {cell: text_form(cell) or "" for cell in set(cells)}
    return np.array([texts[cell] for cell in cells], dtype=object)
