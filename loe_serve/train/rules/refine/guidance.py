"""Finds a promising clause in one pass over the rows, where random trials would take thousands.

First each row that a rule could decide gets a *gain*: how much better it would be if this rule
decided it. Then the gains are summed by the cells of a feature, and the best clause on that feature
covers the cells with the highest sum. This assumes that no rule changes its rank, so the clause is
only a proposal, which `scoring` then judges like any other.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from loe_serve.model.values import Floats
from loe_serve.train.rules.refine.native import (
    Bits,
    Ints,
    RandomState,
    compiled,
    inlined,
    lowest_bit,
    popcount,
    random_below,
    uniform,
)
from loe_serve.train.rules.refine.scoring import (
    LISTED_VALUE_COST,
    SECOND_BOUND_COST,
    fit_under_rule,
)
from loe_serve.train.rules.refine.search_data import SearchData
from loe_serve.train.rules.refine.state import OTHERWISE, PackedRules, SearchState, match_rule

# A rule with more rows is judged on a sample of them. This is quicker, and the sample's noise keeps
# the same proposal from coming up again and again.
_MAX_ROWS = 600
_FEATURES_TRIED = 5


class GainBuffers(NamedTuple):
    """The working space of this module."""

    reachable: Bits
    """The rows that the rule matches, and that no rule ahead of it decides."""
    scratch: Bits
    positions: Ints
    """The rows that have been given a gain."""
    gains: Floats
    """The gain of each row in `positions`."""
    histogram: Floats
    """The sum of the gains in each cell of one feature."""
    row_tally: Floats


def new_gain_buffers(data: SearchData) -> GainBuffers:
    max_rows = len(data.row_weights)
    return GainBuffers(
        reachable=np.zeros_like(data.all_rows),
        scratch=np.zeros_like(data.all_rows),
        positions=np.zeros(max_rows, dtype=np.int64),
        gains=np.zeros(max_rows),
        histogram=np.zeros(256),
        row_tally=np.zeros(data.tally_width),
    )


@compiled
def gains_of_keeping(
    data: SearchData,
    current: SearchState,
    rules: PackedRules,
    slot: int,
    rows: Bits,
    buffers: GainBuffers,
    rng: RandomState,
) -> int:
    """Compute the gains for narrowing a rule, and return the number of rows that have one.

    A row's gain is its fit under this rule, less its fit under the next rule that matches it.
    """
    stride, rank = _find_reachable(data, current, rules, slot, slot, rows, buffers)
    offset, count = random_below(rng, stride), 0
    for later in range(rank + 1, len(current.order) + 1):
        rival = current.order[later] if later < len(current.order) else OTHERWISE
        if rival >= 0 and not current.rules.sizes[rival]:
            continue
        start = 0
        for block, end in enumerate(data.block_ends):
            before = count
            for word in range(start + offset, end, stride):
                rival_rows = current.matches[rival, word] if rival >= 0 else rows[word]
                taken = buffers.reachable[word] & rival_rows
                buffers.reachable[word] &= ~taken
                count = _append_rows(taken, word, buffers, count)
            start = end
            if count > before:
                _tally_average_row(data, block, buffers.row_tally)
                gain = fit_under_rule(data, current.decided[slot], buffers.row_tally)
                gain -= fit_under_rule(data, current.decided[rival], buffers.row_tally)
                for row in range(before, count):
                    buffers.gains[row] = gain * stride
    return count


@compiled
def gains_of_splitting(
    data: SearchData,
    current: SearchState,
    rules: PackedRules,
    slot: int,
    parent: int,
    rows: Bits,
    buffers: GainBuffers,
    rng: RandomState,
) -> int:
    """Compute the gains for a copy of `parent` in `slot`, and return the number of rows with one.

    The copy should take rows that differ from the parent's average. So this picks one column of the
    tally, a direction, and a level beyond that average. A row gains by how far it passes the level.
    """
    stride, _ = _find_reachable(data, current, rules, slot, parent, rows, buffers)
    decided, offset = current.decided[parent], random_below(rng, stride)
    # A level further from the average gives a smaller and purer rule.
    if data.has_soft_labels:
        column, sign = 2, 1.0 - 2 * random_below(rng, 2)
        level = decided[2] / (decided[0] + decided[1])
        level += ((sign > 0) - level) * uniform(rng) ** 2 * 0.6
    elif data.classes:
        column, sign, total = 0, 1.0, 0.0
        for label in range(data.classes):  # draws a class in proportion to its weight
            total += decided[label]
            if uniform(rng) * total < decided[label]:
                column = label
        level = decided[column] / total
        level += (1 - level) * uniform(rng) * 0.6
    else:
        column, sign = 1 + random_below(rng, data.tally_width - 2), 1.0 - 2 * random_below(rng, 2)
        level = decided[column] / decided[0] + sign * uniform(rng) * 0.3
    start, count = 0, 0
    for block, end in enumerate(data.block_ends):
        before = count
        for word in range(start + offset, end, stride):
            count = _append_rows(buffers.reachable[word], word, buffers, count)
        start = end
        _tally_average_row(data, block, buffers.row_tally)
        gain = 2 * sign * (buffers.row_tally[column] - level * data.block_weights[block])
        for row in range(before, count):
            buffers.gains[row] = gain * stride
    return count


@compiled
def best_clause(
    data: SearchData,
    first_feature: int,
    count: int,
    clause_cost: float,
    buffers: GainBuffers,
    rng: RandomState,
) -> tuple[int, int, int, int]:
    """The clause with the highest total gain over the first `count` rows in `buffers`.

    It tries a few random features, starting with `first_feature` unless that is -1.
    """
    best_gain, clause, histogram = -inf, (0, 0, 0, 0), buffers.histogram
    features = len(data.bin_counts)
    for attempt in range(min(_FEATURES_TRIED, features)):
        feature = random_below(rng, features) if attempt or first_feature < 0 else first_feature
        bins, cells = data.bin_counts[feature], data.row_cells[feature]
        for cell in range(bins + data.listed_counts[feature]):
            histogram[cell] = 0.0
        for row in range(count):
            histogram[cells[np.uint64(buffers.positions[row])]] += buffers.gains[row]
        gain, low, high = _best_range(histogram[:bins], SECOND_BOUND_COST * clause_cost)
        listed = 0
        for cell in range(data.listed_counts[feature]):
            if histogram[bins + cell] > (LISTED_VALUE_COST * clause_cost if bins else 0.0):
                listed |= 1 << cell
                gain += histogram[bins + cell]
        if gain > best_gain:
            best_gain, clause = gain, (feature, low, high, listed)
    return clause


@inlined
def _best_range(histogram: Floats, second_bound_cost: float) -> tuple[float, int, int]:
    """The run of bins with the highest sum, as (sum, low, high). A run with two bounds pays extra.

    This is Kadane's method: the best run to any end starts where the running sum was lowest.
    """
    best, low, high = 0.0, 0, 0
    prefix, least, least_at = 0.0, 0.0, 0
    for end in range(1, len(histogram) + 1):
        prefix += histogram[end - 1]
        inner = prefix - least - (second_bound_cost if end < len(histogram) else 0.0)
        if prefix >= best:
            best, low, high = prefix, 0, end
        if inner >= best:
            best, low, high = inner, least_at, end
        if prefix < least:
            least, least_at = prefix, end
    return best, low, high


@inlined
def _find_reachable(
    data: SearchData,
    current: SearchState,
    rules: PackedRules,
    slot: int,
    ranked_as: int,
    rows: Bits,
    buffers: GainBuffers,
) -> tuple[int, int]:
    """Find the rows that a rule would decide if it had the rank of the rule in slot `ranked_as`.

    Returns a stride and that rank. Reading only one word in each stride samples enough of the rows.
    """
    reachable = buffers.reachable
    match_rule(data, rules, slot, rows, reachable, buffers.scratch)
    rank = 0
    while rank < len(current.order) and current.order[rank] != ranked_as:
        if not current.rules.sizes[current.order[rank]]:
            break
        ahead = current.matches[current.order[rank]]
        for word in range(len(reachable)):
            reachable[word] &= ~ahead[word]
        rank += 1
    count = 0
    for word in range(len(reachable)):
        count += popcount(reachable[word])
    return 1 + count // _MAX_ROWS, rank


@inlined
def _append_rows(rows: np.uint64, word: int, buffers: GainBuffers, count: int) -> int:
    """Append the rows of one word to the `count` in `buffers.positions`. Returns the new count."""
    while rows:
        buffers.positions[count] = word * 64 + lowest_bit(rows)
        rows &= rows - np.uint64(1)
        count += 1
    return count


@inlined
def _tally_average_row(data: SearchData, block: int, tally: Floats) -> None:
    """Set `tally` to that of one average row of a block."""
    for column in range(len(tally)):
        tally[column] = 0.0
    weight = data.block_weights[block]
    tally[data.block_classes[block]] = weight
    for column in range(data.block_values.shape[1]):
        tally[max(data.classes, 1) + column] = weight * data.block_values[block, column]
