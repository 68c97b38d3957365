"""How two models differ: in what they say, and in what they do to the same applicants."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loe_serve.errors import DataError
from loe_serve.lending.policy.facts import policy_facts
from loe_serve.model.columns import Column, Columns
from loe_serve.model.model import Model
from loe_serve.model.recounting import outcomes
from loe_serve.model.rule_set.rules import Rule


def rule_changes(old: Model, new: Model) -> Iterator[str]:
    if not old.rules and not new.rules and old.league != new.league:
        yield "~ the league"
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


class Migration:
    """Rows by their answer under the old model and the new, added up a chunk at a time."""

    def __init__(self, old: Model, new: Model) -> None:
        if bool(old.target.classes) != bool(new.target.classes):
            raise DataError("one model predicts classes and the other numbers, so no row compares")
        self._old, self._new = old, new
        self.judge = next((m.target for m in (new, old) if m.target.bad_class is not None), None)
        """The target whose bad label counts."""
        self.rows: Counter[tuple[str, str]] = Counter()
        self.unseen: Counter[str] = Counter()
        """By feature, the rows with a value that one model or the other never saw."""
        self._with_outcome: Counter[tuple[str, str]] = Counter()
        self._bad: Counter[tuple[str, str]] = Counter()

    def add(self, old_table: Mapping[str, Column], new_table: Mapping[str, Column]) -> None:
        """The same rows as each model reads them. The outcome is optional."""
        old, new = self._old.read(old_table), self._new.read(new_table)
        self.unseen += old.count_unseen() | new.count_unseen()
        was, now = self._answers(old, new)
        self.rows.update(zip(was.tolist(), now.tolist(), strict=True))
        if self.judge and (name := self.judge.names[0]) in old_table:
            known = np.flatnonzero(old_table[name].astype(bool))
            is_bad = outcomes(self.judge, {name: old_table[name][known]}) == self.judge.bad_class
            for counts, rows in ((self._with_outcome, known), (self._bad, known[is_bad])):
                counts.update(zip(was[rows].tolist(), now[rows].tolist(), strict=True))

    def bad_rate(self, move: tuple[str, str]) -> float | None:
        return self._bad[move] / self._with_outcome[move] if self._with_outcome[move] else None

    def _answers(self, *tables: Columns) -> list[NDArray[Any]]:
        """Actions if both models have them, or else labels, or else how a predicted value moves."""
        pairs = list(zip((self._old, self._new), tables, strict=True))
        if self._old.policy and self._new.policy:
            return [model.actions(columns) for model, columns in pairs]
        outputs = [(m.target.classes, m.decide_table(columns).outputs) for m, columns in pairs]
        if self._old.target.classes:
            return [np.array(classes)[own.argmax(axis=1)] for classes, own in outputs]
        old, new = (own[:, 0] for _, own in outputs)
        moved = np.select([new > old, new < old], ["higher", "lower"], "value")
        return [np.full(len(old), "value"), moved]
