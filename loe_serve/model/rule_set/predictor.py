"""A ranked rule set as a predictor."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from loe_serve.model.clauses import Clause
from loe_serve.model.columns import Columns
from loe_serve.model.decisions import Decision, Decisions
from loe_serve.model.features import Feature
from loe_serve.model.league.league import League
from loe_serve.model.predictor import Predictor, Segment
from loe_serve.model.rule_set.resolution import Resolver
from loe_serve.model.rule_set.rules import Rule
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
        return Resolver(self.conditions, self.features)

    @cached_property
    def risks(self) -> list[float | None]:
        """Each rule's bad rate. It is None without a bad class, or if the rule decided no row."""
        return [self.target.bad_rate(rule.decided) for rule in self.rules]

    @property
    def format_version(self) -> int:
        return 1

    @cached_property
    def used_features(self) -> frozenset[str]:
        return frozenset(clause.feature for rule in self.rules for clause in rule.clauses)

    @property
    def conditions(self) -> Sequence[Sequence[Clause]]:
        return [rule.clauses for rule in self.rules]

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
        return Decisions(fired, partial, fired, *self._answers)

    def validate(self) -> None:
        check_rule_set(self.rules, self._league, self.features, self.target)

    @cached_property
    def _answers(self) -> tuple[Floats, Floats, Indices]:
        outputs = np.array([rule.output for rule in self.rules])
        return outputs, np.array(self.risks, dtype=float), np.arange(len(self.rules))
