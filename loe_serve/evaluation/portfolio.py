"""The applicants in a file, kept in memory so that many models can be measured on them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from loe_serve.evaluation.book import Book
from loe_serve.evaluation.fairness.splitting import Groups
from loe_serve.evaluation.intervals import effective_rows
from loe_serve.model.columns import Column, Columns
from loe_serve.model.model import Model
from loe_serve.model.values import Flags, Floats, Indices


@dataclass(frozen=True)
class GroupSizes:
    """How many of a population are in each group of one column, in the order of the groups."""

    rows: list[int]
    weights: list[float]
    effective_rows: list[float]


@dataclass(frozen=True)
class Population:
    """Some of a portfolio's applicants. Its arrays have an entry for every row of the portfolio."""

    rows: Flags
    book: Book
    """The applicants who are not in the population have a weight of 0."""
    groups: tuple[Groups, ...] = ()

    @cached_property
    def group_sizes(self) -> list[tuple[Groups, GroupSizes]]:
        """Each column's groups, with their sizes."""
        return [(own, self._sizes(own)) for own in self.groups]

    def _sizes(self, groups: Groups) -> GroupSizes:
        count, weights = len(groups.values), self.book.weights
        members = (weights[(groups.codes == code) & (weights > 0)] for code in range(count))
        return GroupSizes(
            np.bincount(groups.codes[self.rows], minlength=count).tolist(),
            np.bincount(groups.codes, weights, count).tolist(),
            [effective_rows(own) if len(own) else 0.0 for own in members],
        )


@dataclass(frozen=True)
class Portfolio:
    """Applicants with or without an outcome, their groups, and which of them were held out."""

    table: Mapping[str, Column]
    """A column for each of the model's inputs, and for the outcome."""
    book: Book
    """Every weight is above 0. A model with no bad class has no known bad or good outcome."""
    known: Flags
    """The rows whose outcome is present and resolved."""
    y: Column
    """The outcomes of the `known` rows, as class positions or as a regression's values."""
    groups: tuple[Groups, ...] = ()
    held_out_weights: Floats | None = None
    """How much of each row's weight counts as held out. It is None if no row was held out."""

    def __len__(self) -> int:
        return len(self.book)

    def with_bad_class(self, bad_class: int | None) -> "Portfolio":
        """The same applicants, with this class as the bad outcome."""
        bad = bad_outcomes(self.known, self.y, bad_class)
        return replace(self, book=replace(self.book, bad=bad))

    def outcomes_among(self, rows: Flags) -> tuple[Indices, Column]:
        """The positions of the chosen rows that have an outcome, and those outcomes."""
        # Positions are several times quicker to index by than flags.
        return np.flatnonzero(rows & self.known), self.y[np.flatnonzero(rows[self.known])]

    def columns(self, model: Model) -> Columns:
        """Every row, as the features that a model uses."""
        return model.read(self.table)

    @cached_property
    def everyone(self) -> Population:
        return Population(np.ones(len(self), bool), self.book, self.groups)

    @cached_property
    def held_out(self) -> Population | None:
        """The rows that were kept back from training, if the file has any."""
        weights = self.held_out_weights
        if weights is None:
            return None
        rows = weights == self.book.weights
        return Population(rows, replace(self.book, weights=weights), self.groups)

    @cached_property
    def others(self) -> Population | None:
        """The rest, if the file has both held-out rows and others with an outcome."""
        if self.held_out is None or self.held_out.rows[self.known].all():
            return None
        weights = self.book.weights - self.held_out.book.weights
        return Population(~self.held_out.rows, replace(self.book, weights=weights), self.groups)

    @property
    def main(self) -> Population:
        """The fairest test of a model: the held-out rows if there are any, or else everyone."""
        return self.held_out or self.everyone


def bad_outcomes(known: Flags, y: Column, bad_class: int | None) -> Floats:
    """1 for each bad row and 0 for each good one. It is NaN without an outcome or a bad class."""
    bad = np.full(len(known), np.nan)
    if bad_class is not None:
        bad[known] = y == bad_class
    return bad
