"""The approval, referral and bad rates and the profit at each cut-off, and the choice of one.

`Strategy` sorts the applicants once. After that, any pair of cut-offs costs two look-ups.
"""

import math
from dataclasses import dataclass, replace
from decimal import ROUND_FLOOR, Decimal

import numpy as np

from loe_serve.errors import DataError
from loe_serve.evaluation.book import Book, Loans, Sums
from loe_serve.evaluation.policy_actions import PolicyActions
from loe_serve.lending.policy.cut_offs import CutOffs
from loe_serve.model.columns import Column
from loe_serve.model.model import Model
from loe_serve.model.values import Floats, Indices

_ROUNDING_ERROR = 1e-12
_FEWEST_DIGITS, _MOST_DIGITS = 3, 17


@dataclass(frozen=True)
class StrategyPoint:
    """What one pair of cut-offs does to a book. The rates are shares of all applicants."""

    cut_offs: CutOffs
    approved: Loans
    referral_rate: float

    @property
    def approval_rate(self) -> float:
        return self.approved.share

    @property
    def decline_rate(self) -> float:
        return max(1 - self.approval_rate - self.referral_rate, 0.0)


class Strategy:
    """Tries cut-offs on a book. Knock-outs, referrals and fixed actions apply at each.

    There is one approval cut-off for each distinct PD, so applicants who tie stay together. Where
    the book is parcelled, a target bad rate and the best profit go by the parcelled figures.

    Parameters
    ----------
    actions : PolicyActions
        The applicants' risks, and what the rest of the policy does with them.
    book : Book
        The same applicants' outcomes.
    model : Model, optional
        The model that gave the risks. Its decline cut-off is kept wherever it is above the approval
        cut-off. Elsewhere, and without a model, the cut-offs refer nobody.
    scores : ndarray of int, optional
        A scorecard's scores. With them, cut-offs are stated as scores.
    referral_rate : float, optional
        Set the decline cut-off so that at most this share is referred, as far as it can be.
    """

    def __init__(
        self,
        actions: PolicyActions,
        book: Book,
        model: Model | None = None,
        scores: Indices | None = None,
        referral_rate: float | None = None,
    ) -> None:
        self._book, self._referral_rate = book, referral_rate
        if referral_rate is not None:
            check_share(referral_rate, "the referral rate")
        self._own = CutOffs.of(model.policy) if model and model.policy else None
        self._scale = model.scorecard.scale if model and model.scorecard else None
        risks = np.nan_to_num(actions.risks, nan=1.0)
        # A rule that none of these applicants meets still has its place among the cut-offs.
        rule_pds = [rule.risk(model.target) for rule in model.rules] if model else []
        levels, level = np.unique(
            np.r_[risks, [pd for pd in rule_pds if pd is not None]], return_inverse=True
        )
        self._levels, level = levels, level[: len(risks)]
        self._scores = None
        if scores is not None and self._scale:
            self._scores = np.full(len(levels), scores.max())
            np.minimum.at(self._scores, level, scores)

        def running(values: Column) -> Floats:
            """The total of the values in the first 0, 1, 2 and so on levels of risk."""
            return np.append(0.0, np.bincount(level, values, len(levels)).cumsum())

        always = actions.approved[2]
        movable = actions.approved[0] & ~always
        self._approved = np.array([running(term * movable) for term in book.terms])
        self._approved += (book.terms @ always)[:, None]
        self._referred = [running(book.weights * z) / book.total_weight for z in actions.referred]
        # No policy approves a PD of 1, because its decline cut-off is at most 1.
        self._steps = np.flatnonzero((np.diff(self._approved[0]) > 0) & (levels < 1)) + 1
        """How many levels each cut-off approves, for those that approve someone more."""

    @property
    def current(self) -> StrategyPoint | None:
        """What the model's own cut-offs do, if it has any."""
        return self.at(self._own) if self._own else None

    def at(self, cut_offs: CutOffs) -> StrategyPoint:
        """What any pair of cut-offs does."""
        undeclined = np.searchsorted(self._levels, cut_offs.decline_from, "left")
        approved = min(np.searchsorted(self._levels, cut_offs.approve_up_to, "right"), undeclined)
        loans = self._book.loans_from(self._approved[:, approved])
        return StrategyPoint(cut_offs, loans, float(self._referral_rates(approved, undeclined)))

    def points(self, most: int | None = None) -> tuple[StrategyPoint, ...]:
        """Every cut-off from the strictest on, or `most` of them at even steps of approval rate."""
        return tuple(map(self._point, self._spread_steps(most)))

    def decline_points(self, most: int | None = None) -> tuple[StrategyPoint, ...]:
        """The same places as `points`, taken as the decline cut-off.

        The model's approval cut-off is kept wherever it is below the decline cut-off.
        """
        points, own = [], self._own
        for cut_offs in map(self._parting, self._spread_steps(most)):
            if own and own.approve_up_to < cut_offs.approve_up_to:
                cut_offs = replace(
                    cut_offs,
                    approve_up_to=own.approve_up_to,
                    approve_from_score=own.approve_from_score,
                )
            points.append(self.at(cut_offs))
        return tuple(points)

    def for_approval_rate(self, target: float) -> StrategyPoint:
        """The cut-offs whose approval rate is nearest to the target. Of two, the stricter."""
        check_share(target, "the approval rate")
        rates = self._choices.weight / self._book.total_weight
        return self._point(self._steps[np.abs(rates - target).round(12).argmin()])

    def around(self, approval_rate: float) -> tuple[float, ...]:
        """The nearest approval rates that a cut-off gives, below and above this one."""
        rates = self._sums.weight / self._book.total_weight
        above = int(np.searchsorted(rates, approval_rate))
        return tuple(rates[max(above - 1, 0) : above + 1].tolist())

    def for_bad_rate(self, target: float) -> StrategyPoint:
        """The cut-offs that approve the most, with a bad rate that is at most the target."""
        check_share(target, "the bad rate")
        sums, is_parcelled = self._choices, self._book.parcelled is not None
        bad, among = (sums.parcelled_bad, sums.weight) if is_parcelled else (sums.bad, sums.known)
        if not among.any():
            raise DataError("no applicant who can be approved has an outcome to count")
        rates = np.divide(bad, among, out=np.full(len(bad), np.inf), where=among > 0)
        if not len(within := np.flatnonzero(rates <= target + _ROUNDING_ERROR)):
            raise DataError(
                f"no cut-off gives a bad rate of {target:.2%} or less; "
                f"the lowest is {rates.min():.2%}"
            )
        # Of cut-offs that add only unknown outcomes, and so no evidence, take the strictest.
        return self._point(self._steps[np.searchsorted(among, among[within[-1]])])

    def for_best_profit(self) -> StrategyPoint:
        """The cut-offs with the highest profit. Of several, the strictest."""
        if self._book.gains is None:
            raise DataError("the best profit needs --gain and --loss")
        if best := self.most_profitable:
            return best
        highest = self._choices.parcelled_profit.max()
        raise DataError(f"no cut-off makes a profit; the best result is {highest:,.2f}")

    @property
    def most_profitable(self) -> StrategyPoint | None:
        """What `for_best_profit` gives, or None if no cut-off makes a profit."""
        profits = self._sums.parcelled_profit
        return self._point(self._steps[profits.argmax()]) if (profits > 0).any() else None

    @property
    def _sums(self) -> Sums:
        """The totals of the approved applicants at each of the `_steps`."""
        return Sums(*self._approved[:, self._steps])

    @property
    def _choices(self) -> Sums:
        if not len(self._steps):
            raise DataError(
                "no cut-off approves anyone more than another, because knock-outs, referrals or "
                "fixed actions decide every applicant"
            )
        return self._sums

    def _spread_steps(self, most: int | None) -> list[int]:
        """All the `_steps`, or `most` of them at even steps of approval rate."""
        steps = self._steps
        if most is not None and len(steps) > most:
            weights = self._sums.weight
            wanted = np.arange(1, most + 1) / most * self._book.total_weight
            steps = np.unique(steps[np.searchsorted(weights, wanted).clip(max=len(steps) - 1)])
        return list(steps.tolist())

    def _referral_rates(self, approved: int | np.intp, undeclined: Indices | np.intp) -> Floats:
        """The share that is referred, given how many levels are approved and not declined."""
        low, middle, high = self._referred
        in_band = middle[undeclined] - middle[approved]
        return np.asarray(low[approved] + in_band + high[-1] - high[undeclined])

    def _point(self, approved: int) -> StrategyPoint:
        """Approve this many levels of risk, and place the decline cut-off to suit."""
        cut_offs, own = self._parting(approved), self._own
        above = None
        if self._referral_rate is not None:
            options = np.arange(approved, np.searchsorted(self._levels, 1.0) + 1)
            fits = self._referral_rates(approved, options) <= self._referral_rate + _ROUNDING_ERROR
            above = self._parting(options[fits][-1]) if fits.any() else None
        elif own and own.decline_from > cut_offs.decline_from:
            above = own
        if above:
            cut_offs = replace(
                cut_offs,
                decline_from=above.decline_from,
                decline_up_to_score=above.decline_up_to_score,
            )
        return self.at(cut_offs)

    def _parting(self, levels: int) -> CutOffs:
        """The cut-offs that approve this many levels of risk, and decline all the others."""
        if self._scale and self._scores is not None:
            score = int(self._scores[levels - 1])
            return CutOffs(self._scale.pd(score), self._scale.pd(score - 1), score, score - 1)
        last = float(self._levels[levels - 1])
        following = float(self._levels[levels]) if levels < len(self._levels) else 1.0
        between = _short_number_between(last, following)
        return CutOffs(last, following) if between is None else CutOffs(between, between)


def check_share(share: float, what: str) -> None:
    """Refuse a rate that is not from 0 to 1."""
    if not 0 <= share <= 1:
        hint = f"; write {share:g}% as {share / 100:g}" if 1 < share <= 100 else ""
        raise DataError(f"{what} must be from 0 to 1, got {share:g}{hint}")


def _short_number_between(low: float, high: float) -> float | None:
    """A number just above `low` and below `high`, with few digits so that it can be quoted."""
    exact = Decimal(repr(low))
    magnitude = math.floor(math.log10(low or high))
    for digits in range(_FEWEST_DIGITS, _MOST_DIGITS):
        unit = Decimal(1).scaleb(magnitude + 1 - digits)
        if low < (number := float(exact.quantize(unit, ROUND_FLOOR) + unit)) < high:
            return number
    return None
