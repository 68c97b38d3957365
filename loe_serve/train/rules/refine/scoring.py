"""The worth of a rule set, in nats, when resolved exactly as the service resolves it."""

from math import inf, log
from typing import NamedTuple

import numpy as np

from loe_serve.model.values import Floats
from loe_serve.train.rules.refine.native import Bits, compiled, inlined, popcount
from loe_serve.train.rules.refine.problem import Problem
from loe_serve.train.rules.refine.state import (
    FEATURE,
    HIGH,
    LISTED,
    LOW,
    Rules,
    State,
    copy_bits,
    take,
)

GAP = 2.0
"""What a row that no rule matches loses, beyond a blind guess."""
# In clauses: a range's second bound, and each value that a clause names.
SECOND_BOUND = 0.5
NAMED_VALUE = 0.15
SHADOW = 1.0
"""In clauses: matching all rows that earlier rules decide. It favours rules that hold alone."""
STARVED = -1
"""The label that `score` gives to a rule that decides too few rows."""


class Goal(NamedTuple):
    rows: Bits
    """The rows to learn from."""
    row_count: int
    min_rows: int
    clause_cost: float


class Ledger(NamedTuple):
    """Working space, and each slot's last tally with its worth, to spare the logarithms."""

    free: Bits
    sums: Floats
    keys: Floats
    tallies: Floats
    worths: Floats


def new_ledger(problem: Problem, slots: int) -> Ledger:
    free = np.zeros_like(problem.everyone)
    tallies = np.zeros((slots, problem.width))
    return Ledger(free, np.zeros(problem.width), np.zeros((slots, 2)), tallies, np.zeros(slots))


@inlined
def weight_of(problem: Problem, sums: Floats) -> float:
    weight = sums[0]
    for label in range(1, problem.classes):
        weight += sums[label]
    return float(weight)


@inlined
def majority(problem: Problem, sums: Floats) -> int:
    best = 0
    for label in range(1, problem.classes):
        if sums[label] > sums[best]:
            best = label
    return best


@inlined
def worth_under(problem: Problem, learned: Floats, sums: Floats) -> float:
    """The worth of the rows in `sums`, if answered by a rule that decided the rows in `learned`."""
    weight = weight_of(problem, learned)
    if not problem.classes:
        worth = -sums[-1]  # minus the squared error
        for column in range(1, problem.width - 1):
            mean = learned[column] / weight
            worth += mean * (2 * sums[column] - mean * sums[0])
        return float(worth)
    if problem.taught:
        second, risk = sums[2], (learned[2] + 0.5) / (weight + 1)
        first = sums[0] + sums[1] - second
        right = second if majority(problem, learned) else first
        return float(problem.right_answer * right + second * log(risk) + first * log(1 - risk))
    worth = problem.right_answer * sums[majority(problem, learned)]
    for label in range(problem.classes):
        if sums[label]:
            worth += sums[label] * log((learned[label] + 1 / problem.classes) / (weight + 1))
    return float(worth)


@inlined
def worth_unmatched(problem: Problem, sums: Floats) -> float:
    if problem.classes:
        return -weight_of(problem, sums) * (log(problem.classes) + GAP)
    return float(-sums[-1] - GAP * sums[0])


@inlined
def complexity(problem: Problem, rules: Rules, slot: int) -> float:
    total = 0.0
    for index in range(rules.sizes[slot]):
        clause = rules.clauses[slot, index]
        bins, named = problem.bins[clause[FEATURE]], popcount(np.uint64(clause[LISTED]))
        if not bins:
            named = min(named, problem.listed[clause[FEATURE]] - named)
        total += 1 + NAMED_VALUE * named + SECOND_BOUND * (0 < clause[LOW] < clause[HIGH] < bins)
    return total


@compiled
def score(problem: Problem, goal: Goal, state: State, ledger: Ledger) -> tuple[float, int]:
    """The set's worth less its cost, or -inf and the slot at fault (-1 if none alone is).

    It also brings `state.order` and `state.decided` up to date.
    """
    count = _rank(problem, state, ledger.keys)
    copy_bits(goal.rows, ledger.free)
    total, left = 0.0, goal.row_count
    for slot in state.order[:count]:
        decided = state.decided[slot]
        rows = take(problem, state.match[slot], ledger.free, decided)
        # A rule for every row would be a default that hides behind an idle clause.
        if state.matched_rows[slot] == goal.row_count:
            return -inf, -1
        if rows < goal.min_rows:
            state.rules.labels[slot] = STARVED
        if majority(problem, decided) != state.rules.labels[slot]:
            return -inf, slot
        changed = False
        for column in range(problem.width):
            changed |= ledger.tallies[slot, column] != decided[column]
            ledger.tallies[slot, column] = decided[column]
        if changed:
            ledger.worths[slot] = worth_under(problem, decided, decided)
        shadowed = SHADOW * (state.matched_rows[slot] - rows) / goal.row_count
        cost = complexity(problem, state.rules, slot) + shadowed
        total += ledger.worths[slot] - goal.clause_cost * cost
        left -= rows
    if left:
        take(problem, goal.rows, ledger.free, ledger.sums)
        total += worth_unmatched(problem, ledger.sums)
    return total, -1


@inlined
def _rank(problem: Problem, state: State, keys: Floats) -> int:
    count = 0
    for slot in range(len(state.order)):
        keys[slot, 0], keys[slot, 1] = inf, 0.0
        if state.rules.sizes[slot]:
            count += 1
            sums = state.matched[slot]
            weight = weight_of(problem, sums)
            if problem.classes:
                fault = -sums[state.rules.labels[slot]] / weight
            else:  # rounded, so that rules with no variance tie
                fault = np.rint(-worth_under(problem, sums, sums) / weight * 1e12)
            keys[slot, 0], keys[slot, 1] = (fault if weight else 0.0), -weight
    order = state.order
    for place in range(1, len(order)):  # an insertion sort, since a move hardly changes the order
        slot, key = order[place], (keys[order[place], 0], keys[order[place], 1], order[place])
        while place and key < (
            keys[order[place - 1], 0],
            keys[order[place - 1], 1],
            order[place - 1],
        ):
            order[place] = order[place - 1]
            place -= 1
        order[place] = slot
    return count
