"""All applicants that a policy approves, as a list of boxes."""

from collections.abc import Iterator, Sequence

from loe_serve.lending.reasons.boxes import (
    Budget,
    Conjunction,
    CutShortError,
    Space,
    narrowed,
    without,
)
from loe_serve.model.clauses import Clause
from loe_serve.model.policy import Action

MAX_BOXES = 30_000


def approved_boxes(space: Space) -> list[int]:
    """The boxes may overlap. Raises CutShortError if there are too many to find."""
    gate, budget = space.model.policy_engine, Budget()
    policy = gate.policy
    blanks = [Clause(name, missing=True) for name in policy.tested]
    barred = [space.conjunction(rule.clauses) for rule in policy.knock_outs]
    barred += [space.conjunction([blank]) for blank in blanks]
    start = space.valid & (space.seen if policy.on_unseen_value else space.everything)
    if not all(start & axis.bits for axis in space.axes.values()):
        return []
    approves = [policy.action_at(risk) is Action.APPROVE for risk in space.model.predictor.risks]
    boxes: list[int] = []
    # Which approving rule fires does not matter, so only the others are taken away.
    ahead = list(barred)
    for rule, approving in zip(space.rules, approves, strict=True):
        if approving:
            boxes += without(narrowed(start, rule), ahead, budget)
        else:
            ahead.append(rule)
    if policy.on_partial_match is None:
        for gap in without(start, [*barred, *space.rules], budget):
            boxes += _approved_by_fallback(gap, space.rules, approves, budget)
    if len(boxes) > MAX_BOXES:
        raise CutShortError
    return boxes


def _approved_by_fallback(
    gap: int, rules: Sequence[Conjunction], approves: Sequence[bool], budget: Budget
) -> Iterator[int]:
    """Splits a gap clause by clause, until no rule that would act otherwise can still win."""
    pending = [gap]
    while pending:
        box = pending.pop()
        budget.spend(len(rules))
        least, most, open_clauses = [], [], []
        for rank, rule in enumerate(rules):
            possible = [(cells, holding) for cells, holding in rule if box & holding]
            undecided = [(cells, holding) for cells, holding in possible if box & cells & ~holding]
            least.append(((len(possible) - len(undecided)) / len(rule), -rank))
            most.append((len(possible) / len(rule), -rank))
            open_clauses.append(undecided)
        leader = least.index(max(least))
        rivals = [
            rank
            for rank in range(len(rules))
            if approves[rank] != approves[leader] and most[rank] > least[leader]
        ]
        if rivals:
            cells, holding = open_clauses[rivals[0]][0]
            pending += (box & ~holding, box & (~cells | holding))
        elif approves[leader]:
            yield box
