"""Counts edited rules on labelled rows, either ranked by precision or in a frozen order."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from loe_serve.model.clauses import Clause, all_hold
from loe_serve.model.rule_set.counting import RuleDraft, count_rules
from loe_serve.model.rule_set.rules import Basis, Rule, rank_key, rule_id
from loe_serve.model.sample import Sample
from loe_serve.model.target import Tally, Target

OTHERWISE = "otherwise"
"""The name that the otherwise rule goes by, besides its ID."""
Drafts = Mapping[str, RuleDraft]
"""Uncounted rules, each under the name that it goes by during an edit."""


def draft_of(rule: Rule, place: int, target: Target) -> RuleDraft:
    """A rule as a draft that keeps its pin, its action and any output that no rows gave it."""
    is_counted = supports(rule.decided, rule.label, target) or supports(
        rule.matched, rule.label, target
    )
    keeps_output = rule.basis is Basis.EXPERT_LEAF or not is_counted
    return RuleDraft(
        rule.clauses,
        rule.label,
        rule.expert,
        rule.output if keeps_output else None,
        place if rule.pinned else None,
        rule.action,
        rule.pinned_clauses,
    )


def ranked(drafts: Drafts, sample: Sample) -> dict[str, Rule]:
    """Count the drafts, and return them by name in firing order. No two may be the same rule."""
    target = sample.target
    names = {identity(draft, target): name for name, draft in drafts.items()}
    rules = count_rules(list(drafts.values()), sample)
    return {names[identity(rule, target)]: rule for rule in rules}


def identity(rule: Rule | RuleDraft, target: Target) -> str:
    """A rule's ID, or "otherwise" for that rule, whose label and ID follow from the rows."""
    return rule_id(rule.clauses, rule.label, target) if rule.clauses else OTHERWISE


def relabelled(drafts: Drafts, sample: Sample) -> dict[str, RuleDraft]:
    """Give a rule the label of the rows that it decides, if the rows contradict its own.

    The drafts are in firing order. A label stands while it is the majority either of the rows that
    the rule decides or of all that it matches, and also if the rule decides no row.
    """
    target, free, result = sample.target, np.ones(len(sample), dtype=bool), dict(drafts)
    for name, draft in drafts.items():
        if draft.clauses and draft.label is not None:
            mask = all_hold(draft.clauses, sample.columns)
            decided, matched = sample.tally(mask & free), sample.tally(mask)
            free &= ~mask
            stands = any(supports(rows, draft.label, target) for rows in (decided, matched))
            if decided.total_rows and not stands:
                result[name] = replace(draft, label=_majority(decided, target), leaf=None)
    return result


def in_given_order(drafts: Drafts, sample: Sample) -> dict[str, Rule]:
    """Count the drafts in their own order, and pin the fewest rules that hold this order.

    A rule that was pinned stays pinned.
    """
    placed = {name: replace(own, place=at) for at, (name, own) in enumerate(drafts.items())}
    rules = ranked(placed, sample)
    free = [name for name, draft in drafts.items() if draft.clauses and draft.place is None]
    keys = [rank_key(rules[name].matched, rules[name].label, sample.target) for name in free]
    for position in _longest_sorted_run(keys):
        rules[free[position]] = replace(rules[free[position]], pinned=False)
    return rules


def _longest_sorted_run(keys: Sequence[tuple[float, float]]) -> list[int]:
    """The positions of the most keys that are already in order. They need not be neighbours."""
    ending_at: list[list[int]] = []
    for position, key in enumerate(keys):
        earlier = (run for run in ending_at if keys[run[-1]] <= key)
        ending_at.append([*max(earlier, key=len, default=[]), position])
    return max(ending_at, key=len, default=[])


def supports(rows: Tally, label: int | None, target: Target) -> bool:
    """Whether there are rows and, unless the model is a regression, most have this label."""
    return bool(rows.total_rows) and (label is None or label == _majority(rows, target))


def matched_majority(clauses: Sequence[Clause], sample: Sample) -> int:
    """The commonest label among the rows for which some clauses all hold."""
    return _majority(sample.tally(all_hold(clauses, sample.columns)), sample.target)


def _majority(rows: Tally, target: Target) -> int:
    return int(np.argmax(target.learning_weights(rows)))
