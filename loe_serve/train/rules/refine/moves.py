"""The random changes to a rule set that the search tries.

A move edits `rules`, which starts as a copy of `current.rules`. It reports False if the result is
not worth scoring, because a clause had no room or can hold for no value.
"""

import numpy as np

from loe_serve.train.rules.refine.guidance import (
    GainBuffers,
    best_clause,
    gains_of_keeping,
    gains_of_splitting,
)
from loe_serve.train.rules.refine.native import (
    Ints,
    RandomState,
    compiled,
    inlined,
    random_below,
    uniform,
)
from loe_serve.train.rules.refine.scoring import Objective
from loe_serve.train.rules.refine.search_data import SearchData
from loe_serve.train.rules.refine.state import (
    FEATURE,
    HIGH,
    LISTED,
    LOW,
    OTHERWISE,
    PackedRules,
    SearchState,
    add_clause,
    copy_rule,
    drop_clause,
    normalise_clause,
)

# The moves before SPLIT edit one rule, and the others add one. Those from CANDIDATE on also work
# on an empty set.
NUDGE, DROP_CLAUSE, RANDOM_CLAUSE, GUIDED_CLAUSE, DROP_RULE, SPLIT, CANDIDATE, NEW_RULE = range(8)
_PERCENTAGES = {
    NUDGE: 48,  # move a bound, or add or remove a listed value
    DROP_CLAUSE: 6,
    RANDOM_CLAUSE: 12,  # add a random clause, perhaps in place of another
    GUIDED_CLAUSE: 14,  # the same, with a clause from `guidance`
    DROP_RULE: 2,
    SPLIT: 8,  # add a narrower copy of a rule
    CANDIDATE: 4,  # add one of the leagues' rules
    NEW_RULE: 6,  # add a rule of one clause, which is random or takes rows from "otherwise"
}
_MOVES = np.repeat(list(_PERCENTAGES), list(_PERCENTAGES.values()))


@compiled
def propose(
    data: SearchData,
    objective: Objective,
    current: SearchState,
    rules: PackedRules,
    candidates: PackedRules,
    buffers: GainBuffers,
    rng: RandomState,
) -> tuple[int, int, bool]:
    """Make one random move.

    Returns the two slots that may have changed (often the same), and whether to score the result.
    """
    count = 0
    for size in rules.sizes:
        count += size > 0
    move, slot = _MOVES[random_below(rng, len(_MOVES))], current.order[random_below(rng, count)]
    if not count and move < CANDIDATE:
        move = NEW_RULE
    if move < SPLIT:
        return slot, slot, _edit(data, objective, current, rules, slot, move, buffers, rng)
    # A new rule takes a free slot three times in four, if there is one. Otherwise it replaces one.
    takes_free_slot = count < len(current.order) and (not count or random_below(rng, 4) > 0)
    new = current.order[count if takes_free_slot else random_below(rng, count)]
    if move == SPLIT:
        return new, slot, _split(data, objective, current, rules, slot, new, buffers, rng)
    if move == CANDIDATE and len(candidates.sizes):
        copy_rule(candidates, random_below(rng, len(candidates.sizes)), rules, new)
        return new, new, True
    rules.sizes[new] = 0
    if random_below(rng, 2):
        return new, new, _add_random_clause(data, rules, new, rng)
    rows = gains_of_splitting(data, current, rules, new, OTHERWISE, objective.rows, buffers, rng)
    clause = best_clause(data, -1, rows, objective.clause_cost, buffers, rng)
    return new, new, add_clause(rules, new, *clause)


@inlined
def _edit(
    data: SearchData,
    objective: Objective,
    current: SearchState,
    rules: PackedRules,
    slot: int,
    move: int,
    buffers: GainBuffers,
    rng: RandomState,
) -> bool:
    """Make one of the moves that change a single rule."""
    if move == NUDGE:
        return _nudge(data, rules.clauses[slot, random_below(rng, rules.sizes[slot])], rng)
    if move == DROP_RULE:
        rules.sizes[slot] = 0
        return True
    dropped = _make_room(rules, slot, move == DROP_CLAUSE or random_below(rng, 2) == 0, rng)
    if move == RANDOM_CLAUSE:
        return _add_random_clause(data, rules, slot, rng)
    if move == GUIDED_CLAUSE:
        count = gains_of_keeping(data, current, rules, slot, objective.rows, buffers, rng)
        first_feature = dropped if random_below(rng, 3) == 0 else -1
        clause = best_clause(data, first_feature, count, objective.clause_cost, buffers, rng)
        return add_clause(rules, slot, *clause)
    return True


@inlined
def _split(
    data: SearchData,
    objective: Objective,
    current: SearchState,
    rules: PackedRules,
    parent: int,
    child: int,
    buffers: GainBuffers,
    rng: RandomState,
) -> bool:
    """Copy the rule in `parent` to `child`, and add a guided clause to the copy.

    Half of the time the parent gets the opposite clause, as in a split of a tree. The two rules
    then do not overlap, so each keeps its rows whichever ranks first.
    """
    copy_rule(current.rules, parent, rules, child)
    first_feature = rules.clauses[child, random_below(rng, rules.sizes[child]), FEATURE]
    shortened = _make_room(rules, child, False, rng) >= 0
    count = gains_of_splitting(data, current, rules, child, parent, objective.rows, buffers, rng)
    feature, low, high, listed = best_clause(
        data, first_feature, count, objective.clause_cost, buffers, rng
    )
    if not add_clause(rules, child, feature, low, high, listed):
        return False
    bins = data.bin_counts[feature]
    # No single clause is the opposite of a range with two bounds.
    if child == parent or shortened or 0 < low < high < bins or random_below(rng, 2):
        return True
    others = ~listed & ((1 << data.listed_counts[feature]) - 1)
    return add_clause(rules, parent, feature, 0 if low else high, low if low else bins, others)


@inlined
def _make_room(rules: PackedRules, slot: int, always: bool, rng: RandomState) -> int:
    """Drop a random clause if the rule is full or `always` is set. Returns its feature, or -1."""
    if not always and rules.sizes[slot] < rules.clauses.shape[1]:
        return -1
    index = random_below(rng, rules.sizes[slot])
    feature = int(rules.clauses[slot, index, FEATURE])
    drop_clause(rules, slot, index)
    return feature


@inlined
def _add_random_clause(data: SearchData, rules: PackedRules, slot: int, rng: RandomState) -> bool:
    """Add a clause on a random feature, with one random bound and random listed values."""
    feature = random_below(rng, len(data.bin_counts))
    bins, listed = data.bin_counts[feature], 0
    edge = 1 + random_below(rng, bins - 1) if bins > 1 else bins
    low, high = (0, edge) if random_below(rng, 2) else (edge, bins)
    for cell in range(data.listed_counts[feature]):
        listed |= random_below(rng, 2) << cell
    return add_clause(rules, slot, feature, low, high, listed)


@inlined
def _nudge(data: SearchData, clause: Ints, rng: RandomState) -> bool:
    """Move one bound of a clause, usually by a few bins, or add or remove one listed value."""
    bins, listed = data.bin_counts[clause[FEATURE]], data.listed_counts[clause[FEATURE]]
    if listed and (not bins or random_below(rng, 4) == 0):
        clause[LISTED] ^= 1 << random_below(rng, listed)
        return normalise_clause(clause)
    is_low = random_below(rng, 2) == 0
    # If the range has one bound, usually move that bound and do not add a second.
    if (clause[LOW] == 0) != (clause[HIGH] == bins) and random_below(rng, 6):
        is_low = clause[LOW] > 0
    step = int((bins + 1) ** (uniform(rng) ** 2))
    side = LOW if is_low else HIGH
    edge = clause[side]
    downward = edge == bins or (edge > 0 and random_below(rng, 2) == 0)
    clause[side] = min(max(edge - step if downward else edge + step, 0), bins)
    return normalise_clause(clause)
