"""The score that the search maximises: how well a rule set fits the rows, less its complexity.

    score = sum(fit of each row) - clause_cost * sum(complexity + overlap of each rule)
            - oddity_cost * sum(oddities of each rule)

Rules are ranked and resolved as the service does it. The *fit* of a row of weight 1 is:

- for a classifier, `log(p) + accuracy_reward * correct`, where `p` is the probability that the
  deciding rule gives to the row's class, and `correct` is 1 if the rule predicts that class;
- for a regression, minus the squared error of the standardised target.

The rows that no rule matches are decided by the "otherwise" rule, which costs nothing.
"""

from math import inf, log
from typing import NamedTuple

import numpy as np

from loe_serve.model.values import Floats
from loe_serve.train.rules.refine.native import Bits, Ints, compiled, inlined, popcount
from loe_serve.train.rules.refine.search_data import SearchData
from loe_serve.train.rules.refine.state import (
    FEATURE,
    HIGH,
    LISTED,
    LOW,
    OTHERWISE,
    SearchState,
    copy_bits,
    take_rows,
)

# A bound or a list of categories that leaves out less than this share of the rows is a carve-out.
_CARVE_OUT_SHARE = 0.02
# In a list of categories, each value after the first few is this much of an oddity.
_SHORT_LIST = 3
_ODDITY_OF_A_VALUE = 0.25

# The next three costs are in units of one plain clause.
SECOND_BOUND_COST = 0.5
"""For a range that has both a lower and an upper bound."""
LISTED_VALUE_COST = 0.15
"""For each value that a clause names."""
_OVERLAP_COST = 1.0
"""Multiplies the share of all rows that a rule matches but does not decide. It favours rules that
are true on their own, without the rules ahead of them."""

TOO_FEW_ROWS = -1
"""`score` sets a rule's label to this if the rule decides fewer than `min_rows` rows."""


class Objective(NamedTuple):
    """What one search optimises: the rows that it learns from, and its limit and cost."""

    rows: Bits
    row_count: int
    min_rows: int
    clause_cost: float
    oddity_cost: float = 0.0


class ScoreBuffers(NamedTuple):
    """The working space of `score`."""

    free: Bits
    """The rows that no rule has decided yet."""
    tally: Floats
    rank_keys: Floats
    """(slots, 2): the keys that the rules are sorted by."""
    last_tallies: Floats
    last_fits: Floats
    """The fit of each slot's last tally. Most tallies stay the same, and logarithms are slow."""


def new_score_buffers(data: SearchData, slots: int) -> ScoreBuffers:
    return ScoreBuffers(
        free=np.zeros_like(data.all_rows),
        tally=np.zeros(data.tally_width),
        rank_keys=np.zeros((slots, 2)),
        last_tallies=np.zeros((slots, data.tally_width)),
        last_fits=np.zeros(slots),
    )


@inlined
def weight_of(data: SearchData, tally: Floats) -> float:
    """The total weight of the rows in a tally."""
    weight = tally[0]
    for label in range(1, data.classes):
        weight += tally[label]
    return float(weight)


@inlined
def majority(data: SearchData, tally: Floats) -> int:
    """The class with the most weight in a tally. The first wins a tie, and a regression gives 0."""
    best = 0
    for label in range(1, data.classes):
        if tally[label] > tally[best]:
            best = label
    return best


@inlined
def fit_under_rule(data: SearchData, learned: Floats, tally: Floats) -> float:
    """The fit of the rows in `tally`, if a rule trained on the rows in `learned` answers them."""
    weight = weight_of(data, learned)
    if not data.classes:
        # -sum(w * (y - mean) ** 2), expanded so that it needs only the tally's sums.
        fit = -tally[-1]
        for column in range(1, data.tally_width - 1):
            mean = learned[column] / weight
            fit += mean * (2 * tally[column] - mean * tally[0])
        return float(fit)
    if data.has_soft_labels:
        # A row counts partly for the first class and partly for the second.
        second, risk = tally[2], (learned[2] + 0.5) / (weight + 1)
        first = tally[0] + tally[1] - second
        correct = second if majority(data, learned) else first
        return float(data.accuracy_reward * correct + second * log(risk) + first * log(1 - risk))
    fit = data.accuracy_reward * tally[majority(data, learned)]
    for label in range(data.classes):
        if tally[label]:
            fit += tally[label] * log((learned[label] + 1 / data.classes) / (weight + 1))
    return float(fit)


@inlined
def _named_values(data: SearchData, clause: Ints) -> int:
    """The number of values that a clause names when it is printed."""
    feature, listed = clause[FEATURE], clause[LISTED]
    cells, extra = data.listed_counts[feature], data.extra_values[feature]
    named = popcount(np.uint64(listed)) + (extra if extra and listed >> (cells - 1) else 0)
    if data.bin_counts[feature]:
        return int(named)
    return int(min(named, cells + extra - named))  # a long list prints as what it leaves out


@inlined
def complexity(data: SearchData, clause: Ints) -> float:
    """How much there is to read in a clause, in units of one plain clause."""
    has_two_bounds = 0 < clause[LOW] < clause[HIGH] < data.bin_counts[clause[FEATURE]]
    named = _named_values(data, clause)
    return float(1 + LISTED_VALUE_COST * named + SECOND_BOUND_COST * has_two_bounds)


@inlined
def oddities(data: SearchData, clause: Ints) -> float:
    """Count what a reader would question: a second bound, a carve-out of few rows, a long list."""
    bins, first = data.bin_counts[clause[FEATURE]], data.first_bitset[clause[FEATURE]]
    low, high, shares = clause[LOW], clause[HIGH], data.bitset_shares
    below, above = shares[first + low], shares[first + bins] - shares[first + high]
    count = _ODDITY_OF_A_VALUE * max(0, _named_values(data, clause) - _SHORT_LIST)
    count += 0 < low < high < bins
    count += low > 0 and below < _CARVE_OUT_SHARE
    count += 0 < high < bins and above < _CARVE_OUT_SHARE
    if low == 0 and high == bins:  # it leaves out only listed values
        left_out = 0.0
        for cell in range(data.listed_counts[clause[FEATURE]]):
            left_out += 0.0 if clause[LISTED] >> cell & 1 else shares[first + 1 + bins + cell]
        count += left_out < _CARVE_OUT_SHARE
    return float(count)


@compiled
def score(
    data: SearchData, objective: Objective, state: SearchState, buffers: ScoreBuffers
) -> tuple[float, int]:
    """Score a rule set, and bring `state.order` and `state.decided` up to date.

    Returns the score and -1. An invalid set scores -inf. If the fault can be repaired, the second
    result is then the slot of a rule that decides too few rows, or whose label is not the majority.
    """
    rule_count = _rank(data, state, buffers.rank_keys)
    copy_bits(objective.rows, buffers.free)
    total, rows_left = 0.0, objective.row_count
    for slot in state.order[:rule_count]:
        decided = state.decided[slot]
        rows = take_rows(data, state.matches[slot], buffers.free, decided)
        # A rule that matches every row would print clauses that mean nothing.
        if state.matched_counts[slot] == objective.row_count:
            return -inf, -1
        if rows < objective.min_rows:
            state.rules.labels[slot] = TOO_FEW_ROWS
        if majority(data, decided) != state.rules.labels[slot]:
            return -inf, slot
        changed = False
        for column in range(data.tally_width):
            changed |= buffers.last_tallies[slot, column] != decided[column]
            buffers.last_tallies[slot, column] = decided[column]
        if changed:
            buffers.last_fits[slot] = fit_under_rule(data, decided, decided)
        overlap = _OVERLAP_COST * (state.matched_counts[slot] - rows) / objective.row_count
        total += buffers.last_fits[slot] - objective.clause_cost * overlap
        for clause in state.rules.clauses[slot, : state.rules.sizes[slot]]:
            total -= objective.clause_cost * complexity(data, clause)
            total -= objective.oddity_cost * oddities(data, clause)
        rows_left -= rows
    if rule_count and rows_left < objective.min_rows:
        # The last rule is a default in disguise. Dropping it gives its rows to "otherwise".
        last = state.order[rule_count - 1]
        state.rules.labels[last] = TOO_FEW_ROWS
        return -inf, last
    remaining = state.decided[OTHERWISE]
    take_rows(data, objective.rows, buffers.free, remaining)
    return total + fit_under_rule(data, remaining, remaining), -1


@inlined
def _rank(data: SearchData, state: SearchState, keys: Floats) -> int:
    """Sort `state.order` into firing order, and return the number of rules.

    Rules rank by precision (or lower variance), then by the weight that they match, then by slot.
    """
    rule_count = 0
    for slot in range(len(state.order)):
        keys[slot, 0], keys[slot, 1] = inf, 0.0
        if state.rules.sizes[slot]:
            rule_count += 1
            tally = state.matched[slot]
            weight = weight_of(data, tally)
            if data.classes:
                error = -tally[state.rules.labels[slot]] / weight
            else:  # rounded, so that rules with no variance tie
                error = np.rint(-fit_under_rule(data, tally, tally) / weight * 1e12)
            keys[slot, 0], keys[slot, 1] = (error if weight else 0.0), -weight
    order = state.order
    for rank in range(1, len(order)):  # an insertion sort, since a move hardly changes the order
        slot = order[rank]
        key = keys[slot, 0], keys[slot, 1], slot
        while rank and key < (keys[order[rank - 1], 0], keys[order[rank - 1], 1], order[rank - 1]):
            order[rank] = order[rank - 1]
            rank -= 1
        order[rank] = slot
    return rule_count
