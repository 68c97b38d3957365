"""Measures models against a baseline on one part of the rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from loe_serve.errors import DataError
from loe_serve.evaluation.alternatives.parity import GroupPair, Parity, approval_chances
from loe_serve.evaluation.alternatives.proposals import TradeOff
from loe_serve.evaluation.alternatives.results import Standing
from loe_serve.evaluation.alternatives.reweighing import weight_factors
from loe_serve.evaluation.book import Book
from loe_serve.evaluation.discrimination import gini, gini_difference
from loe_serve.evaluation.estimates import Estimate
from loe_serve.evaluation.policy_actions import PolicyActions
from loe_serve.evaluation.strategy import Strategy
from loe_serve.lending.policy.cut_offs import CutOffs
from loe_serve.model.columns import Column
from loe_serve.model.model import Model
from loe_serve.model.risks import outputs_by_pd
from loe_serve.model.values import Flags, Floats


@dataclass(frozen=True)
class Ranking:
    """One model's order of some rows."""

    risks: Floats
    queue: Floats
    """The risks, with inf for those whom no cut-off approves, and -inf if every cut-off does."""
    approved: Flags | None
    """By the model's own policy, if it has one."""


class Judge:
    """One part of the labelled rows, with the groups that they belong to."""

    def __init__(
        self,
        table: Mapping[str, Column],
        is_bad: Flags,
        weights: Floats,
        pairs: Sequence[GroupPair],
        rows: Flags,
    ) -> None:
        """The part is the `rows` of all of the other arguments."""
        self._table = {name: column[rows] for name, column in table.items()}
        self._is_bad, self.weights = is_bad[rows], weights[rows]
        self._pairs = [pair.take(rows) for pair in pairs]
        if self._is_bad.all() or not self._is_bad.any():
            raise DataError("the search needs good and bad outcomes in each part of the rows")

    def rank(self, model: Model) -> Ranking:
        """Decide the rows. Knock-outs, referrals and fixed actions apply at every cut-off."""
        columns = model.read(self._table)
        decisions = model.decide_table(columns)
        risks = outputs_by_pd(model, decisions)[:, model.target.bad_class]
        actions = PolicyActions.of(model, columns, decisions)
        own = actions.approved_at(CutOffs.of(model.policy)) if model.policy else None
        return Ranking(risks, actions.queue, own)

    def cut_offs(self, model: Model, approval_rate: float) -> CutOffs:
        """The cut-offs at which a model comes nearest to an approval rate."""
        columns = model.read(self._table)
        decisions = model.decide_table(columns)
        actions = PolicyActions.of(model, columns, decisions)
        book = Book(self._is_bad.astype(float), self.weights)
        strategy = Strategy(actions, book, model, decisions.scores)
        return strategy.for_approval_rate(approval_rate).cut_offs

    def trade_off(self, risks: Floats, queue: Floats, approval_rate: float) -> TradeOff:
        """The AUC of the risks, and the lowest impact ratio of the queue."""
        found = gini(risks, self._is_bad, self.weights)
        assert found
        return TradeOff((found.value + 1) / 2, self._parity(queue, approval_rate).lowest.ratio)

    def standing(self, own: Ranking, baseline: Ranking, approval_rate: float) -> Standing:
        """All measures of one ranking, with its changes from the baseline's."""
        parity = self._parity(own.queue, approval_rate)
        change = gini_difference(own.risks, baseline.risks, self._is_bad, self.weights)
        assert change
        low, high = (None if end is None else end / 2 for end in (change.low, change.high))
        booked = self.weights * approval_chances(own.queue, self.weights, approval_rate)
        own_rate = own_ratio = None
        if own.approved is not None:
            own_rate = float(np.average(own.approved, weights=self.weights))
            own_ratio = Parity(own.approved.astype(float), self.weights, self._pairs).lowest.ratio
        return Standing(
            auc=self.trade_off(own.risks, own.queue, approval_rate).auc,
            auc_change=Estimate(change.value / 2, low, high),
            impact_ratio=parity.estimate(),
            ratio_change=parity.gain_over(self._parity(baseline.queue, approval_rate)),
            ratios=parity.ratios,
            bad_rate=float(booked @ self._is_bad / (booked.sum() or 1)),
            own_approval_rate=own_rate,
            own_impact_ratio=own_ratio,
        )

    def weight_factors(self, strength: float) -> Floats:
        """The factors that reweigh these rows."""
        return weight_factors(self._pairs, self._is_bad, self.weights, strength)

    def separation(self, risks: Floats) -> float:
        """How well some risks tell a group from its reference: the largest Gini, without sign."""
        sides = ((pair.in_group, pair.in_group | pair.in_reference) for pair in self._pairs)
        found = (gini(risks[both], own[both], self.weights[both]) for own, both in sides)
        return max(abs(own.value) for own in found if own)

    def _parity(self, queue: Floats, approval_rate: float) -> Parity:
        chances = approval_chances(queue, self.weights, approval_rate)
        return Parity(chances, self.weights, self._pairs)
