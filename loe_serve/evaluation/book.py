"""A book of applicants with their outcomes, and what any part of it would earn and lose.

An applicant who never got a loan, or whose loan is still running, has an unknown outcome. Such
applicants count in shares of the book, and never in an observed bad rate or profit.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from loe_serve.errors import DataError
from loe_serve.evaluation.estimates import Estimate
from loe_serve.evaluation.intervals import wilson_interval
from loe_serve.model.columns import Column
from loe_serve.model.recounting import outcomes
from loe_serve.model.target import Target
from loe_serve.model.values import Floats

_PARCEL_BANDS = 10


class Sums(NamedTuple):
    """What is added up over applicants. All but `rows` are by weight."""

    rows: Floats
    weight: Floats
    known: Floats
    known_squares: Floats
    bad: Floats
    profit: Floats
    parcelled_bad: Floats
    parcelled_profit: Floats


@dataclass(frozen=True)
class Loans:
    """Some of a book's applicants, and how their loans would turn out."""

    rows: float
    """It is a fraction where only a share of some tied applicants is counted."""
    share: float
    """Their share of the whole book, by weight."""
    unknown_share: float
    """The share of them whose outcome is unknown."""
    bad_rate: Estimate | None
    """The bad rate of those whose outcome is known, or None if there are none."""
    profit: float | None
    """The total over those whose outcome is known. It is None without gains and losses."""
    parcelled_bad_rate: float | None
    """The bad rate of them all, with unknown outcomes parcelled. It is None without parcelling."""
    parcelled_profit: float | None


@dataclass(frozen=True)
class Book:
    """Applicants as arrays, with one entry for each."""

    bad: Floats
    """1 for a bad outcome, 0 for a good one, and NaN if it is unknown."""
    weights: Floats
    gains: Floats | None = None
    """What a good loan earns. Give both this and `losses`, or neither."""
    losses: Floats | None = None
    parcelled: Floats | None = None
    """`bad` with a chance of being bad in place of each unknown outcome. See `parcel`."""

    def __len__(self) -> int:
        return len(self.bad)

    @cached_property
    def total_weight(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def terms(self) -> Floats:
        """What each applicant adds to each of the `Sums`, of shape (sums, rows)."""
        known = self.weights * ~np.isnan(self.bad)
        bad = np.nan_to_num(self.bad)
        parcelled = bad if self.parcelled is None else self.parcelled
        terms = Sums(
            rows=np.ones(len(self)),
            weight=self.weights,
            known=known,
            known_squares=known**2,
            bad=known * bad,
            profit=self._profits(known, bad),
            parcelled_bad=self.weights * parcelled,
            parcelled_profit=self._profits(
                known if self.parcelled is None else self.weights, parcelled
            ),
        )
        return np.array(terms)

    def loans(self, taken: Column) -> Loans:
        """Sum up some applicants. `taken` is a mask, or the share of each row that counts."""
        return self.loans_from(self.terms @ taken)

    def loans_from(self, totals: Floats) -> Loans:
        """Turn totals of the `terms` into rates."""
        rows, weight, known, squares, bad, profit, parcelled_bad, parcelled_profit = totals.tolist()
        bad_rate = None
        if known > 0:
            observed = min(bad / known, 1.0)
            bad_rate = Estimate(observed, *wilson_interval(observed, known**2 / squares))
        has_profit, is_parcelled = self.gains is not None, self.parcelled is not None
        return Loans(
            rows=rows,
            share=min(weight / self.total_weight, 1.0),
            unknown_share=max(1 - known / weight, 0.0) if weight else 0.0,
            bad_rate=bad_rate,
            profit=profit if has_profit else None,
            parcelled_bad_rate=parcelled_bad / weight if is_parcelled and weight else None,
            parcelled_profit=parcelled_profit if is_parcelled and has_profit else None,
        )

    def _profits(self, weights: Floats, bad: Floats) -> Floats:
        """Each row's weighted profit. An amount may be missing only where it would not count."""
        profits = np.zeros(len(self))
        if self.gains is None or self.losses is None:
            return profits
        for name, amounts, shares in (("gain", self.gains, 1 - bad), ("loss", -self.losses, bad)):
            counts = weights * shares > 0
            if absent := np.count_nonzero(counts & ~np.isfinite(amounts)):
                raise DataError(f"the {name} is missing in {absent:,} of the rows that need one")
            profits[counts] += (weights * shares * np.where(counts, amounts, 0))[counts]
        return profits


def known_outcomes(target: Target, table: Mapping[str, Column], rows: int) -> Floats:
    """1 for each bad row, 0 for each good one, and NaN if the label is absent or unresolved."""
    bad, name = np.full(rows, np.nan), target.names[0]
    if name in table:
        known = target.classes_of(table[name]).astype(bool)
        bad[known] = outcomes(target, {name: table[name][known]}) == target.bad_class
    return bad


def parcel(risks: Floats, bad: Floats, weights: Floats, multiple: float) -> Floats:
    """Replace each unknown outcome by `multiple` times the bad rate of its band, up to 1.

    The applicants with a known outcome are cut into ten bands of risk, or fewer where risks tie. An
    applicant with no risk is put in the riskiest band. Nothing is drawn at random.
    """
    if not 0 < multiple < math.inf:
        raise DataError(f"the multiple for parcelling must be above 0, got {multiple:g}")
    known = ~np.isnan(bad)
    if not known.any():
        raise DataError("no row has an outcome, so there is no bad rate to parcel by")
    risks = np.nan_to_num(risks, nan=1.0)
    shares = np.arange(1, _PARCEL_BANDS + 1) / _PARCEL_BANDS
    tops = np.quantile(risks[known], shares, weights=weights[known], method="inverted_cdf")
    bands = np.searchsorted(np.unique(tops)[:-1], risks)
    bads = np.bincount(bands[known], (weights * bad)[known])
    rates = bads / np.bincount(bands[known], weights[known])
    return np.where(known, bad, np.minimum(multiple * rates[bands], 1))
