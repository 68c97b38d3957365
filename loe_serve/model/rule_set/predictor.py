"""A ranked rule set as a predictor."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from loe_serve.model.clauses import Clause
from loe_serve.model.columns import Columns
from loe_serve.model.decisions import Decision, Decisions
from loe_serve.model.features import Feature
from loe_serve.model.league.league import League
from loe_serve.model.policy import ACTION_POSITION, NO_ACTION, Action, Policy
from loe_serve.model.predictor import Predictor, Segment
from loe_serve.model.rule_set.resolution import Resolver
from loe_serve.model.rule_set.rules import Basis, Rule
from loe_serve.model.rule_set.validation import check_rule_set
from loe_serve.model.target import Target
from loe_serve.model.values import Floats, Indices, Row

FALLBACK_SEGMENT = "fallback"


class RuleSetPredictor(Predictor):
    """Answers by the first rule that holds in full or, if none does, by the closest rule."""

    def __init__(
        self,
        features: Mapping[str, Feature],
        target: Target,
        rules: Sequence[Rule],
        league: League | None,
    ) -> None:
        super().__init__(features, target)
        self.rules = rules
        self._league = league

    @cached_property
    def resolver(self) -> Resolver:
        return Resolver([rule.clauses for rule in self.rules], self.features)

    @cached_property
    def risks(self) -> list[float | None]:
        """Each rule's PD, or None where it has none."""
        return [rule.risk(self.target) for rule in self.rules]

    def actions(self, policy: Policy) -> list[Action]:
        """Each rule's own action, before the policy's knock-outs, referrals and other doubts."""
        return [policy.action_at(rule.risk(self.target), rule.action) for rule in self.rules]

    @property
    def format_version(self) -> int:
        return 2 if any(map(_needs_version_2, self.rules)) else 1

    @cached_property
    def used_features(self) -> frozenset[str]:
        return frozenset(clause.feature for rule in self.rules for clause in rule.clauses)

    @property
    def conditions(self) -> Sequence[Sequence[Clause]]:
        """What makes each rule hold. See `Resolver` for the form of an "otherwise" rule."""
        return self.resolver.rules

    @cached_property
    def segments(self) -> Sequence[Segment]:
        """The rows that each rule decides by a full match, and then all partial matches."""
        rest = self.target.totals.without([rule.decided for rule in self.rules])
        return [
            *(Segment(rule.id, rule.decided.total_rows, rule.decided) for rule in self.rules),
            Segment(FALLBACK_SEGMENT, rest.total_rows, rest),
        ]

    def decide_row(self, row: Row, unseen: list[str]) -> Decision:
        truth = self.resolver.truth(row)
        index, partial = self.resolver.resolve(truth)
        rule, risk = self.rules[index], self.risks[index]
        return Decision(self.target, row, rule.output, index, unseen, rule, partial, truth, risk)

    def decide_table(self, columns: Columns) -> Decisions:
        fired, partial = self.resolver.resolve_table(columns)
        return Decisions(fired, partial, fired, *self._answers, answer_actions=self._fixed_actions)

    def validate(self) -> None:
        check_rule_set(self.rules, self._league, self.features, self.target)

    @cached_property
    def _answers(self) -> tuple[Floats, Floats, Indices]:
        outputs = np.array([rule.output for rule in self.rules])
        return outputs, np.array(self.risks, dtype=float), np.arange(len(self.rules))

    @cached_property
    def _fixed_actions(self) -> Indices | None:
        fixed = [ACTION_POSITION[rule.action] if rule.action else NO_ACTION for rule in self.rules]
        return np.array(fixed) if any(rule.action for rule in self.rules) else None


def _needs_version_2(rule: Rule) -> bool:
    is_estimated = rule.pd is not None or rule.basis is Basis.ESTIMATE
    is_controlled = rule.pinned or bool(rule.pinned_clauses) or rule.action is not None
    return is_estimated or rule.is_otherwise or is_controlled
