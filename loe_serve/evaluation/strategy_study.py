"""A model's cut-offs on one book, the choice among them, and the comparison with the incumbent."""

from dataclasses import dataclass

import numpy as np

from loe_serve.errors import DataError
from loe_serve.evaluation.book import Book
from loe_serve.evaluation.incumbent import Incumbent, IncumbentComparison, compare_with_incumbent
from loe_serve.evaluation.policy_actions import PolicyActions
from loe_serve.evaluation.strategy import Strategy, StrategyPoint
from loe_serve.model.columns import Columns
from loe_serve.model.model import Model

_MOST_POINTS = 20


@dataclass(frozen=True)
class Goal:
    """What the cut-offs are chosen for. At most one of the first three may be given."""

    approval_rate: float | None = None
    bad_rate: float | None = None
    best_profit: bool = False
    referral_rate: float | None = None
    """The most to refer. By default the model's decline cut-off is kept where it can be."""

    def __post_init__(self) -> None:
        if (self.approval_rate is not None) + (self.bad_rate is not None) + self.best_profit > 1:
            raise DataError("give only one of --approval-rate, --bad-rate and --best-profit")

    @property
    def text(self) -> str:
        """The goal in words, such as "the best profit". It is empty if nothing is to be chosen."""
        if self.approval_rate is not None:
            return f"an approval rate of {100 * self.approval_rate:g}%"
        if self.bad_rate is not None:
            return f"a bad rate of at most {100 * self.bad_rate:g}%"
        return "the best profit" if self.best_profit else ""

    def choose(self, strategy: Strategy) -> StrategyPoint | None:
        """The cut-offs that meet the goal, if it names one."""
        if self.approval_rate is not None:
            return strategy.for_approval_rate(self.approval_rate)
        if self.bad_rate is not None:
            return strategy.for_bad_rate(self.bad_rate)
        return strategy.for_best_profit() if self.best_profit else None


@dataclass(frozen=True)
class StrategyStudy:
    """Everything that `loe strategy` shows."""

    rows: int
    unknown_rows: int
    has_profit: bool
    is_parcelled: bool
    points: tuple[StrategyPoint, ...]
    """From the strictest cut-off on. They include the three points below."""
    current: StrategyPoint | None
    """What the model's own cut-offs do, if it has any."""
    most_profitable: StrategyPoint | None
    """It is None without gains and losses, and if no cut-off makes a profit."""
    goal: Goal
    chosen: StrategyPoint | None
    nearest_rates: tuple[float, ...]
    """For a target approval rate, the rates on either side of it that a cut-off can give."""
    incumbent: IncumbentComparison | None


def study_strategy(
    model: Model,
    columns: Columns,
    book: Book,
    goal: Goal | None = None,
    incumbent: Incumbent | None = None,
    *,
    every_cut_off: bool = False,
) -> StrategyStudy:
    """Try a model's cut-offs on the applicants in `columns`, whose outcomes are in `book`.

    Unless `every_cut_off` is set, a model with over 20 cut-offs gets one for each 5% approved.
    """
    goal, decisions = goal or Goal(), model.decide_table(columns)
    actions = PolicyActions.of(model, columns, decisions)
    strategy = Strategy(actions, book, model, decisions.scores, goal.referral_rate)
    current, chosen, best = strategy.current, goal.choose(strategy), strategy.most_profitable
    listed = (*strategy.points(None if every_cut_off else _MOST_POINTS), best, chosen, current)
    points = {point.cut_offs: point for point in listed if point}
    # A listed cut-off that acts just as the current one does would only repeat its line.
    if current:
        repeats = (p for p in listed if p and p not in (current, chosen, best))
        for point in repeats:
            if (point.approved, point.referral_rate) == (current.approved, current.referral_rate):
                del points[point.cut_offs]
    comparison = None
    if incumbent:
        in_force = chosen or current
        approves = actions.approved_at(in_force.cut_offs) if in_force else None
        comparison = compare_with_incumbent(actions, incumbent, book, model_approves=approves)
    return StrategyStudy(
        rows=len(book),
        unknown_rows=int(np.isnan(book.bad).sum()),
        has_profit=book.gains is not None,
        is_parcelled=book.parcelled is not None,
        points=tuple(sorted(points.values(), key=lambda p: (p.approval_rate, p.referral_rate))),
        current=current,
        most_profitable=best,
        goal=goal,
        chosen=chosen,
        nearest_rates=() if goal.approval_rate is None else strategy.around(goal.approval_rate),
        incumbent=comparison,
    )
