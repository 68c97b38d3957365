"""A quick test that a whole rule set keeps to the required directions of risk.

Take two rows that differ in one feature only, and that fire different rules. The row that fires
the later rule must fail the earlier rule's clause on that feature, and both rows meet the other
clauses of both rules. So it is enough to look at each pair of rules whose other clauses can hold
together, and to check that their risks are in the right order.

The test ignores that a third rule may decide those rows first. It therefore refuses some sets that
are monotone, but it never accepts one that is not.
"""

from loe_serve.model.values import Floats
from loe_serve.train.rules.refine.native import compiled, inlined
from loe_serve.train.rules.refine.search_data import SearchData
from loe_serve.train.rules.refine.state import (
    FEATURE,
    HIGH,
    LISTED,
    LOW,
    OTHERWISE,
    PackedRules,
    SearchState,
    find_clause,
)


@compiled
def is_monotone(data: SearchData, state: SearchState) -> bool:
    """Whether no pair of rules lets the risk move against a feature's direction."""
    rules = state.rules
    for rank, earlier in enumerate(state.order):
        for index in range(rules.sizes[earlier]):
            clause = rules.clauses[earlier, index]
            feature, low, high = clause[FEATURE], clause[LOW], clause[HIGH]
            if not data.directions[feature] or low == high:
                continue
            risk = _risk(data, state.decided[earlier])
            # A later rule may extend above this range only if `rise` is not negative, and below it
            # only if `rise` is not positive. The "otherwise" rule extends everywhere.
            rise = (_risk(data, state.decided[OTHERWISE]) - risk) * data.directions[feature]
            if (rise < 0 and high < data.bin_counts[feature]) or (rise > 0 and low > 0):
                return False
            for later in state.order[rank + 1 :]:
                if not rules.sizes[later]:
                    break
                rise = (_risk(data, state.decided[later]) - risk) * data.directions[feature]
                start, end = _range_on(data, rules, later, feature)
                wrong_way = (rise < 0 and end > high) or (rise > 0 and start < low)
                if wrong_way and start < end and _others_overlap(rules, earlier, later, feature):
                    return False
    return True


@inlined
def _risk(data: SearchData, tally: Floats) -> float:
    """The bad rate of some rows without class weights or, in a regression, their mean target."""
    if not data.classes:
        return float(tally[1] / tally[0])
    weight = 0.0
    for label in range(data.classes):
        weight += tally[label] / data.class_weights[label]
    return float(tally[data.bad_class] / data.class_weights[data.bad_class] / weight)


@inlined
def _range_on(data: SearchData, rules: PackedRules, slot: int, feature: int) -> tuple[int, int]:
    """The (low, high) bins that a rule allows on a feature: all, if it has no clause on it."""
    index = find_clause(rules, slot, feature)
    if index == rules.sizes[slot]:
        return 0, data.bin_counts[feature]
    return rules.clauses[slot, index, LOW], rules.clauses[slot, index, HIGH]


@inlined
def _others_overlap(rules: PackedRules, first: int, second: int, feature: int) -> bool:
    """Whether one row can meet the clauses of two rules on all features except this one."""
    for index in range(rules.sizes[first]):
        for other_index in range(rules.sizes[second]):
            own, other = rules.clauses[first, index], rules.clauses[second, other_index]
            if own[FEATURE] == other[FEATURE] != feature:
                apart = max(own[LOW], other[LOW]) >= min(own[HIGH], other[HIGH])
                if apart and not own[LISTED] & other[LISTED]:
                    return False
    return True
