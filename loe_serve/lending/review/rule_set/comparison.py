"""Compares the rules of two models. A rule's ID is a hash of its clauses and its label."""

from collections.abc import Mapping
from dataclasses import dataclass

from loe_serve.model.model import Model
from loe_serve.model.policy import Action
from loe_serve.model.rule_set.predictor import RuleSetPredictor


@dataclass(frozen=True)
class RuleSummary:
    """One rule as it stands in one model."""

    conditions: str
    rank: int
    """Its place in the firing order, from 1."""
    prediction: str
    bad_rate: float | None
    action: Action | None
    """What the cut-offs give for its bad rate, if the model has a policy."""

    @property
    def text(self) -> str:
        """Everything but the conditions, such as "rank 2, repaid, bad rate 4.1%, APPROVE"."""
        parts = [f"rank {self.rank}", self.prediction]
        if self.bad_rate is not None:
            parts.append(f"bad rate {self.bad_rate:.1%}")
        if self.action:
            parts.append(self.action)
        return ", ".join(parts)


@dataclass(frozen=True)
class RuleDifference:
    """A rule that differs between two models. A model that lacks the rule has None."""

    rule_id: str
    old: RuleSummary | None
    new: RuleSummary | None

    @property
    def text(self) -> str:
        """One line that starts with "-" if the rule was removed, "+" if added, or else "~"."""
        if self.old and self.new:
            return f"~ {self.rule_id} was {self.old.text}; now {self.new.text}"
        sign, rule = ("-", self.old) if self.old else ("+", self.new)
        assert rule
        return f"{sign} {self.rule_id} {rule.conditions} ({rule.text})"


def summarise_rules(model: Model, predictor: RuleSetPredictor) -> dict[str, RuleSummary]:
    """Summarise each rule, by its ID and in firing order."""
    return {
        rule.id: RuleSummary(
            model.rule_text(rule),
            rank,
            rule.prediction_text(model.target),
            risk,
            model.policy.action_at(risk) if model.policy else None,
        )
        for rank, (rule, risk) in enumerate(zip(predictor.rules, predictor.risks, strict=True), 1)
    }


def rule_differences(
    old: Mapping[str, RuleSummary], new: Mapping[str, RuleSummary]
) -> tuple[RuleDifference, ...]:
    """List the removed rules, then the added ones, then the changed ones."""
    removed = [rule_id for rule_id in old if rule_id not in new]
    added = [rule_id for rule_id in new if rule_id not in old]
    # Comparing the texts ignores a change of bad rate that is too small to be shown.
    changed = [
        rule_id for rule_id in new if rule_id in old and old[rule_id].text != new[rule_id].text
    ]
    return tuple(
        RuleDifference(rule_id, old.get(rule_id), new.get(rule_id))
        for rule_id in (*removed, *added, *changed)
    )
