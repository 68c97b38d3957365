"""Finds a promising clause in one pass over the rows, where blind trial would take thousands.

Each row is given the gain of having the rule take it. A histogram of the gains by cell then shows
the best clause on a feature. Ranks are held still for this, so the result is only a proposal.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from loe_serve.model.values import Floats
from loe_serve.train.rules.refine.native import (
    Bits,
    Ints,
    below,
    compiled,
    inlined,
    lowest_bit,
    popcount,
    uniform,
)
from loe_serve.train.rules.refine.problem import Problem
from loe_serve.train.rules.refine.scoring import (
    NAMED_VALUE,
    SECOND_BOUND,
    worth_under,
    worth_unmatched,
)
from loe_serve.train.rules.refine.state import Rules, State, match_rule

# More rows are sampled. The noise also keeps one proposal from coming up again and again.
_MOST_ROWS = 600
_FEATURES_TRIED = 5


class Guide(NamedTuple):
    reach: Bits
    spare: Bits
    places: Ints
    gains: Floats
    histogram: Floats
    one_row: Floats


def new_guide(problem: Problem) -> Guide:
    room = len(problem.row_weights)
    return Guide(
        np.zeros_like(problem.everyone),
        np.zeros_like(problem.everyone),
        np.zeros(room, dtype=np.int64),
        np.zeros(room),
        np.zeros(256),
        np.zeros(problem.width),
    )


@compiled
def gains_of_keeping(
    problem: Problem, now: State, rules: Rules, slot: int, rows: Bits, guide: Guide, seed: Bits
) -> int:
    """Lists the rows that the rule can reach, with its lead over the rule that would come next."""
    stride, place = _reach(problem, now, rules, slot, slot, rows, guide)
    offset, count = below(seed, stride), 0
    for later in range(place + 1, len(now.order) + 1):
        rival = now.order[later] if later < len(now.order) else -1
        if rival >= 0 and not now.rules.sizes[rival]:
            continue
        start = 0
        for segment, end in enumerate(problem.segment_ends):
            before = count
            for word in range(start + offset, end, stride):
                taken = guide.reach[word] & (now.match[rival, word] if rival >= 0 else rows[word])
                guide.reach[word] &= ~taken
                count = _list_rows(taken, word, guide, count)
            start = end
            if count > before:
                _one_row(problem, segment, guide.one_row)
                gain = worth_under(problem, now.decided[slot], guide.one_row)
                if rival >= 0:
                    gain -= worth_under(problem, now.decided[rival], guide.one_row)
                else:
                    gain -= worth_unmatched(problem, guide.one_row)
                for row in range(before, count):
                    guide.gains[row] = gain * stride
    return count


@compiled
def gains_of_splitting(
    problem: Problem,
    now: State,
    rules: Rules,
    slot: int,
    parent: int,
    rows: Bits,
    guide: Guide,
    seed: Bits,
) -> int:
    """Lists the rows that a copy of the parent can reach, favouring one class or direction."""
    stride, _ = _reach(problem, now, rules, slot, parent, rows, guide)
    decided, offset = now.decided[parent], below(seed, stride)
    if problem.taught:
        column, sign, bar = 2, 1.0 - 2 * below(seed, 2), decided[2] / (decided[0] + decided[1])
        bar += ((sign > 0) - bar) * uniform(seed) ** 2 * 0.6
    elif problem.classes:
        column, sign, total = 0, 1.0, 0.0
        for label in range(problem.classes):  # a class, drawn by its weight among the rows
            total += decided[label]
            if uniform(seed) * total < decided[label]:
                column = label
        # A higher bar gives a smaller and purer rule.
        bar = decided[column] / total
        bar += (1 - bar) * uniform(seed) * 0.6
    else:
        column, sign = 1 + below(seed, problem.width - 2), 1.0 - 2 * below(seed, 2)
        bar = decided[column] / decided[0] + sign * uniform(seed) * 0.3
    start, count = 0, 0
    for segment, end in enumerate(problem.segment_ends):
        before = count
        for word in range(start + offset, end, stride):
            count = _list_rows(guide.reach[word], word, guide, count)
        start = end
        _one_row(problem, segment, guide.one_row)
        gain = 2 * sign * (guide.one_row[column] - bar * problem.segment_weights[segment])
        for row in range(before, count):
            guide.gains[row] = gain * stride
    return count


@compiled
def best_clause(
    problem: Problem, favourite: int, count: int, clause_cost: float, guide: Guide, seed: Bits
) -> tuple[int, int, int, int]:
    """The best clause for the `count` listed rows, on a few random features and any favourite."""
    best, clause, histogram = -inf, (0, 0, 0, 0), guide.histogram
    for attempt in range(min(_FEATURES_TRIED, len(problem.bins))):
        feature = below(seed, len(problem.bins)) if attempt or favourite < 0 else favourite
        bins, cells = problem.bins[feature], problem.cells[feature]
        for cell in range(bins + problem.listed[feature]):
            histogram[cell] = 0.0
        for row in range(count):
            histogram[cells[np.uint64(guide.places[row])]] += guide.gains[row]
        gain, low, high = _best_range(histogram[:bins], SECOND_BOUND * clause_cost)
        listed = 0
        for cell in range(problem.listed[feature]):
            if histogram[bins + cell] > (NAMED_VALUE * clause_cost if bins else 0.0):
                listed |= 1 << cell
                gain += histogram[bins + cell]
        if gain > best:
            best, clause = gain, (feature, low, high, listed)
    return clause


@inlined
def _best_range(histogram: Floats, second_bound_cost: float) -> tuple[float, int, int]:
    """The run of bins with the highest sum, by Kadane's method with a charge for two bounds."""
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
def _reach(
    problem: Problem, now: State, rules: Rules, slot: int, like: int, rows: Bits, guide: Guide
) -> tuple[int, int]:
    """Finds the rule's rows that nothing ahead of `like` takes: their stride, and that place."""
    reach = guide.reach
    match_rule(problem, rules, slot, rows, reach, guide.spare)
    place = 0
    while now.order[place] != like:
        ahead = now.match[now.order[place]]
        for word in range(len(reach)):
            reach[word] &= ~ahead[word]
        place += 1
    count = 0
    for word in range(len(reach)):
        count += popcount(reach[word])
    return 1 + count // _MOST_ROWS, place


@inlined
def _list_rows(rows: np.uint64, word: int, guide: Guide, count: int) -> int:
    while rows:
        guide.places[count] = word * 64 + lowest_bit(rows)
        rows &= rows - np.uint64(1)
        count += 1
    return count


@inlined
def _one_row(problem: Problem, segment: int, sums: Floats) -> None:
    """The tally of the segment's average row."""
    for column in range(len(sums)):
        sums[column] = 0.0
    weight = problem.segment_weights[segment]
    sums[problem.segment_slots[segment]] = weight
    for column in range(problem.segment_values.shape[1]):
        sums[max(problem.classes, 1) + column] = weight * problem.segment_values[segment, column]
