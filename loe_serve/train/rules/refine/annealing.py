"""Simulated annealing, and the sweep that removes whatever earns nothing."""

from math import inf, log
from typing import NamedTuple

import numpy as np

from loe_serve.train.rules.refine.guidance import Guide, new_guide
from loe_serve.train.rules.refine.monotone import is_monotone
from loe_serve.train.rules.refine.moves import propose
from loe_serve.train.rules.refine.native import Bits, compiled, entry_point, inlined, uniform
from loe_serve.train.rules.refine.problem import Problem
from loe_serve.train.rules.refine.scoring import (
    STARVED,
    Goal,
    Ledger,
    majority,
    new_ledger,
    score,
    worth_under,
    worth_unmatched,
)
from loe_serve.train.rules.refine.state import (
    FEATURE,
    HIGH,
    LISTED,
    LOW,
    Rules,
    State,
    copy_bits,
    copy_of,
    copy_rule,
    copy_slot,
    drop_clause,
    match_rule,
    new_state,
    refresh,
    take,
    tidy_clause,
)

_REPAIRS = 2
# The ways to simplify a clause. From 0 up, a change lists or unlists that cell.
_DROP_RANGE, _DROP_CLAUSE, _DROP_LOW, _DROP_HIGH = range(-4, 0)


class Schedule(NamedTuple):
    moves: int
    hot: float
    cold: float


class _Work(NamedTuple):
    now: State
    trial: State
    ledger: Ledger
    guide: Guide
    constrained: bool


class Search:
    """One run over one set of rows. The rules that it starts from need not be valid there."""

    def __init__(self, problem: Problem, goal: Goal, start: Rules, seed: int) -> None:
        self._problem, self._goal = problem, goal
        self._seed = np.array([seed], dtype=np.uint64)
        self._work = _Work(
            new_state(problem, start),
            new_state(problem, start),
            new_ledger(problem, len(start.sizes)),
            new_guide(problem),
            bool(problem.directions.any()),
        )
        self.score = _settle(problem, goal, self._work)

    @property
    def rules(self) -> Rules:
        """A copy, in firing order."""
        now = self._work.now
        return copy_of(Rules(*(array[now.order] for array in now.rules)))

    def holds(self, start: Rules) -> bool:
        """Whether every rule that it started from is still there, under its own label."""
        now = self._work.now.rules
        same_labels = (now.labels == start.labels) | (start.sizes == 0)
        return bool((same_labels & (now.sizes == start.sizes)).all())

    def anneal(self, candidates: Rules, schedule: Schedule, clause_cost: float) -> None:
        self._goal = self._goal._replace(clause_cost=clause_cost)
        moves, hot, cold = schedule
        _anneal(self._problem, self._goal, self._work, candidates, moves, hot, cold, self._seed)
        self.simplify()

    def simplify(self) -> None:
        self.score = _sweep(self._problem, self._goal, self._work)

    def worth_on(self, rows: Bits) -> float:
        """What the rules, as they were learned, earn on other rows.

        Soft labels give the steadier verdict and true labels the honest one, so both count.
        """
        views = self._problem, self._problem._replace(taught=False)
        return sum(_worth_on(view, self._work, rows) for view in views)


@entry_point
def _anneal(
    problem: Problem,
    goal: Goal,
    work: _Work,
    candidates: Rules,
    moves: int,
    hot: float,
    cold: float,
    seed: Bits,
) -> None:
    current = score(problem, goal, work.now, work.ledger)[0]
    temperature, cooling = hot, (cold / hot) ** (1 / max(moves, 1))
    for _ in range(moves):
        temperature *= cooling
        slot, other, sound = propose(
            problem, goal, work.now, work.trial.rules, candidates, work.guide, seed
        )
        if sound:
            bar = current + temperature * log(1 - uniform(seed))
            current = _attempt(problem, goal, work, slot, other, current, bar)
        else:
            copy_rule(work.now.rules, slot, work.trial.rules, slot)
            copy_rule(work.now.rules, other, work.trial.rules, other)


@compiled
def _attempt(
    problem: Problem, goal: Goal, work: _Work, slot: int, other: int, current: float, bar: float
) -> float:
    """Keeps the trial's change to one or two slots if it scores above the bar. Gives the score."""
    now, trial = work.now, work.trial
    refresh(problem, trial, slot, goal.rows, work.guide.spare)
    if other != slot:
        refresh(problem, trial, other, goal.rows, work.guide.spare)
    value = _score_repaired(problem, goal, work)
    kept = value > bar and (not work.constrained or is_monotone(problem, trial))
    winner, loser = (trial, now) if kept else (now, trial)
    for each in range(len(now.order)):
        loser.rules.sizes[each] = winner.rules.sizes[each]
        loser.rules.labels[each] = winner.rules.labels[each]
        loser.order[each] = winner.order[each]
        for column in range(problem.width if kept else 0):
            now.decided[each, column] = trial.decided[each, column]
    copy_slot(winner, loser, slot)
    if other != slot:
        copy_slot(winner, loser, other)
    return value if kept else current


@inlined
def _score_repaired(problem: Problem, goal: Goal, work: _Work) -> float:
    """Drops a rule that decides too few rows, and relabels one that is outvoted.

    Either changes what the other rules decide, so it may take a few rounds, or fail.
    """
    rules = work.trial.rules
    for _ in range(1 + _REPAIRS):
        value, faulty = score(problem, goal, work.trial, work.ledger)
        if faulty < 0:
            break
        if rules.labels[faulty] == STARVED:
            rules.sizes[faulty] = 0
        rules.labels[faulty] = majority(problem, work.trial.decided[faulty])
    return value


@entry_point
def _settle(problem: Problem, goal: Goal, work: _Work) -> float:
    """Makes the starting rules valid on these rows: all together, or else as many as will fit."""
    now, trial = work.now, work.trial
    slots = len(now.order)
    for slot in range(slots):
        refresh(problem, trial, slot, goal.rows, work.guide.spare)
        copy_slot(trial, now, slot)
    value = _attempt(problem, goal, work, slots - 1, slots - 1, -inf, -inf)
    if value > -inf:
        return value
    sizes = work.guide.places
    for slot in range(slots):
        sizes[slot], now.rules.sizes[slot], trial.rules.sizes[slot] = now.rules.sizes[slot], 0, 0
    value = score(problem, goal, now, work.ledger)[0]
    for slot in range(slots):
        trial.rules.sizes[slot] = sizes[slot]
        value = _attempt(problem, goal, work, slot, slot, value, -inf)
    return value


@entry_point
def _sweep(problem: Problem, goal: Goal, work: _Work) -> float:
    """Tries every simplification until none pays: of rules, clauses, bounds and listed values."""
    rules = work.trial.rules
    current, before = score(problem, goal, work.now, work.ledger)[0], -inf
    while current > before:
        before = current
        for slot in range(len(rules.sizes)):
            rules.sizes[slot] = 0
            current = _attempt(problem, goal, work, slot, slot, current, current + 1e-9)
            for index in range(rules.clauses.shape[1]):
                for change in range(
                    _DROP_RANGE, problem.listed[rules.clauses[slot, index, FEATURE]]
                ):
                    if index < rules.sizes[slot] and _simplify(problem, rules, slot, index, change):
                        current = _attempt(problem, goal, work, slot, slot, current, current + 1e-9)
                    else:
                        copy_rule(work.now.rules, slot, rules, slot)
    return current


@compiled
def _simplify(problem: Problem, rules: Rules, slot: int, index: int, change: int) -> bool:
    clause = rules.clauses[slot, index]
    if change == _DROP_CLAUSE:
        drop_clause(rules, slot, index)
        return True
    if change == _DROP_RANGE:
        clause[HIGH] = 0
    elif change == _DROP_LOW:
        clause[LOW] = 0
    elif change == _DROP_HIGH:
        clause[HIGH] = problem.bins[clause[FEATURE]]
    elif change < problem.listed[clause[FEATURE]]:
        clause[LISTED] ^= 1 << change
    return tidy_clause(clause)


@entry_point
def _worth_on(problem: Problem, work: _Work, rows: Bits) -> float:
    now, free, sums = work.now, work.ledger.free, work.ledger.sums
    copy_bits(rows, free)
    worth = 0.0
    for slot in now.order:
        if now.rules.sizes[slot]:
            match_rule(problem, now.rules, slot, rows, work.guide.reach, work.guide.spare)
            take(problem, work.guide.reach, free, sums)
            worth += worth_under(problem, now.decided[slot], sums)
    take(problem, rows, free, sums)
    return worth + worth_unmatched(problem, sums)
