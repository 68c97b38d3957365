"""Applies changes to a rule set's rules, and then counts them and estimates their PDs again."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from loe_serve.errors import DataError
from loe_serve.lending.review.differences import lost_values_text
from loe_serve.lending.review.rule_set.changes import (
    AppliedRuleChange,
    ClausePinChanged,
    FixedActionChanged,
    LabelByRows,
    PinChanged,
    RuleAdded,
    RuleChange,
    RuleRewritten,
    RulesRecalibrated,
)
from loe_serve.lending.review.rule_set.in_progress import RuleSetEdit
from loe_serve.lending.review.rule_set.ranking import (
    OTHERWISE,
    Drafts,
    identity,
    in_given_order,
    matched_majority,
    ranked,
    relabelled,
    supports,
)
from loe_serve.lending.review.scorecard.changes import Recalibrate
from loe_serve.model.clauses import all_hold
from loe_serve.model.league.league import League
from loe_serve.model.model import Model
from loe_serve.model.rule_set.counting import ContradictedLabelError, RuleDraft
from loe_serve.model.rule_set.rules import Basis, Rule
from loe_serve.model.sample import Sample
from loe_serve.model.target import Target

Estimator = Callable[[Sequence[Rule], Sample], Sequence[Rule]]
"""Gives rules their estimated PDs, from the sample that they were counted on."""


class EditedRules(NamedTuple):
    """An edited rule set, which still has its parent's policy and history."""

    model: Model
    applied: list[AppliedRuleChange]
    parent_ids: dict[str, str]
    """For the ID of each rule that continues one of the parent's, the ID that it had there."""


def edit_rule_set(
    parent: Model, changes: Sequence[RuleChange], sample: Sample, estimator: Estimator | None
) -> EditedRules:
    """Apply the changes in order, and count the rules on the sample.

    The PDs are estimated if the parent's were, or if one of the changes is `Recalibrate`.
    """
    is_frozen = any(isinstance(change, Recalibrate) for change in changes)
    by_rows = any(isinstance(change, LabelByRows) for change in changes)
    edit = RuleSetEdit(parent, sample, is_frozen=is_frozen, labels_by_rows=by_rows)
    for change in changes:
        edit.apply(change)
    rules = _counted_frozen(edit, sample) if is_frozen else _counted(edit, sample)
    if is_frozen or any(r.pd is not None or r.basis is Basis.ESTIMATE for r in parent.rules):
        if estimator is None:
            raise DataError("this edit estimates the rules' PDs, so it needs an estimator")
        rules = dict(zip(rules, estimator(list(rules.values()), sample), strict=True))
    for name, rule in rules.items():
        former = edit.parent_rules.get(name)
        if former and former.clauses == rule.clauses:
            rules[name] = _with_former_estimate(rule, former, parent, sample, is_frozen=is_frozen)
    applied = [*edit.applied, *_changes_of_control(edit, rules)]
    applied += [RulesRecalibrated()] if is_frozen else []
    parent_ids = {r.id: edit.parent_rules[n].id for n, r in rules.items() if n in edit.parent_rules}
    final, league = tuple(rules.values()), _kept_league(parent, sample)
    if parent.league and not league:
        final = tuple(replace(rule, expert=None) for rule in final)
    model = replace(
        parent, features=tuple(sample.features), target=sample.target, rules=final, league=league
    )
    if lost := lost_values_text(parent, sample):
        text = "no row of the data has these values, so they now count as unseen"
        warnings.warn(f"{text}, which a policy refers by default: {lost}", stacklevel=2)
    return EditedRules(model, applied, parent_ids)


def _kept_league(parent: Model, sample: Sample) -> League | None:
    """The league that the rules came from, unless one of its features is gone or is redefined."""
    league, features = parent.league, sample.columns.features
    if league is None or any(
        old.name not in features or features[old.name].expression != old.expression
        for old in parent.features
    ):
        return None
    if not league.importances:
        return league
    shares = dict(zip(parent.by_name, league.importances, strict=True))
    return replace(league, importances=tuple(shares.get(name, 0.0) for name in features))


def _counted(edit: RuleSetEdit, sample: Sample) -> dict[str, Rule]:
    """Rank and count the rules. A new label changes the ranks, so each starts the count again."""
    while True:
        drafts = _distinct(edit.placed_drafts(), sample.target)
        try:
            return ranked(drafts, sample)
        except ContradictedLabelError as error:
            # This ends, because the rows that a rule matches never contradict their own majority.
            label = matched_majority(error.draft.clauses, sample)
            if not edit.labels_by_rows or label == error.draft.label:
                raise
            edit.relabel(next(name for name, draft in drafts.items() if draft is error.draft))


def _counted_frozen(edit: RuleSetEdit, sample: Sample) -> dict[str, Rule]:
    """Count the rules in the order that they have. The rows may change a label, but no place."""
    target, placed = sample.target, edit.placed_drafts()
    drafts = relabelled(placed, sample)
    for name, draft in drafts.items():
        former = edit.parent_rules.get(name)
        if draft.label != placed[name].label:
            ids = identity(placed[name], target), identity(draft, target)
            edit.applied.append(RuleRewritten(*ids, edit.text(draft)))
        elif former and former.clauses == draft.clauses:
            drafts[name] = _with_fallback_output(draft, former, sample)
    return in_given_order(_distinct(drafts, target), sample)


def _with_fallback_output(draft: RuleDraft, former: Rule, sample: Sample) -> RuleDraft:
    """Let a rule keep its former output, unless the rows that it matches can give it one."""
    matched = sample.tally(all_hold(draft.clauses, sample.columns))
    if supports(matched, draft.label, sample.target):
        return draft
    return replace(draft, leaf=former.output)


def _with_former_estimate(
    rule: Rule, former: Rule, parent: Model, sample: Sample, *, is_frozen: bool
) -> Rule:
    """Carry over what the parent knew of a rule, where the new rows say nothing about it.

    A declining rule gets no rows from a book of granted loans, and a recalibration must not take
    its PD away for that. A plain edit that puts a rule out of reach does.
    """
    if rule.clauses and rule.basis is Basis.EXPERT_LEAF and former.basis is not Basis.EXPERT_LEAF:
        rule = replace(rule, basis=Basis.ESTIMATE)
    if rule.decided.total_rows or parent.target.bad_class != sample.target.bad_class:
        return rule
    keeps_pd = is_frozen or not former.decided.total_rows
    return replace(rule, pd=former.risk(parent.target)) if keeps_pd else rule


def _distinct(drafts: Drafts, target: Target) -> dict[str, RuleDraft]:
    """Merge the rules that have become identical. A pin or a fixed action of either is kept."""
    names: dict[str, str] = {}
    merged: dict[str, RuleDraft] = {}
    for name, draft in drafts.items():
        first = names.setdefault(identity(draft, target), name)
        twin = merged.get(first, draft)
        if twin.action and draft.action and twin.action != draft.action:
            raise DataError(f"rules {first} and {name} become one, but have other fixed actions")
        place = draft.place if twin.place is None else twin.place
        action, pins = twin.action or draft.action, {*twin.pinned_clauses, *draft.pinned_clauses}
        merged[first] = replace(
            draft, place=place, action=action, pinned_clauses=tuple(sorted(pins))
        )
    return merged


def _changes_of_control(
    edit: RuleSetEdit, rules: Mapping[str, Rule]
) -> Iterator[AppliedRuleChange]:
    """The changes that are known only after counting: pins, actions and the otherwise rule."""
    former_ranks = {name: rank for rank, name in enumerate(edit.parent_rules, 1)}
    for rank, (name, rule) in enumerate(rules.items(), 1):
        former = edit.parent_rules.get(name)
        if name == OTHERWISE and (former is None or edit.drafts[name].label != former.label):
            yield RuleAdded(rule.id, edit.text(rule))
        elif name == OTHERWISE and former and former.id != rule.id:
            yield RuleRewritten(former.id, rule.id, edit.text(rule))
        pin = rank if rule.pinned else None
        if pin != (former_ranks[name] if former and former.pinned else None):
            yield PinChanged(rule.id, pin)
        for feature in sorted(
            {*rule.pinned_clauses} ^ {*(former.pinned_clauses if former else ())}
        ):
            yield ClausePinChanged(rule.id, feature, feature in rule.pinned_clauses)
        if rule.action != (former.action if former else None):
            yield FixedActionChanged(rule.id, rule.action)
