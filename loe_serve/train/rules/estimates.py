"""Replaces the rates that rules had in training by estimates for new applicants.

A rule is chosen because its training rows look extreme, so its own bad rate is too extreme. The
smooth risk of the same rows carries much less of that luck.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from loe_serve.model.clauses import Range, merge
from loe_serve.model.rule_set.resolution import Resolver
from loe_serve.model.rule_set.rules import Basis, Rule
from loe_serve.model.sample import Sample
from loe_serve.model.target import Target
from loe_serve.model.values import Floats, Indices
from loe_serve.train.rare_categories import Pools
from loe_serve.train.rules.risk import smooth_risks

SMOOTHED_ROWS = 40_000
"""The smooth risk is fitted on at most this many rows."""
# How much the smooth risk counts beside a rule's own outcomes: as much as this many rows.
_PRIOR_ROWS = 300


@dataclass(frozen=True)
class SmoothSample:
    """Some or all of a sample's rows, each with its smooth probability of `bad_class`."""

    rows: Sample
    bad_class: int
    risks: Floats

    @classmethod
    def of(cls, sample: Sample) -> "SmoothSample | None":
        """Fit the smooth risk, of the bad class or else of the second of two. None if neither."""
        bad_class = sample.target.bad_class
        if bad_class is None and len(sample.target.classes) == 2:
            bad_class = 1
        if bad_class is None:
            return None
        # The seed is fixed, so that an edit on the same rows leaves untouched rules their PD.
        rows = sample.at_most(SMOOTHED_ROWS, np.random.default_rng(0))
        return cls(rows, bad_class, smooth_risks(Pools.of(rows).merged(rows), bad_class))

    def decided_by(self, rules: Sequence[Rule]) -> Indices:
        """The position of the rule that decides each row, or `len(rules)` if none matches it."""
        resolver = Resolver([rule.clauses for rule in rules], self.rows.columns.features)
        fired, partial = resolver.resolve_table(self.rows.columns)
        return np.where(partial, len(rules), fired)


def estimated(rules: Sequence[Rule], smooth: SmoothSample | None) -> tuple[Rule, ...]:
    """The rules with their estimated PD and, for two classes, the probabilities that follow.

        pd = (rows * bad rate + 300 * mean smooth risk) / (rows + 300)

    Both rates are of the rows that the rule decides. A rule that decides none gets no estimate.
    """
    if smooth is None:
        return tuple(rules)
    target, fired, count = smooth.rows.target, smooth.decided_by(rules), len(rules)
    weights = np.bincount(fired, smooth.rows.weights, count + 1)
    sums = np.bincount(fired, smooth.rows.weights * smooth.risks, count + 1)
    rates, pds = np.full(count, np.nan), np.full(count, np.nan)
    for at, rule in enumerate(rules):
        if rows := rule.decided.total_rows:
            rates[at] = rule.decided.weights[smooth.bad_class] / sum(rule.decided.weights)
            prior = sums[at] / weights[at] if weights[at] else rates[at]
            pds[at] = (rows * rates[at] + _PRIOR_ROWS * prior) / (rows + _PRIOR_ROWS)
    pds = _keeping_directions(pds, rates, rules, smooth.rows)
    return tuple(
        rule if np.isnan(pd) else _with_estimate(rule, pd, smooth.bad_class, target)
        for rule, pd in zip(rules, pds.tolist(), strict=True)
    )


def _with_estimate(rule: Rule, pd: float, bad_class: int, target: Target) -> Rule:
    if target.bad_class is not None:
        rule = replace(rule, pd=pd)
    if len(target.classes) != 2 or rule.label is None:
        return rule
    bad, good = pd * target.class_weights[bad_class], (1 - pd) * target.class_weights[1 - bad_class]
    # The label is a fact of the training rows, and must stay the more probable class.
    own = max((bad if rule.label == bad_class else good) / (bad + good), 0.5 + 1e-6)
    output = (1 - own, own) if rule.label else (own, 1 - own)
    return replace(rule, output=output, basis=Basis.ESTIMATE)


def _keeping_directions(
    pds: Floats, rates: Floats, rules: Sequence[Rule], sample: Sample
) -> Floats:
    """Level the estimates wherever they break a declared direction that the bad rates keep."""
    is_below = np.eye(len(rules), dtype=bool)
    for low, high in _ordered_pairs(rules, sample):
        is_below[low, high] |= rates[low] <= rates[high]
    for middle in range(len(rules)):  # whatever is below a rule is below all that are above it
        is_below |= is_below[:, [middle]] & is_below[[middle]]
    floors = np.where(is_below, pds[:, None], -np.inf).max(axis=0)
    ceilings = np.where(is_below, pds[None, :], np.inf).min(axis=1)
    return np.asarray((floors + ceilings) / 2)


def _ordered_pairs(rules: Sequence[Rule], sample: Sample) -> Iterator[tuple[int, int]]:
    """Pairs of rules of which the first must not be the riskier. `refine.monotone` says why."""
    for (first, earlier), (second, later) in combinations(enumerate(rules), 2):
        both = merge([*earlier.clauses, *later.clauses])
        for clause in earlier.clauses:
            direction, span = sample.columns.features[clause.feature].direction, clause.range
            reach = next((c.range for c in later.clauses if c.feature == clause.feature), Range())
            apart = any(c.is_empty for c in both if c.feature != clause.feature)
            if direction and span and reach and not apart:
                if reach.high > span.high:
                    yield (first, second) if direction > 0 else (second, first)
                if reach.low < span.low:
                    yield (second, first) if direction > 0 else (first, second)
