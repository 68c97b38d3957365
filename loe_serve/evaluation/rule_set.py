"""The part of an evaluation that describes a rule set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from loe_serve.evaluation.cut_offs import CutOff, try_cut_off
from loe_serve.evaluation.estimates import Estimate, from_tally
from loe_serve.evaluation.league import LeagueEvaluation, evaluate_league
from loe_serve.evaluation.scored import ScoredSample, SegmentSummary
from loe_serve.lending.review.checks import check
from loe_serve.lending.review.findings import Finding
from loe_serve.model.clauses import all_hold
from loe_serve.model.policy import Action
from loe_serve.model.rule_set.predictor import RuleSetPredictor
from loe_serve.model.rule_set.rules import Rule


@dataclass(frozen=True)
class RuleCounts:
    """How one rule did on one set of rows. An estimate is None if it has no rows."""

    matched: int
    """The rows that meet all of the rule's clauses. For "otherwise", those that it decides."""
    decided: int
    """The matched rows that no earlier rule matches."""
    observed: Estimate | None
    """Of the decided rows: the bad rate, or else the rate of the rule's label, or the mean."""
    precision: Estimate | None
    """Of the matched rows: the share that has the rule's label. A regression has none."""


@dataclass(frozen=True)
class RuleEvaluation:
    """One rule, as it did in training and as it does on the evaluated data."""

    rule: Rule
    action: Action | None
    """The rule's fixed action, or else that of the cut-offs, if the model has a policy."""
    pd: float | None
    """The PD that the cut-offs act on, if the model names a bad label and the rule has one."""
    training: RuleCounts
    data: RuleCounts

    @property
    def is_miscalibrated(self) -> bool:
        """Whether the PD is outside the interval of the bad rate in the data."""
        seen = self.data.observed
        if self.pd is None or seen is None or seen.low is None or seen.high is None:
            return False
        return not seen.low <= self.pd <= seen.high

    @property
    def differs(self) -> bool:
        """Whether the observed outcome's intervals in training and in the data do not overlap."""
        before, now = self.training.observed, self.data.observed
        return before is not None and now is not None and before.differs_from(now)


@dataclass(frozen=True)
class RuleSetEvaluation:
    """A rule set on labelled rows."""

    rules: tuple[RuleEvaluation, ...]
    fallback: SegmentSummary
    """The rows that match no rule in full."""
    cut_offs: tuple[CutOff, ...]
    findings: tuple[Finding, ...]
    league: LeagueEvaluation | None
    """The league that the rules came from, if the model still holds it."""


def evaluate_rule_set(scored: ScoredSample, predictor: RuleSetPredictor) -> RuleSetEvaluation:
    """Evaluate each rule, the partial matches and the possible cut-offs, and check the rules."""
    model = scored.model
    rules = tuple(
        RuleEvaluation(
            rule,
            model.policy.action_at(predictor.risks[position], rule.action)
            if model.policy
            else None,
            predictor.risks[position],
            *_count(scored, rule, position),
        )
        for position, rule in enumerate(predictor.rules)
    )
    return RuleSetEvaluation(
        rules=rules,
        fallback=scored.summarise(scored.decisions.partial),
        cut_offs=_cut_offs(scored, predictor.rules),
        findings=tuple(check(model)),
        league=evaluate_league(scored, model.league, compare=True) if model.league else None,
    )


def _count(scored: ScoredSample, rule: Rule, position: int) -> tuple[RuleCounts, RuleCounts]:
    """The rule's counts in training, which the model stores, and its counts in the data."""
    sample, label = scored.sample, rule.label
    observed_class = label if scored.bad_class is None else scored.bad_class
    training = RuleCounts(
        matched=rule.matched.total_rows,
        decided=rule.decided.total_rows,
        # A regression has no class, and is observed on its first target.
        observed=from_tally(rule.decided, observed_class or 0),
        precision=None if label is None else from_tally(rule.matched, label),
    )
    decided = (scored.decisions.source == position) & ~scored.decisions.partial
    matched = decided if rule.is_otherwise else all_hold(rule.clauses, sample.columns)
    data = RuleCounts(
        matched=int(matched.sum()),
        decided=int(decided.sum()),
        observed=scored.observed(decided, observed_class),
        precision=None if label is None else scored.rate_among(matched, sample.y == label),
    )
    return training, data


def _cut_offs(scored: ScoredSample, rules: Sequence[Rule]) -> tuple[CutOff, ...]:
    """Try each rule's PD as the approval cut-off, from the lowest to the highest."""
    if scored.bad_class is None:
        return ()
    # The decisions' own risks will not do: they are NaN unless the model declares its bad class.
    target = replace(scored.model.target, bad_class=scored.bad_class)
    pds = [rule.risk(target) for rule in rules]
    risks = np.array(pds, dtype=float)[scored.decisions.source]
    distinct = {pd for pd in pds if pd is not None}
    return tuple(try_cut_off(scored, risks, cut_off) for cut_off in sorted(distinct))
