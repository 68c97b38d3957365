"""Makes a rule set smaller, by joining similar rules and dropping the least useful."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.stats import chi2_contingency

from loe_serve.errors import DataError
from loe_serve.model.clauses import all_hold, all_seen
from loe_serve.model.rule_set.counting import RuleDraft, count_rules
from loe_serve.model.rule_set.resolution import Resolver
from loe_serve.model.rule_set.rules import Rule
from loe_serve.model.sample import Sample
from loe_serve.model.values import Floats

_SIGNIFICANCE = 0.05


def join_neighbours(drafts: Sequence[RuleDraft], sample: Sample) -> list[RuleDraft]:
    """Join pairs of rules that have the same label and differ in only one clause.

    A pair stays apart if its two risks differ, or if joining it would change any row's answer.
    """
    drafts = list(drafts)
    answers = _answers(count_rules(drafts, sample), sample)
    for first, second in combinations(drafts, 2):
        joined = _joined(first, second, sample)
        if joined is None:
            continue
        fewer = [d for d in drafts if d not in (first, second, joined)] + [joined]
        if np.allclose(_answers(count_rules(fewer, sample), sample), answers, atol=0):
            return join_neighbours(fewer, sample)
    return drafts


def drop_weak_rules(
    drafts: Sequence[RuleDraft], sample: Sample, max_rules: int, min_rows: int
) -> tuple[Rule, ...]:
    """Count and rank the drafts, dropping one at a time until the set meets the limits.

    Rules that decide too few rows go first. Then, while there are too many, the rule goes without
    which the training error is lowest.
    """
    drafts = list(drafts)
    while True:
        rules = count_rules(drafts, sample)
        smallest = min((r for r in rules if r.clauses), key=lambda rule: rule.decided.total_rows)
        if smallest.decided.total_rows < min_rows:
            dropped = smallest
        elif len(rules) > max_rules:
            dropped = min(rules, key=lambda r: _loss([o for o in rules if o is not r], sample))
        else:
            return rules
        drafts = [d for d in drafts if (d.clauses, d.label) != (dropped.clauses, dropped.label)]
        if not any(draft.clauses for draft in drafts):
            raise DataError(f"no rule decides min_rows={min_rows} rows; lower it")


def _joined(first: RuleDraft, second: RuleDraft, sample: Sample) -> RuleDraft | None:
    """One rule that covers both, or None if they cannot be joined."""
    own = [clause for clause in first.clauses if clause not in second.clauses]
    other = [clause for clause in second.clauses if clause not in first.clauses]
    one_differs = len(own) == len(other) == 1 and own[0].feature == other[0].feature
    if first.label != second.label or not one_differs:
        return None
    either = own[0].union(other[0])
    if either is None or not _same_risk(first, second, sample):
        return None
    clauses = [either if clause is own[0] else clause for clause in first.clauses]
    if either == all_seen(sample.columns.features[either.feature]):
        clauses.remove(either)
    if not clauses:
        return None
    expert = first.expert if first.expert == second.expert else None
    return replace(first, clauses=tuple(clauses), expert=expert)


def _same_risk(first: RuleDraft, second: RuleDraft, sample: Sample) -> bool:
    """Whether a chi-squared test finds no difference in the class mix that two rules match."""
    if first.label is None:
        return True  # a regression has no class mix; the caller compares its predictions
    counts = np.array(
        [sample.tally(all_hold(draft.clauses, sample.columns)).rows for draft in (first, second)]
    )
    return bool(chi2_contingency(counts[:, counts.any(axis=0)]).pvalue > _SIGNIFICANCE)


def _answers(rules: Sequence[Rule], sample: Sample) -> Floats:
    """What the rules predict for each row: class positions (rows,) or values (rows, targets)."""
    resolver = Resolver([rule.clauses for rule in rules], sample.columns.features)
    fired, _ = resolver.resolve_table(sample.columns)
    answers = [rule.output if rule.label is None else rule.label for rule in rules]
    return np.array(answers, dtype=float)[fired]


def _loss(rules: Sequence[Rule], sample: Sample) -> float:
    """The weighted error rate of the rules on the sample or, in a regression, the squared error."""
    answers = _answers(rules, sample)
    errors = answers != sample.y if answers.ndim == 1 else ((answers - sample.y) ** 2).sum(axis=1)
    return float(np.average(errors, weights=sample.learning_weights))
