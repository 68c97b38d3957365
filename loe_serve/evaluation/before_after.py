"""Measures a model and a changed version of it on the same applicants, quickly enough to watch."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from loe_serve.evaluation.discrimination import gini
from loe_serve.evaluation.fairness.impact import ratio_of_rates
from loe_serve.evaluation.fairness.results import ApprovalBasis
from loe_serve.evaluation.fairness.splitting import Groups
from loe_serve.evaluation.intervals import Estimate
from loe_serve.evaluation.portfolio import GroupSizes, Population, Portfolio
from loe_serve.evaluation.scored import bad_class_of
from loe_serve.lending.review.swaps import Answers, SwapTable, rows_in_swap_set, swaps_between
from loe_serve.model.model import Model
from loe_serve.model.policy import ACTION_POSITION, Action
from loe_serve.model.risks import outputs_by_pd
from loe_serve.model.values import Flags, Floats

_REMEMBERED_MODELS = 4


@dataclass(frozen=True)
class GroupResult:
    """How often one group is approved."""

    value: str | None
    """The group's name. None stands for the rows in which the column is missing."""
    rows: int
    is_reference: bool
    approval_rate: float | None
    """None if the group has none of these rows."""
    impact_ratio: Estimate | None
    """The approval rate over the reference group's, if anyone in that group is approved."""


@dataclass(frozen=True)
class GroupResults:
    """The groups of one column."""

    column: str
    groups: tuple[GroupResult, ...]

    @property
    def lowest(self) -> GroupResult | None:
        """The named group, other than the reference, with the lowest impact ratio."""
        ratios = {
            group: group.impact_ratio.value
            for group in self.groups
            if group.impact_ratio and group.value is not None and not group.is_reference
        }
        return min(ratios, key=ratios.__getitem__, default=None)


@dataclass(frozen=True)
class Results:
    """One model's figures on some applicants. One that the model or the rows cannot give is None.

    Rates are by weight. Applicants with no outcome count only in approvals, referrals and declines.
    """

    gini: Estimate | None = None
    accuracy: float | None = None
    """A classifier's share of right predictions."""
    mae: float | None = None
    """A regression's mean absolute error."""
    approval_basis: ApprovalBasis | None = None
    """Without a policy, an applicant counts as approved unless the bad class is predicted."""
    approval_rate: float | None = None
    referral_rate: float | None = None
    """This and `decline_rate` need a policy."""
    decline_rate: float | None = None
    bad_rate: Estimate | None = None
    """The bad rate of the approved."""
    profit: float | None = None
    impacts: tuple[GroupResults, ...] = ()


@dataclass(frozen=True)
class PopulationFigures:
    """Both models' figures on some applicants, and who among them gets another answer."""

    rows: int
    original: Results
    current: Results
    swaps: SwapTable


@dataclass(frozen=True)
class BeforeAfter:
    """The figures on all of a portfolio, and on each side of the hold-out if it has both."""

    everyone: PopulationFigures
    held_out: PopulationFigures | None
    others: PopulationFigures | None

    @property
    def main(self) -> PopulationFigures:
        """The figures on the held-out rows if there are any, or else on everyone."""
        return self.held_out or self.everyone


class ChangeMeasurer:
    """Measures changed versions of one model against it. It remembers the latest few results."""

    def __init__(self, original: Model, portfolio: Portfolio) -> None:
        self._portfolios = {bad_class_of(original.target): portfolio}
        self._original = _MeasuredModel(original, portfolio)
        self._remembered = lru_cache(_REMEMBERED_MODELS)(self._measure)

    def portfolio_for(self, model: Model) -> Portfolio:
        """The portfolio with a model's own bad outcome. An edit can name another bad label."""
        bad_class = bad_class_of(model.target)
        if bad_class not in self._portfolios:
            self._portfolios[bad_class] = self._original.portfolio.with_bad_class(bad_class)
        return self._portfolios[bad_class]

    def figures(self, model: Model) -> BeforeAfter:
        """The original's figures and this model's, and how many rows get another answer."""
        return self._remembered(model)[1]

    def swap_rows(self, model: Model, old: str, new: str) -> Flags:
        """Which rows get the answer `old` from the original, and `new` from this model."""
        return rows_in_swap_set(self._original.answers, self._remembered(model)[0], old, new)

    def _measure(self, model: Model) -> tuple[Answers, BeforeAfter]:
        measured = self._original
        if model is not measured.answers.model:
            measured = _MeasuredModel(model, self.portfolio_for(model))
        return measured.answers, _side_by_side(self._original, measured)


class _MeasuredModel:
    """A model's answers for a portfolio, and its figures on each of the portfolio's populations."""

    def __init__(self, model: Model, portfolio: Portfolio) -> None:
        self.portfolio, self._model = portfolio, model
        self.answers = Answers(model, portfolio.columns(model))
        self._bad_class = bad_class_of(model.target)
        self._outputs = outputs_by_pd(model, self.answers.decisions)
        self.everyone = self._results(portfolio.everyone)
        self.held_out = portfolio.held_out and self._results(portfolio.held_out)
        self.others = portfolio.others and self._results(portfolio.others)

    def _results(self, population: Population) -> Results:
        book, decisions = population.book, self.answers.decisions
        judged, y = self.portfolio.outcomes_among(population.rows)
        weights = book.weights[judged]
        if not self._model.target.classes:
            errors = np.abs(self._outputs[judged] - y).mean(axis=1)
            return Results(mae=float(np.average(errors, weights=weights)))
        accuracy = float(np.average(decisions.classes[judged] == y, weights=weights))
        if self._bad_class is None:
            return Results(accuracy=accuracy)
        basis, approved = ApprovalBasis.PREDICTION, decisions.classes != self._bad_class
        referral_rate = decline_rate = None
        if (actions := self.answers.actions) is not None:
            basis, approved = ApprovalBasis.POLICY, actions == ACTION_POSITION[Action.APPROVE]
            shares = np.bincount(actions, book.weights, len(Action)) / book.total_weight
            _, referral_rate, decline_rate = shares.tolist()
        # Not `book.loans`: its matrix product starts threads, which is slow on a busy machine.
        loans = book.loans_from(np.einsum("ij,j->i", book.terms, approved.astype(float)))
        approved_weights = book.weights * approved
        return Results(
            gini=gini(self._outputs[:, self._bad_class][judged], y == self._bad_class, weights),
            accuracy=accuracy,
            approval_basis=basis,
            approval_rate=loans.share,
            referral_rate=referral_rate,
            decline_rate=decline_rate,
            bad_rate=loans.bad_rate,
            profit=loans.profit,
            impacts=tuple(_impacts(*own, approved_weights) for own in population.group_sizes),
        )


def _side_by_side(original: _MeasuredModel, current: _MeasuredModel) -> BeforeAfter:
    """Set side by side two models that were measured on one portfolio."""
    portfolio = current.portfolio

    def figures(population: Population, before: Results, after: Results) -> PopulationFigures:
        rows = population.rows
        swaps = swaps_between(original.answers, current.answers, portfolio.book.bad, rows)
        return PopulationFigures(int(rows.sum()), before, after, swaps)

    held_out, others = (
        figures(population, before, after) if population and before and after else None
        for population, before, after in (
            (portfolio.held_out, original.held_out, current.held_out),
            (portfolio.others, original.others, current.others),
        )
    )
    everyone = figures(portfolio.everyone, original.everyone, current.everyone)
    return BeforeAfter(everyone, held_out, others)


def _impacts(groups: Groups, sizes: GroupSizes, approved_weights: Floats) -> GroupResults:
    approvals = np.bincount(groups.codes, approved_weights, len(groups.values)).tolist()
    rates = [
        n / total if total else None for n, total in zip(approvals, sizes.weights, strict=True)
    ]
    base_rate, base_rows = rates[groups.reference], sizes.effective_rows[groups.reference]
    results = []
    for code, (value, rate) in enumerate(zip(groups.values, rates, strict=True)):
        is_reference, ratio = code == groups.reference, None
        if base_rate and is_reference:
            ratio = Estimate(1.0)
        elif base_rate and rate is not None:
            ratio = ratio_of_rates(rate, sizes.effective_rows[code], base_rate, base_rows)
        results.append(GroupResult(value, sizes.rows[code], is_reference, rate, ratio))
    return GroupResults(groups.column, tuple(results))
