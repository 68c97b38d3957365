"""Follows a rule through an edit, which gives it a new ID if it changes its clauses."""

from loe_serve.model.model import Model
from loe_serve.model.rule_set.rules import Rule


def successor(rule: Rule, before: Model, after: Model) -> Rule | None:
    """The rule of `after` that continues a rule of `before`, or None if it was removed.

    That is the rule itself if it is still there, and otherwise the new rule that is most like it.
    """
    old_ids, facts = {own.id for own in before.rules}, _facts(rule)
    candidates = (
        own
        for own in after.rules
        if own.is_otherwise == rule.is_otherwise and (own.id == rule.id or own.id not in old_ids)
    )
    return min(
        candidates, key=lambda own: (own.id != rule.id, len(_facts(own) ^ facts)), default=None
    )


def _facts(rule: Rule) -> set[tuple[object, ...]]:
    """What a rule's clauses say, in parts that an edit can change one at a time."""
    facts: set[tuple[object, ...]] = set()
    for clause in rule.clauses:
        facts.add((clause.feature, clause.values, clause.missing))
        if span := clause.range:
            facts |= {
                (clause.feature, "above", span.above),
                (clause.feature, "up to", span.at_most),
            }
            facts.add((clause.feature, "open ends", span.above is None, span.at_most is None))
    return facts
