"""Applies changes to a rule set's rules, and then counts and ranks them again."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import assert_never

from loe_serve.errors import DataError
from loe_serve.lending.review.rule_set.changes import (
    AddRule,
    AppliedRuleChange,
    RemoveRule,
    ReplaceRules,
    RuleAdded,
    RuleChange,
    RuleRemoved,
    RuleRewritten,
)
from loe_serve.lending.review.rule_set.forms import RuleForm
from loe_serve.lending.review.thresholds import (
    MoveThreshold,
    RoundThresholds,
    rounded,
    with_thresholds,
)
from loe_serve.model.clauses import conjunction_text
from loe_serve.model.model import Model
from loe_serve.model.rule_set.counting import RuleDraft, count_rules
from loe_serve.model.rule_set.rules import Basis, Rule, rule_id
from loe_serve.model.sample import Sample
from loe_serve.model.values import number_text


def edit_rule_set(
    parent: Model, changes: Iterable[RuleChange], sample: Sample
) -> tuple[Model, list[AppliedRuleChange]]:
    """Apply the changes in order, and count the rules on the sample.

    Returns the new model, which still has its parent's policy and history, and what was done.
    """
    editor = _RuleEditor(parent, sample)
    for change in changes:
        editor.apply(change)
    rules, league = editor.counted_rules(), parent.league
    if len(sample.features) < len(parent.features):
        # A feature is now prohibited. The league that the rules came from read it, so it goes too.
        rules, league = tuple(replace(rule, expert=None) for rule in rules), None
    model = replace(
        parent, features=tuple(sample.features), target=sample.target, rules=rules, league=league
    )
    return model, editor.applied


class _RuleEditor:
    """Holds the rules as uncounted drafts while they are changed, and records each change."""

    def __init__(self, parent: Model, sample: Sample) -> None:
        self.applied: list[AppliedRuleChange] = []
        self._sample = sample
        self._drafts = {
            rule.id: RuleDraft(
                rule.clauses,
                rule.label,
                rule.expert,
                rule.output if rule.basis is Basis.EXPERT_LEAF else None,
            )
            for rule in parent.rules
        }
        self._parent_texts = {rule.id: parent.rule_text(rule) for rule in parent.rules}

    def apply(self, change: RuleChange) -> None:
        """Make one change, or raise a DataError that says why it cannot be made."""
        match change:
            case RemoveRule():
                self._remove(change.rule_id)
            case AddRule():
                self._add(self._draft(change.rule))
            case MoveThreshold():
                self._move_threshold(change)
            case RoundThresholds():
                self._round_thresholds(change)
            case ReplaceRules():
                self._replace_all(change.rules)
            case _:
                assert_never(change)

    def counted_rules(self) -> tuple[Rule, ...]:
        """Count and rank the rules. Rules that have become identical are merged."""
        if not self._drafts:
            raise DataError("the edit leaves no rule")
        distinct = {self._id(draft): draft for draft in self._drafts.values()}
        return count_rules(list(distinct.values()), self._sample)

    def _remove(self, identifier: str) -> None:
        self._require(identifier)
        self.applied.append(RuleRemoved(identifier, self._text(self._drafts.pop(identifier))))

    def _add(self, draft: RuleDraft) -> None:
        identifier = self._id(draft)
        if identifier in self._drafts:
            raise DataError(f"the model already has the rule {self._text(draft)}")
        self._drafts[identifier] = draft
        self.applied.append(RuleAdded(identifier, self._text(draft)))

    def _replace_all(self, forms: Iterable[RuleForm]) -> None:
        wanted = {self._id(draft): draft for draft in map(self._draft, forms)}
        for identifier in [own for own in self._drafts if own not in wanted]:
            self._remove(identifier)
        for identifier in [own for own in wanted if own not in self._drafts]:
            self._add(wanted[identifier])

    def _move_threshold(self, move: MoveThreshold) -> None:
        if move.rule_id is not None:
            self._require(move.rule_id)
        if not self._map_thresholds(
            move.feature, lambda own: float(move.new) if own == move.old else own, move.rule_id
        ):
            where = f"rule {move.rule_id} has no" if move.rule_id else "no rule has the"
            raise DataError(
                f"{where} threshold {number_text(move.old)} on {move.feature!r} to change"
            )

    def _round_thresholds(self, rounding: RoundThresholds) -> None:
        if rounding.card is not None:
            raise DataError("a rule set has no cards, so its thresholds are rounded in every rule")
        clauses = (clause for draft in self._drafts.values() for clause in draft.clauses)
        if not any(clause.feature == rounding.feature and clause.thresholds for clause in clauses):
            raise DataError(f"no rule has a threshold on {rounding.feature!r} to round")
        self._map_thresholds(rounding.feature, lambda own: rounded(own, rounding.step))

    def _map_thresholds(
        self, feature: str, new_value: Callable[[float], float], only_rule: str | None = None
    ) -> bool:
        """Pass a feature's thresholds through `new_value`. Return whether any rule changed."""
        count = len(self.applied)
        for identifier, draft in self._drafts.items():
            clauses = tuple(
                with_thresholds(clause, new_value) if clause.feature == feature else clause
                for clause in draft.clauses
            )
            if only_rule in (None, identifier) and clauses != draft.clauses:
                if any(c.range and c.range.low >= c.range.high for c in clauses):
                    raise DataError(
                        f"the edit leaves rule {identifier} an empty range of {feature!r}"
                    )
                # The rule no longer describes the expert's leaf, so it loses that leaf's output.
                self._drafts[identifier] = after = replace(draft, clauses=clauses, leaf=None)
                self.applied.append(RuleRewritten(identifier, self._id(after), self._text(after)))
        return len(self.applied) > count

    def _draft(self, form: RuleForm) -> RuleDraft:
        """Read a written rule. Warn if its text was edited while its clauses were not."""
        draft = form.draft(self._sample.columns.features, self._sample.target)
        if form.text and form.text != self._parent_texts.get(self._id(draft), form.text):
            text = f"only clauses are read, so the text {form.text!r} changes nothing"
            warnings.warn(text, stacklevel=2)
        return draft

    def _require(self, identifier: str) -> None:
        if identifier not in self._drafts:
            raise DataError(f"there is no rule {identifier}; `loe show` lists the IDs")

    def _id(self, draft: RuleDraft) -> str:
        return rule_id(draft.clauses, draft.label, self._sample.target)

    def _text(self, draft: RuleDraft) -> str:
        text = conjunction_text(draft.clauses, self._sample.columns.features)
        if draft.label is None:
            return text
        return f"{text} -> {self._sample.target.classes[draft.label]}"
