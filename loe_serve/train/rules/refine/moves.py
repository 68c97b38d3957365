"""The changes that the search tries."""

import numpy as np

from loe_serve.train.rules.refine.guidance import (
    Guide,
    best_clause,
    gains_of_keeping,
    gains_of_splitting,
)
from loe_serve.train.rules.refine.native import Bits, Ints, below, compiled, inlined, uniform
from loe_serve.train.rules.refine.problem import Problem
from loe_serve.train.rules.refine.scoring import Goal
from loe_serve.train.rules.refine.state import (
    FEATURE,
    HIGH,
    LISTED,
    LOW,
    Rules,
    State,
    copy_rule,
    drop_clause,
    narrow,
    tidy_clause,
)

NUDGE, DROP_CLAUSE, RANDOM_CLAUSE, GUIDED_CLAUSE, DROP_RULE, SPLIT, CANDIDATE, NEW_RULE = range(8)
_SHARES = np.array([50, 6, 12, 14, 2, 8, 4, 4])
_MOVES = np.repeat(np.arange(len(_SHARES)), _SHARES)


@compiled
def propose(
    problem: Problem,
    goal: Goal,
    now: State,
    rules: Rules,
    candidates: Rules,
    guide: Guide,
    seed: Bits,
) -> tuple[int, int, bool]:
    """Changes `rules`, a copy of `now`'s. Gives the slots changed, and if it is worth a try."""
    count = 0
    for size in rules.sizes:
        count += size > 0
    move, slot = _MOVES[below(seed, len(_MOVES))], now.order[below(seed, count)]
    if not count and move < CANDIDATE:
        move = NEW_RULE
    if move < SPLIT:
        return slot, slot, _edit(problem, goal, now, rules, slot, move, guide, seed)
    # Mostly a free slot; otherwise the new rule takes an old one's place.
    has_room = count < len(now.order) and (not count or below(seed, 4) > 0)
    new = now.order[count if has_room else below(seed, count)]
    if move == SPLIT:
        return new, slot, _split(problem, goal, now, rules, slot, new, guide, seed)
    if move == CANDIDATE and len(candidates.sizes):
        copy_rule(candidates, below(seed, len(candidates.sizes)), rules, new)
        return new, new, True
    rules.sizes[new] = 0
    return new, new, _add_random_clause(problem, rules, new, seed)


@inlined
def _edit(
    problem: Problem,
    goal: Goal,
    now: State,
    rules: Rules,
    slot: int,
    move: int,
    guide: Guide,
    seed: Bits,
) -> bool:
    if move == NUDGE:
        return _nudge(problem, rules.clauses[slot, below(seed, rules.sizes[slot])], seed)
    if move == DROP_RULE:
        rules.sizes[slot] = 0
        return True
    freed = _make_room(rules, slot, move == DROP_CLAUSE or below(seed, 2) == 0, seed)
    if move == RANDOM_CLAUSE:
        return _add_random_clause(problem, rules, slot, seed)
    if move == GUIDED_CLAUSE:
        count = gains_of_keeping(problem, now, rules, slot, goal.rows, guide, seed)
        favourite = freed if below(seed, 3) == 0 else -1
        return narrow(
            rules, slot, *best_clause(problem, favourite, count, goal.clause_cost, guide, seed)
        )
    return True


@inlined
def _split(
    problem: Problem,
    goal: Goal,
    now: State,
    rules: Rules,
    parent: int,
    child: int,
    guide: Guide,
    seed: Bits,
) -> bool:
    """Gives a copy of a rule one more condition, and half of the time the rule its opposite.

    Only rules that do not overlap are sure to fire whatever their ranks.
    """
    copy_rule(now.rules, parent, rules, child)
    favourite = rules.clauses[child, below(seed, rules.sizes[child]), FEATURE]
    shortened = _make_room(rules, child, False, seed) >= 0
    count = gains_of_splitting(problem, now, rules, child, parent, goal.rows, guide, seed)
    feature, low, high, listed = best_clause(
        problem, favourite, count, goal.clause_cost, guide, seed
    )
    if not narrow(rules, child, feature, low, high, listed):
        return False
    bins = problem.bins[feature]
    if child == parent or shortened or 0 < low < high < bins or below(seed, 2):
        return True
    others = ~listed & ((1 << problem.listed[feature]) - 1)
    return narrow(rules, parent, feature, 0 if low else high, low if low else bins, others)


@inlined
def _make_room(rules: Rules, slot: int, always: bool, seed: Bits) -> int:
    """Drops a clause from a rule that is full, and gives its feature, or -1."""
    if not always and rules.sizes[slot] < rules.clauses.shape[1]:
        return -1
    index = below(seed, rules.sizes[slot])
    feature = int(rules.clauses[slot, index, FEATURE])
    drop_clause(rules, slot, index)
    return feature


@inlined
def _add_random_clause(problem: Problem, rules: Rules, slot: int, seed: Bits) -> bool:
    feature = below(seed, len(problem.bins))
    bins, listed = problem.bins[feature], 0
    edge = 1 + below(seed, bins - 1) if bins > 1 else bins
    low, high = (0, edge) if below(seed, 2) else (edge, bins)
    for cell in range(problem.listed[feature]):
        listed |= below(seed, 2) << cell
    return narrow(rules, slot, feature, low, high, listed)


@inlined
def _nudge(problem: Problem, clause: Ints, seed: Bits) -> bool:
    """Moves a bound, mostly by a little, or lists or unlists a value."""
    bins, listed = problem.bins[clause[FEATURE]], problem.listed[clause[FEATURE]]
    if listed and (not bins or below(seed, 4) == 0):
        clause[LISTED] ^= 1 << below(seed, listed)
        return tidy_clause(clause)
    is_low = below(seed, 2) == 0
    if (clause[LOW] == 0) != (clause[HIGH] == bins) and below(seed, 6):
        is_low = clause[LOW] > 0  # the bound that there is, more often than a second one
    step = int((bins + 1) ** (uniform(seed) ** 2))
    side, edge = LOW if is_low else HIGH, clause[LOW if is_low else HIGH]
    downward = edge == bins or (edge > 0 and below(seed, 2) == 0)
    clause[side] = min(max(edge - step if downward else edge + step, 0), bins)
    return tidy_clause(clause)
