"""The places to which each of a model's cut-offs can move, and what it would do there."""

from dataclasses import dataclass, replace

import numpy as np

from loe_serve.evaluation.book import Book
from loe_serve.evaluation.policy_actions import PolicyActions
from loe_serve.evaluation.strategy import Strategy, StrategyPoint
from loe_serve.model.columns import Columns
from loe_serve.model.decisions import Decisions
from loe_serve.model.model import Model

_MOST_STOPS = 200


@dataclass(frozen=True)
class CurveStop:
    """A pair of cut-offs, and the approval rates at which the curve draws them."""

    point: StrategyPoint
    """The cut-offs and their figures. The approval cut-off is drawn at this approval rate."""
    decline_place: float
    """Where the decline cut-off is drawn: the approval rate if everyone up to it were approved."""


class ApprovalCurve:
    """A model's approval curve on a book. Applicants of weight 0 are left out."""

    def __init__(self, model: Model, columns: Columns, decisions: Decisions, book: Book) -> None:
        every, rows = PolicyActions.of(model, columns, decisions), np.flatnonzero(book.weights)
        actions = PolicyActions(every.risks[rows], every.approved[:, rows], every.referred[:, rows])
        if len(rows) < len(book):
            optional = (book.gains, book.losses, book.parcelled)
            kept = (None if own is None else own[rows] for own in optional)
            book = Book(book.bad[rows], book.weights[rows], *kept)
        scores = None if decisions.scores is None else decisions.scores[rows]
        self.strategy = Strategy(actions, book, model, scores)

    @property
    def current(self) -> CurveStop | None:
        """Where the model's own cut-offs are, if it has any."""
        point = self.strategy.current
        return self._stop(point) if point else None

    def approval_stops(self) -> tuple[CurveStop, ...]:
        """The places to which the approval cut-off can move, the strictest first.

        Where it would pass the decline cut-off, that one moves with it.
        """
        return tuple(map(self._stop, self.strategy.points(_MOST_STOPS)))

    def decline_stops(self) -> tuple[CurveStop, ...]:
        """The places to which the decline cut-off can move, the strictest first.

        Where it would pass the approval cut-off, that one moves with it.
        """
        return tuple(map(self._stop, self.strategy.decline_points(_MOST_STOPS)))

    def _stop(self, point: StrategyPoint) -> CurveStop:
        raised = replace(point.cut_offs, approve_up_to=point.cut_offs.decline_from)
        return CurveStop(point, self.strategy.at(raised).approval_rate)
