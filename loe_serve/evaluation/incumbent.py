"""Compares a model with the incumbent: the scores or decisions that the lender uses today.

Both sides are queues. A queue holds a number for each applicant, and the lowest are approved first.
An applicant at -inf is always approved, and one at inf never is.
"""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from loe_serve.errors import DataError
from loe_serve.evaluation.book import Book, Loans
from loe_serve.evaluation.discrimination import gini, gini_difference
from loe_serve.evaluation.estimates import Estimate
from loe_serve.evaluation.policy_actions import PolicyActions
from loe_serve.evaluation.strategy import check_share
from loe_serve.model.values import Flags, Floats

DEFAULT_APPROVAL_RATE = 0.8
_CURVE_RATES = np.arange(1, 10) / 10
_ROUNDING_ERROR = 1e-9


class Higher(StrEnum):
    """What a higher score says of an applicant."""

    SAFER = "safer"
    RISKIER = "riskier"


class RateSource(StrEnum):
    """Whose approval rate the two sides are compared at."""

    GIVEN = "given"
    INCUMBENT = "incumbent"
    MODEL = "model"
    DEFAULT = "default"


@dataclass(frozen=True)
class Incumbent:
    """What a model is compared with. Make one with `of_scores`, `of_decisions` or `of_model`."""

    name: str
    queue: Floats
    """NaN marks an applicant whom the incumbent did not judge."""
    risks: Floats | None = None
    """Its scores, turned so that higher is riskier. It is None if only decisions are known."""
    approved: Flags | None = None
    """Whom it approves, if that is known."""
    higher: Higher | None = None
    direction_is_inferred: bool = False

    @classmethod
    def of_decisions(cls, name: str, approved: Flags, judged: Flags) -> "Incumbent":
        """An incumbent of which only the decisions are known."""
        queue = np.where(judged, np.where(approved, -np.inf, np.inf), np.nan)
        return cls(name, queue, approved=approved)

    @classmethod
    def of_scores(
        cls,
        name: str,
        scores: Floats,
        book: Book,
        higher: Higher | None = None,
        cut_off: float | None = None,
    ) -> "Incumbent":
        """An incumbent score. A `cut_off` is the worst score that it approves.

        Without `higher`, the direction is taken from the outcomes, and a DataError is raised unless
        the 95% interval of the score's Gini excludes 0.
        """
        direction = higher or _direction(name, scores, book)
        sign = 1 if direction is Higher.RISKIER else -1
        risks = sign * scores
        approved = None if cut_off is None else risks <= sign * cut_off
        return cls(name, risks, risks, approved, direction, direction_is_inferred=higher is None)

    @classmethod
    def of_model(cls, name: str, actions: PolicyActions) -> "Incumbent":
        """An earlier model, with its own knock-outs and referrals."""
        return cls(name, actions.queue, actions.risks)


@dataclass(frozen=True)
class Tie:
    """Applicants with the same score, of whom only a part fits in the approval rate."""

    rows: int
    share_approved: float
    """Each of them counts as approved by this share, which is the average over random draws."""
    rate_without: float
    """The approval rate if none of them were approved."""
    rate_with: float


@dataclass(frozen=True)
class Side:
    """The model or the incumbent, at the common approval rate."""

    approved: Loans
    tie: Tie | None
    gini: Estimate | None


@dataclass(frozen=True)
class CurvePoint:
    """The applicants whom each side approves at one approval rate."""

    approval_rate: float
    model: Loans
    incumbent: Loans


@dataclass(frozen=True)
class IncumbentComparison:
    """A model against the incumbent, on the applicants whom the incumbent judged."""

    name: str
    higher: Higher | None
    """The direction of the incumbent's score. It is None for decisions and for a model."""
    direction_is_inferred: bool
    rows: int
    unjudged_rows: int
    """The rows that are left out, because the incumbent has no score or decision for them."""
    unknown_rows: int
    """Those of `rows` whose outcome is unknown."""
    is_parcelled: bool
    approval_rate: float
    rate_source: RateSource
    model: Side
    incumbent: Side
    both_approve: Loans
    swap_in: Loans
    """Approved by the model alone."""
    swap_out: Loans
    """Approved by the incumbent alone."""
    neither_approves: Loans
    gini_difference: Estimate | None
    """The model's Gini minus the incumbent's. It needs scores, and outcomes of both kinds."""
    curve: tuple[CurvePoint, ...]
    """Each tenth of approval rate that both sides can reach."""

    @property
    def rates_are_equal(self) -> bool:
        """False if knock-outs, referrals or fixed actions keep a side from the common rate."""
        return abs(self.model.approved.share - self.incumbent.approved.share) < _ROUNDING_ERROR


def compare_with_incumbent(
    actions: PolicyActions,
    incumbent: Incumbent,
    book: Book,
    approval_rate: float | None = None,
    model_approves: Flags | None = None,
) -> IncumbentComparison:
    """Count the swap sets at an equal approval rate, and the difference in Gini.

    The rate is the first of these that is known: `approval_rate`, the incumbent's own, that of
    `model_approves`, and `DEFAULT_APPROVAL_RATE`. Decisions can be compared only at their own rate.
    """
    judged = ~np.isnan(incumbent.queue)
    if not judged.any():
        raise DataError(f"the incumbent {incumbent.name!r} is missing in every row")
    book = _part(book, judged)
    rate, source = _common_rate(incumbent, judged, book, approval_rate, model_approves)
    ours, theirs = (_Queue(queue[judged], book) for queue in (actions.queue, incumbent.queue))
    (new, our_tie), (old, their_tie) = ours.approve(rate), theirs.approve(rate)
    # Both sides break their ties by the same draw, so that equal queues swap nobody.
    both = np.minimum(new, old)
    our_gini, their_gini, difference = _ginis(actions.risks, incumbent.risks, judged, book)
    reachable = [r for r in _CURVE_RATES.tolist() if ours.reaches(r) and theirs.reaches(r)]
    return IncumbentComparison(
        name=incumbent.name,
        higher=incumbent.higher,
        direction_is_inferred=incumbent.direction_is_inferred,
        rows=len(book),
        unjudged_rows=int((~judged).sum()),
        unknown_rows=int(np.isnan(book.bad).sum()),
        is_parcelled=book.parcelled is not None,
        approval_rate=rate,
        rate_source=source,
        model=Side(book.loans(new), our_tie, our_gini),
        incumbent=Side(book.loans(old), their_tie, their_gini),
        both_approve=book.loans(both),
        swap_in=book.loans(new - both),
        swap_out=book.loans(old - both),
        neither_approves=book.loans(1 - np.maximum(new, old)),
        gini_difference=difference,
        curve=tuple(map(CurvePoint, reachable, ours.fronts(reachable), theirs.fronts(reachable))),
    )


class _Queue:
    """Approves applicants from the front of a queue."""

    def __init__(self, queue: Floats, book: Book) -> None:
        self._book = book
        self._values, self._level = np.unique(queue, return_inverse=True)
        self._shares = np.bincount(self._level, book.weights) / book.total_weight
        self._before = self._shares.cumsum() - self._shares

    def reaches(self, rate: float) -> bool:
        lowest = self._shares[self._values == -np.inf].sum()
        highest = self._shares[self._values < np.inf].sum()
        return bool(lowest - _ROUNDING_ERROR <= rate <= highest + _ROUNDING_ERROR)

    def fronts(self, rates: list[float]) -> list[Loans]:
        """Those who are approved at each of these rates, all of which the queue `reaches`."""
        shares = np.r_[self._before, 1.0]
        running = (np.r_[0.0, np.bincount(self._level, own).cumsum()] for own in self._book.terms)
        totals = np.array([np.interp(rates, shares, own) for own in running])
        return [self._book.loans_from(own) for own in totals.T]

    def approve(self, rate: float) -> tuple[Floats, Tie | None]:
        """The share by which each applicant is approved, and the tie at the cut-off if any."""
        room = rate - self._before
        taken = np.where(room > self._shares - _ROUNDING_ERROR, 1.0, room / self._shares)
        taken[(room < _ROUNDING_ERROR) | (self._values == np.inf)] = 0
        taken[self._values == -np.inf] = 1
        tie = None
        for at in np.flatnonzero((taken > 0) & (taken < 1)):
            before, rows = float(self._before[at]), int((self._level == at).sum())
            # One applicant who straddles the rate is no tie.
            if rows > 1:
                tie = Tie(rows, float(taken[at]), before, before + float(self._shares[at]))
        return taken[self._level], tie


def _direction(name: str, scores: Floats, book: Book) -> Higher:
    rows = ~np.isnan(scores) & ~np.isnan(book.bad)
    found = gini(scores[rows], book.bad[rows] == 1, book.weights[rows])
    if found and found.low is not None and found.high is not None:
        if found.low > 0:
            return Higher.RISKIER
        if found.high < 0:
            return Higher.SAFER
    raise DataError(
        f"the outcomes do not show whether a higher {name!r} is safer or riskier; "
        "say which with --incumbent-higher"
    )


def _part(book: Book, rows: Flags) -> Book:
    if rows.all():
        return book
    arrays = {name: getattr(book, name) for name in Book.__dataclass_fields__}
    return replace(book, **{name: a[rows] for name, a in arrays.items() if a is not None})


def _common_rate(
    incumbent: Incumbent,
    judged: Flags,
    book: Book,
    given: float | None,
    model_approves: Flags | None,
) -> tuple[float, RateSource]:
    if given is not None and incumbent.risks is not None:
        check_share(given, "the approval rate")
        return given, RateSource.GIVEN
    for approved, source in (
        (incumbent.approved, RateSource.INCUMBENT),
        (model_approves, RateSource.MODEL),
    ):
        if approved is not None:
            return float(np.average(approved[judged], weights=book.weights)), source
    return DEFAULT_APPROVAL_RATE, RateSource.DEFAULT


def _ginis(
    ours: Floats, theirs: Floats | None, judged: Flags, book: Book
) -> tuple[Estimate | None, Estimate | None, Estimate | None]:
    """Each side's Gini and their difference, on the rows that have both scores and an outcome."""
    if theirs is None:
        return None, None, None
    ours, theirs = ours[judged], theirs[judged]
    rows = ~np.isnan([ours, theirs, book.bad]).any(axis=0)
    ours, theirs, outcome = ours[rows], theirs[rows], (book.bad[rows] == 1, book.weights[rows])
    return gini(ours, *outcome), gini(theirs, *outcome), gini_difference(ours, theirs, *outcome)
