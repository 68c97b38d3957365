"""Lists the boxes that together hold every applicant whom a policy approves.

This follows `PolicyEngine.action` and `Resolver.resolve`, for whole boxes instead of one row.
"""

from collections.abc import Iterator, Sequence

from loe_serve.lending.reasons.boxes import (
    ApplicantSpace,
    Box,
    Conjunction,
    CutShortError,
    StepBudget,
    intersect,
    subtract,
)
from loe_serve.model.policy import Action, Policy
from loe_serve.model.rule_set.predictor import RuleSetPredictor

MAX_BOXES = 30_000


def approved_boxes(space: ApplicantSpace, policy: Policy, predictor: RuleSetPredictor) -> list[Box]:
    """List the approved boxes, which may overlap.

    Raises CutShortError if there are too many boxes, or if finding them takes too many steps.
    """
    eligible = space.valid & (space.seen if policy.on_unseen_value else space.everything)
    if space.is_empty(eligible):
        return []
    overlays, missing = space.barred(policy)
    barred = overlays + missing
    approves = [action is Action.APPROVE for action in predictor.actions(policy)]
    budget = StepBudget()
    boxes: list[Box] = []
    # An approving rule approves its applicants unless something ahead of it stops them. Earlier
    # approving rules need not be subtracted, because it does not matter which of them fires.
    ahead = list(barred)
    for rule, approving in zip(space.rules, approves, strict=True):
        if approving:
            boxes += subtract(intersect(eligible, rule), ahead, budget)
        else:
            ahead.append(rule)
    if policy.on_partial_match is None:  # the policy follows the closest rule
        contenders = space.rules[: predictor.resolver.contenders]
        for gap in subtract(eligible, [*barred, *space.rules], budget):
            boxes += _approved_by_closest_rule(gap, contenders, approves, budget)
    if len(boxes) > MAX_BOXES:
        raise CutShortError
    return boxes


def _approved_by_closest_rule(
    gap: Box, rules: Sequence[Conjunction], approves: Sequence[bool], budget: StepBudget
) -> Iterator[Box]:
    """Yield the approved parts of a gap, which is a box in which no rule holds in full.

    In a gap, the rule with the largest share of true clauses fires, and the earlier rule wins a
    tie. A clause may be true in only part of the box, so each rule has a lowest and a highest
    possible share. The *leader* is the rule with the best lowest share. A *rival* is a rule that
    could still beat it, and that disagrees with it about approval. A box with no rival is settled.
    Any other box is split in two on a rival's undecided clause, and each half is tried again.
    """
    pending = [gap]
    while pending:
        box = pending.pop()
        budget.spend(len(rules))
        lowest, highest, undecided_by_rule = [], [], []
        for rank, rule in enumerate(rules):
            possible = [(cells, holding) for cells, holding in rule if box & holding]
            undecided = [(cells, holding) for cells, holding in possible if box & cells & ~holding]
            lowest.append(((len(possible) - len(undecided)) / len(rule), -rank))
            highest.append((len(possible) / len(rule), -rank))
            undecided_by_rule.append(undecided)
        leader = lowest.index(max(lowest))
        rivals = [
            rank
            for rank in range(len(rules))
            if approves[rank] != approves[leader] and highest[rank] > lowest[leader]
        ]
        if rivals:
            cells, holding = undecided_by_rule[rivals[0]][0]
            pending += (box & ~holding, box & (~cells | holding))
        elif approves[leader]:
            yield box
