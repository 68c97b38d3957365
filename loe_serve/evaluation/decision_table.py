"""A rule set's rules in firing order, with the rows that each decides in a portfolio."""

from dataclasses import dataclass

import numpy as np

from loe_serve.evaluation import estimates
from loe_serve.evaluation.intervals import Estimate
from loe_serve.evaluation.portfolio import Population, Portfolio
from loe_serve.evaluation.scored import bad_class_of
from loe_serve.lending.review.rule_set.comparison import RuleSummary, summarise_rules
from loe_serve.model.model import Model
from loe_serve.model.rule_set.rules import Rule
from loe_serve.model.values import Flags


@dataclass(frozen=True)
class Decided:
    """The rows of one population that a rule decides."""

    rows: int
    share: float
    """Their share of the population's rows."""
    observed: Estimate | None
    """Their bad rate, or else the rate of the rule's label, or the mean of the first target.

    It is None if none of them has an outcome.
    """


@dataclass(frozen=True)
class RuleLine:
    """One rule, and how it does on each side of the hold-out."""

    rule: Rule
    summary: RuleSummary
    counted: Decided
    """What it decides of the rows that were not held out, or of all rows if all were held out."""
    held_out: Decided | None
    """What it decides of the held-out rows. It is None unless the portfolio has both kinds."""


@dataclass(frozen=True)
class DecisionTable:
    """A line for each rule, and then the rows that match no rule in full."""

    lines: tuple[RuleLine, ...]
    unmatched: Decided
    unmatched_held_out: Decided | None

    @property
    def highest_bound(self) -> float:
        """The upper end of the highest interval, which a scale for all of them must reach."""
        parts = [self.unmatched, self.unmatched_held_out]
        parts += [own for line in self.lines for own in (line.counted, line.held_out)]
        bounds = (own.observed.high for own in parts if own and own.observed)
        return max((bound for bound in bounds if bound is not None), default=1.0)


def decision_table(model: Model, portfolio: Portfolio) -> DecisionTable:
    """Count the rows for which each of a rule set's rules is the first to hold in full."""
    decisions = model.decide_table(portfolio.columns(model))
    fired = np.where(decisions.partial, -1, decisions.source)
    counted = portfolio.others or portfolio.everyone
    held_out = portfolio.held_out if portfolio.others else None
    bad_class, summaries = bad_class_of(model.target), summarise_rules(model)

    def both_sides(position: int, label: int | None) -> tuple[Decided, Decided | None]:
        rows, observed_class = fired == position, label if bad_class is None else bad_class
        return (
            _decided(portfolio, counted, rows, observed_class),
            _decided(portfolio, held_out, rows, observed_class) if held_out else None,
        )

    lines = tuple(
        RuleLine(rule, summaries[rule.id], *both_sides(position, rule.label))
        for position, rule in enumerate(model.rules)
    )
    return DecisionTable(lines, *both_sides(-1, None))


def _decided(
    portfolio: Portfolio, population: Population, rows: Flags, observed_class: int | None
) -> Decided:
    rows = rows & population.rows
    count = int(np.count_nonzero(rows))
    judged, y = portfolio.outcomes_among(rows)
    weights = population.book.weights[judged]
    observed = None
    if len(y) and observed_class is not None:
        observed = estimates.rate(y == observed_class, weights)
    elif len(y) and y.ndim > 1:  # a regression has a column for each target
        observed = estimates.mean(y[:, 0], weights)
    return Decided(count, count / max(int(np.count_nonzero(population.rows)), 1), observed)
