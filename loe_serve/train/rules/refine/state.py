"""A rule set as arrays of integers, with the basic operations on its clauses and rows.

Compiled code must not allocate (see `native`). So these functions copy with loops and not with
slices, and write their results into arrays that the caller passes. `scratch` is working space.
"""

from typing import NamedTuple

import numpy as np

from loe_serve.model.values import Floats
from loe_serve.train.rules.refine.native import Bits, Ints, inlined, lowest_bit, popcount
from loe_serve.train.rules.refine.search_data import SearchData

# The four integers of a clause: its feature's index, and then a `grid.PackedClause`.
FEATURE, LOW, HIGH, LISTED = range(4)
OTHERWISE = -1
"""Stands for the "otherwise" rule in place of a slot."""


class PackedRules(NamedTuple):
    """Rules in a fixed number of slots."""

    clauses: Ints
    """(slots, max clauses, 4)."""
    sizes: Ints
    """The number of clauses in each slot. A free slot has 0."""
    labels: Ints
    """The class that each rule predicts, or 0 in a regression."""


class SearchState(NamedTuple):
    """A rule set, together with the rows and tallies that follow from it."""

    rules: PackedRules
    matches: Bits
    """(slots, words): the rows that each rule matches."""
    matched: Floats
    """The tally of the rows that each rule matches."""
    matched_counts: Ints
    """The number of rows that each rule matches."""
    order: Ints
    """The slots in firing order, then the free ones."""
    decided: Floats
    """The tally of the rows that each rule decides, and last that of the "otherwise" rule."""


def empty_rules(slots: int, max_clauses: int) -> PackedRules:
    """A rule set whose slots are all free."""
    zeros = np.zeros(slots, dtype=np.int64)
    return PackedRules(np.zeros((slots, max_clauses, 4), np.int64), zeros, zeros.copy())


def copy_of(rules: PackedRules) -> PackedRules:
    return PackedRules(*(array.copy() for array in rules))


def new_state(data: SearchData, rules: PackedRules) -> SearchState:
    """A state with a copy of these rules. Its rows and tallies are not yet filled in."""
    slots = len(rules.sizes)
    return SearchState(
        rules=copy_of(rules),
        matches=np.zeros((slots, len(data.all_rows)), dtype=np.uint64),
        matched=np.zeros((slots, data.tally_width)),
        matched_counts=np.zeros(slots, dtype=np.int64),
        order=np.arange(slots),
        decided=np.zeros((slots + 1, data.tally_width)),
    )


@inlined
def copy_rule(source: PackedRules, source_slot: int, rules: PackedRules, slot: int) -> None:
    """Copy one rule of `source` into a slot of `rules`."""
    for index in range(source.sizes[source_slot]):
        for part in range(4):
            rules.clauses[slot, index, part] = source.clauses[source_slot, index, part]
    rules.sizes[slot] = source.sizes[source_slot]
    rules.labels[slot] = source.labels[source_slot]


@inlined
def find_clause(rules: PackedRules, slot: int, feature: int) -> int:
    """The index of a rule's clause on a feature. If it has none, this is the rule's size."""
    index = 0
    while index < rules.sizes[slot] and rules.clauses[slot, index, FEATURE] != feature:
        index += 1
    return index


@inlined
def add_clause(
    rules: PackedRules, slot: int, feature: int, low: int, high: int, listed: int
) -> bool:
    """Add a clause to a rule, or intersect it with the rule's clause on the same feature.

    Returns False if the rule has no room for it, or if the clause can hold for no value.
    """
    index = find_clause(rules, slot, feature)
    if index == rules.clauses.shape[1]:
        return False
    clause = rules.clauses[slot, index]
    if index < rules.sizes[slot]:
        low, high, listed = max(low, clause[LOW]), min(high, clause[HIGH]), listed & clause[LISTED]
    else:
        rules.sizes[slot] += 1
    clause[FEATURE], clause[LOW], clause[HIGH], clause[LISTED] = feature, low, high, listed
    return normalise_clause(clause)


@inlined
def drop_clause(rules: PackedRules, slot: int, index: int) -> None:
    """Remove a clause from a rule. The rule's last clause takes its place."""
    rules.sizes[slot] -= 1
    for part in range(4):
        rules.clauses[slot, index, part] = rules.clauses[slot, rules.sizes[slot], part]


@inlined
def normalise_clause(clause: Ints) -> bool:
    """Store an empty range as (0, 0). Returns whether the clause can hold for any value."""
    if clause[LOW] >= clause[HIGH]:
        clause[LOW] = clause[HIGH] = 0
    return bool(clause[HIGH] or clause[LISTED])


@inlined
def copy_slot(source: SearchState, state: SearchState, slot: int) -> None:
    """Copy one rule from `source` to `state`, with the rows that it matches and their tally."""
    copy_rule(source.rules, slot, state.rules, slot)
    copy_bits(source.matches[slot], state.matches[slot])
    for column in range(state.matched.shape[1]):
        state.matched[slot, column] = source.matched[slot, column]
    state.matched_counts[slot] = source.matched_counts[slot]


@inlined
def copy_bits(source: Bits, bits: Bits) -> None:
    for word in range(len(bits)):
        bits[word] = source[word]


@inlined
def match_rule(
    data: SearchData, rules: PackedRules, slot: int, rows: Bits, match: Bits, scratch: Bits
) -> None:
    """Set `match` to those of `rows` for which the rule holds."""
    copy_bits(rows, match)
    for index in range(rules.sizes[slot]):
        clause = rules.clauses[slot, index]
        first, listed = data.first_bitset[clause[FEATURE]], np.uint64(clause[LISTED])
        below_high = data.cell_rows[first + clause[HIGH]]
        below_low = data.cell_rows[first + clause[LOW]]
        if not listed:
            for word in range(len(match)):
                match[word] &= below_high[word] & ~below_low[word]
            continue
        for word in range(len(match)):
            scratch[word] = below_high[word] & ~below_low[word]
        while listed:
            cell = data.cell_rows[first + 1 + data.bin_counts[clause[FEATURE]] + lowest_bit(listed)]
            listed &= listed - np.uint64(1)
            for word in range(len(match)):
                scratch[word] |= cell[word]
        for word in range(len(match)):
            match[word] &= scratch[word]


@inlined
def take_rows(data: SearchData, match: Bits, free: Bits, tally: Floats) -> int:
    """Remove the rows in `match` from `free`, set `tally` to those removed, and count them."""
    for column in range(len(tally)):
        tally[column] = 0.0
    total, start, first_value = 0, np.uint64(0), max(data.classes, 1)
    for block in range(len(data.block_ends)):
        end, label = np.uint64(data.block_ends[block]), data.block_classes[block]
        rows = 0
        # The bounds are unsigned, so that numba leaves out its test for a negative index.
        for word in range(start, end):
            rows += popcount(match[word] & free[word])
        total += rows
        if data.exact:
            _add_each_row(data, match, free, int(start), int(end), label, tally)
        else:
            weight = rows * data.block_weights[block]
            tally[label] += weight
            for column in range(data.block_values.shape[1]):
                tally[first_value + column] += weight * data.block_values[block, column]
        start = end
    for word in range(len(free)):
        free[word] &= ~match[word]
    return total


@inlined
def _add_each_row(
    data: SearchData, match: Bits, free: Bits, start: int, end: int, label: int, tally: Floats
) -> None:
    """Add to `tally` each row of one block that is in both `match` and `free`."""
    for word in range(start, end):
        left = match[word] & free[word]
        while left:
            position = word * 64 + lowest_bit(left)
            left &= left - np.uint64(1)
            weight = data.row_weights[position]
            tally[label] += weight
            for column in range(data.row_values.shape[1]):
                tally[max(data.classes, 1) + column] += weight * data.row_values[position, column]


@inlined
def update_matches(
    data: SearchData, state: SearchState, slot: int, rows: Bits, scratch: Bits
) -> None:
    """After a rule has changed, find and tally the rows that it now matches."""
    match_rule(data, state.rules, slot, rows, state.matches[slot], scratch)
    copy_bits(rows, scratch)
    state.matched_counts[slot] = take_rows(data, state.matches[slot], scratch, state.matched[slot])
