"""A quick, sufficient test that a whole ranked set is monotone.

Take two rows that differ in one feature and fire different rules. The row that fires the later rule
fails the earlier rule's clause on that feature, and both meet the two rules' other clauses. So a
set is monotone if, for each such pair of rules, the risks lie the right way round. The test ignores
that a third rule may take those rows first, and so refuses some sets that are monotone, but passes
no other.
"""

from loe_serve.model.values import Floats
from loe_serve.train.rules.refine.native import compiled, inlined
from loe_serve.train.rules.refine.problem import Problem
from loe_serve.train.rules.refine.state import FEATURE, HIGH, LISTED, LOW, Rules, State, find_clause


@compiled
def is_monotone(problem: Problem, state: State) -> bool:
    rules = state.rules
    for place, earlier in enumerate(state.order):
        for index in range(rules.sizes[earlier]):
            clause = rules.clauses[earlier, index]
            feature, low, high = clause[FEATURE], clause[LOW], clause[HIGH]
            if not problem.directions[feature] or low == high:
                continue
            risk = _risk(problem, state.decided[earlier])
            for later in state.order[place + 1 :]:
                if not rules.sizes[later]:
                    break
                rise = (_risk(problem, state.decided[later]) - risk) * problem.directions[feature]
                start, end = _span(problem, rules, later, feature)
                wrong_way = (rise < 0 and end > high) or (rise > 0 and start < low)
                if wrong_way and start < end and _meet_elsewhere(rules, earlier, later, feature):
                    return False
    return True


@inlined
def _risk(problem: Problem, sums: Floats) -> float:
    if not problem.classes:
        return float(sums[1] / sums[0])
    weight = 0.0
    for label in range(problem.classes):
        weight += sums[label] / problem.class_weights[label]
    return float(sums[problem.bad_class] / problem.class_weights[problem.bad_class] / weight)


@inlined
def _span(problem: Problem, rules: Rules, slot: int, feature: int) -> tuple[int, int]:
    index = find_clause(rules, slot, feature)
    if index == rules.sizes[slot]:
        return 0, problem.bins[feature]
    return rules.clauses[slot, index, LOW], rules.clauses[slot, index, HIGH]


@inlined
def _meet_elsewhere(rules: Rules, first: int, second: int, feature: int) -> bool:
    for index in range(rules.sizes[first]):
        for other_index in range(rules.sizes[second]):
            own, other = rules.clauses[first, index], rules.clauses[second, other_index]
            if own[FEATURE] == other[FEATURE] != feature:
                apart = max(own[LOW], other[LOW]) >= min(own[HIGH], other[HIGH])
                if apart and not own[LISTED] & other[LISTED]:
                    return False
    return True
