"""What makes a rule set valid."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from loe_serve.model.features import Feature
from loe_serve.model.league.league import League
from loe_serve.model.league.validation import check_league
from loe_serve.model.rule_set.rules import Rule, quality, rank_key, rule_id
from loe_serve.model.target import Target
from loe_serve.model.validation import check_clause, check_tally, finite, require


def check_rule_set(
    rules: Sequence[Rule], league: League | None, features: Mapping[str, Feature], target: Target
) -> None:
    """Check the rules, their order, and the league that they came from if the model keeps it."""
    require(rules, "it has no rules")
    require(rules[0].clauses, f"rule {rules[0].id} has no clause")
    require(all(rule.clauses for rule in rules[:-1]), "only its last rule may have no clause")
    if league:
        check_league(league, features, target)
    experts = len(league.experts) if league else 0
    for rule in rules:
        _check_rule(rule, features, target)
        require(rule.expert is None or rule.expert < experts, f"rule {rule.id} names no expert")
    require(len({rule.id for rule in rules}) == len(rules), "a rule appears twice")
    ranked = [rule for rule in rules if not (rule.pinned or rule.is_otherwise)]
    keys = [rank_key(rule.matched, rule.label, target) for rule in ranked]
    require(keys == sorted(keys), "its rules are not in rank order")


def _check_rule(rule: Rule, features: Mapping[str, Feature], target: Target) -> None:
    where = f"rule {rule.id}"
    names = [clause.feature for clause in rule.clauses]
    require(len(set(names)) == len(names), f"{where} has two clauses on one feature")
    pins = sorted(set(names) & set(rule.pinned_clauses))
    require(list(rule.pinned_clauses) == pins, f"{where} has a malformed list of pinned clauses")
    for clause in rule.clauses:
        check_clause(clause, features, where)
    require(finite(rule.output, target.width), f"{where} has a malformed output")
    if target.classes:
        is_distribution = min(rule.output) >= 0 and math.isclose(sum(rule.output), 1)
        require(is_distribution, f"{where} has probabilities that do not sum to 1")
    has_usable_pd = rule.pd is None or (target.bad_class is not None and 0 <= rule.pd <= 1)
    require(has_usable_pd, f"{where} has a malformed PD")
    label = int(np.argmax(rule.output)) if target.classes else None
    require(rule.label == label, f"{where} has a label that is not its most probable class")
    require(rule.id == rule_id(rule.clauses, label, target), f"{where} has another rule's ID")
    check_tally(rule.matched, target, where)
    check_tally(rule.decided, target, where)
    counts = zip(rule.decided.rows, rule.matched.rows, strict=True)
    require(
        all(decided <= matched for decided, matched in counts)
        and rule.matched.total_rows <= target.totals.total_rows,
        f"{where} has counts that cannot be",
    )
    stated = rule.precision if target.classes else rule.squared_error
    require(
        stated is not None
        and np.allclose((stated, rule.coverage), quality(rule.matched, label, target), 1e-9, 0),
        f"{where} has a precision or coverage that its counts do not give",
    )
