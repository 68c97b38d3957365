"""Extracts rules from a league, as the paper's RuleLoE does (section 3.5).

    rule = a surrogate's path to an expert AND a path through that expert's tree -> its leaf's label

These are called the *published* rules, to tell them from those that the search refines.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from loe_serve.errors import DataError
from loe_serve.model.clauses import Clause, Origin, all_hold, all_seen, merge
from loe_serve.model.features import Feature
from loe_serve.model.league.league import League
from loe_serve.model.rule_set.counting import RuleDraft, smoothed
from loe_serve.model.rule_set.rules import Rule, quality, rule_id
from loe_serve.model.sample import Sample
from loe_serve.train.league.surrogates import routes
from loe_serve.train.rules.simplification import drop_weak_rules, join_neighbours


@dataclass(frozen=True)
class RuleFilters:
    """Which published rules and clauses to keep. See the parameters of `RuleLoEClassifier`."""

    min_precision: float = 0.0
    min_coverage: float = 0.0
    prune_routing: bool = False


@dataclass(frozen=True)
class SizeLimits:
    """The most rules, the most clauses in a rule, and the fewest rows that a rule may decide."""

    max_rules: int
    max_clauses: int
    min_rows: int


def published_rules(
    league: League, sample: Sample, limits: SizeLimits, filters: RuleFilters
) -> tuple[Rule, ...]:
    """Extract a league's rules, then shorten, filter, join and drop them to meet the limits."""
    drafts: dict[str, RuleDraft] = {}
    for draft in league_drafts(league, sample.columns.features, bool(sample.target.classes)):
        if not all_hold(draft.clauses, sample.columns).any():
            continue
        draft = _shorten(draft, sample, limits.max_clauses, filters.prune_routing)
        precision, coverage = _quality(draft.clauses, draft.label, sample)
        precise = draft.label is None or precision >= filters.min_precision
        if precise and coverage >= filters.min_coverage:
            drafts.setdefault(rule_id(draft.clauses, draft.label, sample.target), draft)
    if not drafts and (filters.min_precision or filters.min_coverage):
        raise DataError("no rule reaches min_precision and min_coverage; lower them")
    kept = list(drafts.values()) or [catch_all(sample)]
    return drop_weak_rules(join_neighbours(kept, sample), sample, limits.max_rules, limits.min_rows)


def league_drafts(
    league: League, features: Mapping[str, Feature], has_classes: bool
) -> Iterator[RuleDraft]:
    """Yield a rule for each route to an expert and each path through it that can both hold."""
    for index, expert in enumerate(league.experts):
        if expert.tree is None:
            raise DataError("rules come from decision trees, and this league has other experts")
        for route in routes(league, index, features):
            for leaf, path in expert.tree.paths(features):
                clauses = merge(
                    [*_with_origin(route, Origin.ROUTING), *_with_origin(path, Origin.EXPERT)]
                )
                if not clauses or any(clause.is_empty for clause in clauses):
                    continue
                node = expert.tree.nodes[leaf]
                output = smoothed(np.array(node.output), node.rows) if has_classes else node.output
                label = int(np.argmax(output)) if has_classes else None
                yield RuleDraft(clauses, label, index, output)


def catch_all(sample: Sample) -> RuleDraft:
    """A rule that holds for every training row, for data in which no other rule is found."""
    target = sample.target
    label = int(target.learning_weights(target.totals).argmax()) if target.classes else None
    return RuleDraft((all_seen(sample.features[0]),), label)


def _with_origin(path: Sequence[Clause], origin: Origin) -> list[Clause]:
    return [replace(clause, origin=origin) for clause in path]


def _quality(clauses: Sequence[Clause], label: int | None, sample: Sample) -> tuple[float, float]:
    """The precision and coverage of a rule. For both, more is better.

        precision = weight of the matched rows that have the label / weight of the matched rows
        coverage = weight of the matched rows / weight of all rows

    In a regression, minus the variance of the matched rows takes the place of precision.
    """
    matched = sample.tally(all_hold(clauses, sample.columns))
    measure, coverage = quality(matched, label, sample.target)
    return (-measure if label is None else measure), coverage


def _shorten(draft: RuleDraft, sample: Sample, max_clauses: int, prune_routing: bool) -> RuleDraft:
    """Drop clauses one at a time, each time the one whose loss leaves the best rule.

    Routing clauses go first. This goes on while the rule is too long and, with `prune_routing`,
    while a routing clause can go without lowering the rule's precision.
    """
    clauses, quality_of = draft.clauses, partial(_quality, label=draft.label, sample=sample)
    while len(clauses) > 1:
        routing = [clause for clause in clauses if clause.origin is Origin.ROUTING]
        too_long = len(clauses) > max_clauses
        if not too_long and not (prune_routing and routing):
            break
        shorter = [tuple(c for c in clauses if c is not dropped) for dropped in routing or clauses]
        best = max(shorter, key=quality_of)
        if not too_long and quality_of(best) < quality_of(clauses):
            break
        clauses = best
    return replace(draft, clauses=clauses)
