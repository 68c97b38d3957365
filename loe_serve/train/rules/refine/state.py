"""A rule set under search: fixed slots of integers, with the tallies that follow from them."""

from typing import NamedTuple

import numpy as np

from loe_serve.model.values import Floats
from loe_serve.train.rules.refine.native import (
    Bits,
    Ints,
    inlined,
    lowest_bit,
    popcount,
)
from loe_serve.train.rules.refine.problem import Problem

# The four integers of a clause.
FEATURE, LOW, HIGH, LISTED = range(4)


class Rules(NamedTuple):
    clauses: Ints
    """(slots, most clauses, 4)."""
    sizes: Ints
    """The clauses in use; 0 for a free slot."""
    labels: Ints


class State(NamedTuple):
    rules: Rules
    match: Bits
    matched: Floats
    matched_rows: Ints
    order: Ints
    """The slots in firing order, then the free ones."""
    decided: Floats


def no_rules(slots: int, clauses: int) -> Rules:
    zeros = np.zeros(slots, dtype=np.int64)
    return Rules(np.zeros((slots, clauses, 4), np.int64), zeros, zeros.copy())


def copy_of(rules: Rules) -> Rules:
    return Rules(*(array.copy() for array in rules))


def new_state(problem: Problem, rules: Rules) -> State:
    slots = len(rules.sizes)
    return State(
        copy_of(rules),
        np.zeros((slots, len(problem.everyone)), dtype=np.uint64),
        np.zeros((slots, problem.width)),
        np.zeros(slots, dtype=np.int64),
        np.arange(slots),
        np.zeros((slots, problem.width)),
    )


@inlined
def copy_rule(source: Rules, source_slot: int, rules: Rules, slot: int) -> None:
    for index in range(source.sizes[source_slot]):
        for part in range(4):
            rules.clauses[slot, index, part] = source.clauses[source_slot, index, part]
    rules.sizes[slot] = source.sizes[source_slot]
    rules.labels[slot] = source.labels[source_slot]


@inlined
def find_clause(rules: Rules, slot: int, feature: int) -> int:
    """The position of a rule's clause on a feature, or its number of clauses if it has none."""
    index = 0
    while index < rules.sizes[slot] and rules.clauses[slot, index, FEATURE] != feature:
        index += 1
    return index


@inlined
def narrow(rules: Rules, slot: int, feature: int, low: int, high: int, listed: int) -> bool:
    """Adds a condition to a rule, and tells whether it had room and can still hold."""
    index = find_clause(rules, slot, feature)
    if index == rules.clauses.shape[1]:
        return False
    clause = rules.clauses[slot, index]
    if index < rules.sizes[slot]:
        low, high, listed = max(low, clause[LOW]), min(high, clause[HIGH]), listed & clause[LISTED]
    else:
        rules.sizes[slot] += 1
    clause[FEATURE], clause[LOW], clause[HIGH], clause[LISTED] = feature, low, high, listed
    return tidy_clause(clause)


@inlined
def drop_clause(rules: Rules, slot: int, index: int) -> None:
    rules.sizes[slot] -= 1
    for part in range(4):
        rules.clauses[slot, index, part] = rules.clauses[slot, rules.sizes[slot], part]


@inlined
def tidy_clause(clause: Ints) -> bool:
    """Gives an empty range its one form, and tells whether the clause can still hold."""
    if clause[LOW] >= clause[HIGH]:
        clause[LOW] = clause[HIGH] = 0
    return bool(clause[HIGH] or clause[LISTED])


@inlined
def copy_slot(source: State, state: State, slot: int) -> None:
    copy_rule(source.rules, slot, state.rules, slot)
    copy_bits(source.match[slot], state.match[slot])
    for column in range(state.matched.shape[1]):
        state.matched[slot, column] = source.matched[slot, column]
    state.matched_rows[slot] = source.matched_rows[slot]


@inlined
def copy_bits(source: Bits, bits: Bits) -> None:
    for word in range(len(bits)):
        bits[word] = source[word]


@inlined
def match_rule(
    problem: Problem, rules: Rules, slot: int, rows: Bits, match: Bits, spare: Bits
) -> None:
    """Sets `match` to those of `rows` for which the rule holds."""
    copy_bits(rows, match)
    for index in range(rules.sizes[slot]):
        clause = rules.clauses[slot, index]
        first, listed = problem.first[clause[FEATURE]], np.uint64(clause[LISTED])
        upper, lower = problem.bits[first + clause[HIGH]], problem.bits[first + clause[LOW]]
        if not listed:
            for word in range(len(match)):
                match[word] &= upper[word] & ~lower[word]
            continue
        for word in range(len(match)):
            spare[word] = upper[word] & ~lower[word]
        while listed:
            cell = problem.bits[first + 1 + problem.bins[clause[FEATURE]] + lowest_bit(listed)]
            listed &= listed - np.uint64(1)
            for word in range(len(match)):
                spare[word] |= cell[word]
        for word in range(len(match)):
            match[word] &= spare[word]


@inlined
def take(problem: Problem, match: Bits, free: Bits, sums: Floats) -> int:
    """Tallies the free rows that match into `sums`, takes them out of `free`, and counts them."""
    for column in range(len(sums)):
        sums[column] = 0.0
    total, start, values = 0, np.uint64(0), max(problem.classes, 1)
    for segment in range(len(problem.segment_ends)):
        end, slot = np.uint64(problem.segment_ends[segment]), problem.segment_slots[segment]
        rows = 0
        for word in range(start, end):  # unsigned, so that no index is tested for wrapping round
            rows += popcount(match[word] & free[word])
        total += rows
        if problem.exact:
            _add_rows(problem, match, free, int(start), int(end), slot, sums)
        else:
            weight = rows * problem.segment_weights[segment]
            sums[slot] += weight
            for column in range(problem.segment_values.shape[1]):
                sums[values + column] += weight * problem.segment_values[segment, column]
        start = end
    for word in range(len(free)):
        free[word] &= ~match[word]
    return total


@inlined
def _add_rows(
    problem: Problem, match: Bits, free: Bits, start: int, end: int, slot: int, sums: Floats
) -> None:
    for word in range(start, end):
        left = match[word] & free[word]
        while left:
            place = word * 64 + lowest_bit(left)
            left &= left - np.uint64(1)
            weight = problem.row_weights[place]
            sums[slot] += weight
            for column in range(problem.row_values.shape[1]):
                sums[max(problem.classes, 1) + column] += weight * problem.row_values[place, column]


@inlined
def refresh(problem: Problem, state: State, slot: int, rows: Bits, spare: Bits) -> None:
    """Works out the rows that a changed rule matches."""
    match_rule(problem, state.rules, slot, rows, state.match[slot], spare)
    copy_bits(rows, spare)
    state.matched_rows[slot] = take(problem, state.match[slot], spare, state.matched[slot])
