"""How two models differ: in what they say, and in what they do to the same applicants."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loe_serve.model.clauses import conjunction_text
from loe_serve.model.model import Model
from loe_serve.model.policy import FeaturePolicy
from loe_serve.model.rules import Rule
from loe_serve.model.values import Flags


def rule_changes(old: Model, new: Model) -> Iterator[str]:
    before, after = (
        {rule.id: (rank, rule) for rank, rule in enumerate(m.rules, 1)} for m in (old, new)
    )
    for sign, model, own, other in (("-", old, before, after), ("+", new, after, before)):
        for identifier, (rank, rule) in own.items():
            if identifier not in other:
                standing = _standing(model, rank, rule)
                yield f"{sign} {identifier} {model.rule_text(rule)} ({standing})"
    for identifier in (identifier for identifier in after if identifier in before):
        was, now = _standing(old, *before[identifier]), _standing(new, *after[identifier])
        if was != now:
            yield f"~ {identifier} was {was}; now {now}"


def policy_changes(old: Model, new: Model) -> Iterator[str]:
    before, after = policy_facts(old), policy_facts(new)
    for name in before | after:
        if before.get(name) != after.get(name):
            yield f"{name}: {before.get(name, 'none')} -> {after.get(name, 'none')}"


def _standing(model: Model, rank: int, rule: Rule) -> str:
    parts = [f"rank {rank}", rule.prediction_text(model.target)]
    if (bad_rate := model.target.bad_rate(rule.decided)) is not None:
        parts.append(f"bad rate {bad_rate:.1%}")
    if model.policy:
        parts.append(model.policy.action_at(bad_rate))
    return ", ".join(parts)


def policy_facts(model: Model) -> dict[str, object]:
    facts: dict[str, object] = {}
    if model.target.bad_class is not None:
        facts["bad_label"] = model.target.classes[model.target.bad_class]
    for feature in model.features:
        facts[f"{feature.name}: risk"] = {1: "rises", -1: "falls"}.get(feature.direction)
        facts[f"{feature.name}: special values"] = list(feature.special_values) or None
    if policy := model.policy:
        facts |= {
            name: getattr(policy, name) for name in ("approve_up_to", "decline_from", "max_reasons")
        }
        for name in ("on_partial_match", "on_unseen_value"):
            facts[name] = (getattr(policy, name) or "follow").lower()
        facts["prohibited"] = list(policy.prohibited) or None
        for rule in policy.knock_outs:
            text = conjunction_text(rule.clauses, model.by_name)
            facts[f"knock-out {text}"] = f"{rule.reason_code} {rule.reason}"
        for own in policy.features:
            for part in fields(FeaturePolicy)[1:]:
                if (value := getattr(own, part.name)) != part.default:
                    facts[f"{own.name}: {part.name}"] = value
    return {name: value for name, value in facts.items() if value is not None}


@dataclass
class Moves:
    """Rows by their answer under the old model and the new, added up a chunk at a time."""

    rows: Counter[tuple[str, str]] = field(default_factory=Counter)
    with_outcome: Counter[tuple[str, str]] = field(default_factory=Counter)
    bad: Counter[tuple[str, str]] = field(default_factory=Counter)

    def add(self, old: NDArray[Any], new: NDArray[Any], known: Flags, bad: Flags) -> None:
        everyone = np.ones(len(old), dtype=bool)
        for counts, rows in ((self.rows, everyone), (self.with_outcome, known), (self.bad, bad)):
            counts.update(zip(old[rows].tolist(), new[rows].tolist(), strict=True))

    def bad_rate(self, move: tuple[str, str]) -> float | None:
        return self.bad[move] / self.with_outcome[move] if self.with_outcome[move] else None
