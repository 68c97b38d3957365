"""The published RuleLoE: a rule is a surrogate's path followed by its expert's (section 3.5)."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from loe_serve.errors import DataError
from loe_serve.model.clauses import Clause, Origin, all_hold, all_seen, merge
from loe_serve.model.features import Feature
from loe_serve.model.league.league import League
from loe_serve.model.rule_set.counting import RuleDraft, smoothed
from loe_serve.model.rule_set.rules import Rule, quality, rule_id
from loe_serve.model.sample import Sample
from loe_serve.train.league.surrogates import routes
from loe_serve.train.rules.simplification import join_neighbours, thin_out


@dataclass(frozen=True)
class Filters:
    min_precision: float = 0.0
    min_coverage: float = 0.0
    prune_routing: bool = False


@dataclass(frozen=True)
class Size:
    max_rules: int
    max_clauses: int
    min_rows: int


def published_rules(
    league: League, sample: Sample, size: Size, filters: Filters
) -> tuple[Rule, ...]:
    drafts: dict[str, RuleDraft] = {}
    for draft in league_drafts(league, sample.columns.features, bool(sample.target.classes)):
        if not all_hold(draft.clauses, sample.columns).any():
            continue
        draft = _shorten(draft, sample, size.max_clauses, filters.prune_routing)
        merit, coverage = _merit(draft.clauses, draft.label, sample)
        precise = draft.label is None or merit >= filters.min_precision
        if precise and coverage >= filters.min_coverage:
            drafts.setdefault(rule_id(draft.clauses, draft.label, sample.target), draft)
    if not drafts and (filters.min_precision or filters.min_coverage):
        raise DataError("no rule reaches min_precision and min_coverage; lower them")
    kept = list(drafts.values()) or [catch_all(sample)]
    return thin_out(join_neighbours(kept, sample), sample, size.max_rules, size.min_rows)


def league_drafts(
    league: League, features: Mapping[str, Feature], has_classes: bool
) -> Iterator[RuleDraft]:
    """Each route to an expert with each path through it, where both can hold."""
    for index, expert in enumerate(league.experts):
        if expert.tree is None:
            raise DataError("rules come from decision trees, and this league has other experts")
        for route in routes(league, index, features):
            for leaf, path in expert.tree.paths(features):
                clauses = merge([*_marked(route, Origin.ROUTING), *_marked(path, Origin.EXPERT)])
                if not clauses or any(clause.is_empty for clause in clauses):
                    continue
                node = expert.tree.nodes[leaf]
                output = smoothed(np.array(node.output), node.rows) if has_classes else node.output
                label = int(np.argmax(output)) if has_classes else None
                yield RuleDraft(clauses, label, index, output)


def catch_all(sample: Sample) -> RuleDraft:
    """The one rule of data that cannot be split: it holds for every training row."""
    target = sample.target
    label = int(target.learning_weights(target.totals).argmax()) if target.classes else None
    return RuleDraft((all_seen(sample.features[0]),), label)


def _marked(path: Sequence[Clause], origin: Origin) -> list[Clause]:
    return [replace(clause, origin=origin) for clause in path]


def _merit(clauses: Sequence[Clause], label: int | None, sample: Sample) -> tuple[float, float]:
    """Precision, or minus the squared error, and coverage: more is better."""
    matched = sample.tally(all_hold(clauses, sample.columns))
    measure, coverage = quality(matched, label, sample.target)
    return (-measure if label is None else measure), coverage


def _shorten(draft: RuleDraft, sample: Sample, max_clauses: int, prune_routing: bool) -> RuleDraft:
    """Drops the clause that costs least, while the rule is too long or a route earns nothing."""
    clauses = draft.clauses
    while len(clauses) > 1:
        routing = [clause for clause in clauses if clause.origin is Origin.ROUTING]
        too_long = len(clauses) > max_clauses
        if not too_long and not (prune_routing and routing):
            break
        shorter = [tuple(c for c in clauses if c is not gone) for gone in routing or clauses]
        best = max(shorter, key=lambda rest: _merit(rest, draft.label, sample))
        if not too_long and _merit(best, draft.label, sample) < _merit(
            clauses, draft.label, sample
        ):
            break
        clauses = best
    return replace(draft, clauses=clauses)
