"""What an edit did to the rules' ranks and actions, whether or not it was asked to."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from loe_serve.lending.review.rule_set.comparison import RuleSummary, summarise_rules
from loe_serve.model.model import Model
from loe_serve.model.policy import Action


@dataclass(frozen=True)
class RuleEffect:
    """A rule that is new, or whose rank or action is not what it was before the edit."""

    rule_id: str
    """Its ID in the new model."""
    old: RuleSummary | None
    """The rule before the edit, even if it had other thresholds then. None if it was added."""
    new: RuleSummary

    @property
    def text(self) -> str:
        """Such as "r1a2b3c4d5 (debt > 40): rank 2 -> 1, REFER -> DECLINE (PD 28.0% -> 31.5%)"."""
        old, new, parts = self.old, self.new, []
        if old is None:
            return f"{self.rule_id} ({new.conditions}): {new.text}"
        if old.rank != new.rank:
            parts.append(f"rank {old.rank} -> {new.rank}")
        if old.action != new.action:
            pds = " -> ".join("none" if own.pd is None else f"{own.pd:.1%}" for own in (old, new))
            parts.append(f"{_action_text(old.action)} -> {_action_text(new.action)} (PD {pds})")
        return f"{self.rule_id} ({new.conditions}): {', '.join(parts)}"


def rule_effects(
    parent: Model, model: Model, parent_ids: Mapping[str, str]
) -> tuple[RuleEffect, ...]:
    """List the effects in firing order. `parent_ids` maps a rule's new ID to its former one."""
    before = summarise_rules(parent)
    effects = (
        RuleEffect(identifier, before.get(parent_ids.get(identifier, "")), new)
        for identifier, new in summarise_rules(model).items()
    )
    return tuple(
        one
        for one in effects
        if not one.old or (one.old.rank, one.old.action) != (one.new.rank, one.new.action)
    )


def idle_rules(model: Model) -> Iterator[str]:
    """A warning for each rule that decides no row of the data that the model was counted on."""
    for rule in model.rules:
        if rule.decided.total_rows:
            continue
        is_shadowed = rule.matched.total_rows or rule.is_otherwise
        cause = "earlier rules take all its rows" if is_shadowed else "it matches no row"
        text = f"rule {rule.id} ({model.rule_text(rule)}) decides nobody, because {cause}"
        if rule.pd is not None:
            text += "; it keeps its former PD"
        elif model.policy and not rule.action:
            text += "; it has no PD, so it refers anyone whom it decides later"
        yield text


def _action_text(action: Action | None) -> str:
    return action or "no action"
