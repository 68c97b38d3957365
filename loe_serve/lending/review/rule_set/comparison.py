"""Compares the rules of two models. A rule's ID is a hash of its clauses and its label."""

from collections.abc import Mapping
from dataclasses import dataclass

from loe_serve.model.model import Model
from loe_serve.model.policy import Action


@dataclass(frozen=True)
class RuleSummary:
    """One rule as it stands in one model."""

    conditions: str
    rank: int
    """Its place in the firing order, from 1."""
    prediction: str
    bad_rate: float | None
    action: Action | None
    """Its fixed action or else that of the cut-offs, if the model has a policy."""
    pd: float | None = None
    """What the cut-offs act on: the estimate if there is one, and otherwise the bad rate."""
    output: tuple[float, ...] = ()
    """The probability of each class, or a regression's values."""
    pinned: bool = False
    is_action_fixed: bool = False
    pinned_clauses: tuple[str, ...] = ()
    """The features whose clauses are pinned."""

    @property
    def text(self) -> str:
        """The main facts, such as "rank 2 (pinned), APPROVE, PD 4.1%, predicts repaid"."""
        parts = [f"rank {self.rank}" + (" (pinned)" if self.pinned else "")]
        if self.action:
            parts.append(self.action + (" (fixed)" if self.is_action_fixed else ""))
        if self.pd is not None:
            parts.append(f"{'bad rate' if self.pd == self.bad_rate else 'PD'} {self.pd:.1%}")
        parts += [f"clause on {feature} pinned" for feature in self.pinned_clauses]
        return ", ".join([*parts, f"predicts {self.prediction}"])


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
            if self.old.text == self.new.text:
                return f"~ {self.rule_id} {self.new.text}; {_finer_change(self.old, self.new)}"
            return f"~ {self.rule_id} was {self.old.text}; now {self.new.text}"
        sign, rule = ("-", self.old) if self.old else ("+", self.new)
        assert rule
        return f"{sign} {self.rule_id} {rule.conditions} ({rule.text})"


def _finer_change(old: RuleSummary, new: RuleSummary) -> str:
    """What differs between two summaries whose texts are the same."""
    name, before, after = (
        ("PD", (old.pd,), (new.pd,)) if old.pd != new.pd else ("output", old.output, new.output)
    )
    for digits in (4, 8, 17):
        was, now = (", ".join(f"{v:.{digits}g}" for v in values) for values in (before, after))
        if was != now:
            break
    return f"{name} {was} -> {now}"


def summarise_rules(model: Model) -> dict[str, RuleSummary]:
    """Summarise each rule, by its ID and in firing order. Only a rule set has any."""
    target, policy = model.target, model.policy
    return {
        rule.id: RuleSummary(
            model.rule_text(rule),
            rank,
            rule.prediction_text(target),
            target.bad_rate(rule.decided),
            policy.action_at(rule.risk(target), rule.action) if policy else None,
            rule.risk(target),
            rule.output,
            rule.pinned,
            rule.action is not None,
            rule.pinned_clauses,
        )
        for rank, rule in enumerate(model.rules, 1)
    }


def rule_differences(
    old: Mapping[str, RuleSummary], new: Mapping[str, RuleSummary]
) -> tuple[RuleDifference, ...]:
    """List the removed rules, then the added ones, then the changed ones."""
    removed = [rule_id for rule_id in old if rule_id not in new]
    added = [rule_id for rule_id in new if rule_id not in old]
    changed = [rule_id for rule_id in new if rule_id in old and _differ(old[rule_id], new[rule_id])]
    return tuple(
        RuleDifference(rule_id, old.get(rule_id), new.get(rule_id))
        for rule_id in (*removed, *added, *changed)
    )


def _differ(old: RuleSummary, new: RuleSummary) -> bool:
    return (old.text, old.pd, old.output) != (new.text, new.pd, new.output)
