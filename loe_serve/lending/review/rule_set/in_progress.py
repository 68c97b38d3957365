"""A rule set in the middle of an edit: its rules as uncounted drafts, and what was done."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import assert_never

from loe_serve.errors import DataError
from loe_serve.lending.review.rule_set.changes import (
    AddClause,
    AddRule,
    AppliedRuleChange,
    FixAction,
    LabelByRows,
    PinClause,
    PinRule,
    RemoveClause,
    RemoveRule,
    ReplaceRules,
    RuleAdded,
    RuleChange,
    RuleRemoved,
    RuleRewritten,
    SetConditions,
    UnpinRule,
)
from loe_serve.lending.review.rule_set.clause_edits import (
    ClauseChange,
    pinned_clause_error,
    require_pinned_clauses,
    with_clause_change,
    with_pinned_clauses,
)
from loe_serve.lending.review.rule_set.comparison import summarise_rules
from loe_serve.lending.review.rule_set.forms import RuleForm, rule_clauses
from loe_serve.lending.review.rule_set.ranking import (
    OTHERWISE,
    draft_of,
    identity,
    matched_majority,
)
from loe_serve.lending.review.scorecard.changes import Recalibrate
from loe_serve.lending.review.thresholds import (
    MoveThreshold,
    RoundThresholds,
    as_printed,
    rounded,
    with_thresholds,
)
from loe_serve.model.clauses import Clause, conjunction_text
from loe_serve.model.model import Model
from loe_serve.model.policy import Action
from loe_serve.model.rule_set.counting import RuleDraft
from loe_serve.model.rule_set.rules import Rule
from loe_serve.model.sample import Sample
from loe_serve.model.values import number_text


class RuleSetEdit:
    """Holds the rules as drafts while they are changed.

    A draft's name is the ID that the rule had before the edit, or else when it was added.
    """

    def __init__(
        self, parent: Model, sample: Sample, *, is_frozen: bool, labels_by_rows: bool = False
    ) -> None:
        """`is_frozen` says that the rules will be counted in the order of `drafts`.

        `labels_by_rows` says that `LabelByRows` is among the changes.
        """
        self.labels_by_rows = labels_by_rows
        self.applied: list[AppliedRuleChange] = []
        self.parent_rules = {identity(rule, parent.target): rule for rule in parent.rules}
        self.drafts = {
            name: draft_of(rule, place, parent.target)
            for place, (name, rule) in enumerate(self.parent_rules.items())
        }
        self._sample, self._is_frozen = sample, is_frozen
        self._shown = summarise_rules(parent)
        self._new_pins: dict[str, int] = {}

    def apply(self, change: RuleChange) -> None:
        """Make one change, or raise a DataError that says why it cannot be made."""
        match change:
            case RemoveRule():
                self._remove(self._name(change.rule_id))
            case AddRule():
                if change.rule.pinned and change.rule.pin is None:
                    raise DataError('an added rule is pinned by its rank, such as "pin": 1')
                self._read_controls(self._add(self._draft(change.rule)), change.rule, None)
            case AddClause() | RemoveClause() | PinClause() | SetConditions():
                self._change_clauses(change)
            case LabelByRows():
                pass  # it holds for the whole edit, wherever it stands among the changes
            case MoveThreshold():
                self._move_threshold(change)
            case RoundThresholds():
                self._round_thresholds(change)
            case ReplaceRules():
                self._replace_all(change.rules)
            case PinRule():
                self._pin(self._name(change.rule_id), change.rank)
            case UnpinRule():
                self._unpin(self._name(change.rule_id))
            case FixAction():
                self._fix_action(self._name(change.rule_id), change.action)
            case Recalibrate():
                if change.card is not None:
                    raise DataError("a rule set has no cards, so all its rules are recalibrated")
            case _:
                assert_never(change)

    def placed_drafts(self) -> dict[str, RuleDraft]:
        """The drafts with the otherwise rule last, and with no two pinned to the same place.

        A rule that this edit pinned gets its rank, and older pins make way for it.
        """
        order = [name for name in self.drafts if name != OTHERWISE]
        if not order:
            raise DataError("the edit leaves no rule" + (" but otherwise" if self.drafts else ""))
        places = {place: name for name, place in self._new_pins.items()}
        if len(places) < len(self._new_pins):
            raise DataError("the edit pins two rules to the same rank")
        if max(places, default=0) >= len(order):
            raise DataError(f"a pin's rank must be from 1 to {len(order)}, not {max(places) + 1}")
        others = [name for name in order if name not in self._new_pins]
        free = [place for place in range(len(order)) if place not in places]
        if not self._is_frozen:
            pins = sorted((at, n) for n in others if (at := self.drafts[n].place) is not None)
            for number, (wanted, name) in enumerate(pins):
                # The places that are left must suffice for the later pins.
                room = free[: len(free) - (len(pins) - number - 1)]
                place = next((at for at in room if at >= wanted), room[-1])
                places[place], free = name, [at for at in free if at != place]
        pinned = {name: place for place, name in places.items()}
        if self._is_frozen:
            places |= dict(zip(free, others, strict=True))
            order = [places[place] for place in sorted(places)]
        drafts = {name: self.drafts[name] for name in (*order, *self.drafts)}
        return drafts | {name: replace(drafts[name], place=at) for name, at in pinned.items()}

    def text(self, rule: Rule | RuleDraft) -> str:
        """A rule's conditions and its label."""
        text = conjunction_text(rule.clauses, self._sample.columns.features)
        if rule.label is None:
            return text
        return f"{text} -> {self._sample.target.classes[rule.label]}"

    def relabel(self, name: str) -> None:
        """Give a rule the majority of the rows that it matches, and record it."""
        before = self.drafts[name]
        label = matched_majority(before.clauses, self._sample)
        self._rewrite(name, replace(before, label=label, leaf=None))

    def _rewrite(self, name: str, after: RuleDraft) -> None:
        self.drafts[name] = after
        self.applied.append(RuleRewritten(name, self._id(after), self.text(after)))

    def _change_clauses(self, change: ClauseChange) -> None:
        name = self._name(change.rule_id)
        before = self.drafts[name]
        after = with_clause_change(before, change, self._sample.columns.features)
        if isinstance(change, PinClause):
            self.drafts[name] = after
        else:
            self._refuse_twin(after.clauses)
            self._rewrite(name, after)

    def _refuse_twin(self, clauses: Sequence[Clause]) -> None:
        for draft in self.drafts.values():
            if set(draft.clauses) == set(clauses):
                raise DataError(f"the model already has the rule {self.text(draft)}")

    def _remove(self, name: str) -> None:
        draft, rule = self.drafts.pop(name), self.parent_rules.get(name)
        self._new_pins.pop(name, None)
        if rule or draft.clauses:
            self.applied.append(RuleRemoved(rule.id if rule else name, self.text(draft)))

    def _add(self, draft: RuleDraft) -> str:
        name = self._id(draft)
        if name in self.drafts:
            raise DataError(f"the model already has the rule {self.text(draft)}")
        self.drafts[name] = draft
        if draft.clauses:  # the otherwise rule has no ID until it is counted
            self.applied.append(RuleAdded(name, self.text(draft)))
        return name

    def _replace_all(self, forms: Sequence[RuleForm]) -> None:
        drafts = [self._draft(form) for form in forms]
        wanted = {self._id(draft): (draft, form) for draft, form in zip(drafts, forms, strict=True)}
        for name in [own for own in self.drafts if own not in wanted]:
            old = self.drafts[name]
            versions = {new: pair for new, pair in wanted.items() if pair[1].id == name}
            for new, (draft, form) in versions.items():
                wanted[new] = _with_pins_of(old, name, draft, form), form
            if old.pinned_clauses and not versions:
                pins = ", ".join(old.pinned_clauses)
                text = f"the new rules drop rule {name}, which had pinned clauses: {pins}"
                warnings.warn(text, stacklevel=2)
            self._remove(name)
        ranks = {name: rank for rank, name in enumerate((n for n in wanted if n != OTHERWISE), 1)}
        for name, (draft, form) in wanted.items():
            if name not in self.drafts:
                self._add(draft)
            self._read_controls(name, form, ranks.get(name))
        if self._is_frozen:
            self.drafts = {name: self.drafts[name] for name in wanted}

    def _read_controls(self, name: str, form: RuleForm, rank_in_file: int | None) -> None:
        """Take a written rule's pins and fixed action. A key that it lacks changes nothing."""
        if form.pin:
            self._pin(name, form.pin)
        elif form.pinned and rank_in_file:
            # Like any older pin, it makes way for a rule that this edit pins by its rank.
            self.drafts[name] = replace(self.drafts[name], place=rank_in_file - 1)
        elif "pinned" in form.model_fields_set:
            self.drafts[name] = replace(self.drafts[name], place=None)
        if "pinned_clauses" in form.model_fields_set:
            self.drafts[name] = with_pinned_clauses(self.drafts[name], form.pinned_clauses, name)
        if "fixed_action" in form.model_fields_set:
            self.drafts[name] = replace(self.drafts[name], action=form.fixed_action)

    def _pin(self, name: str, rank: int | None) -> None:
        if name == OTHERWISE:
            raise DataError("the otherwise rule is always last, so it cannot be pinned")
        if rank is not None and rank < 1:
            raise DataError(f"ranks start at 1, so a rule cannot be pinned at {rank}")
        order = [own for own in self.drafts if own != OTHERWISE]
        self._new_pins[name] = order.index(name) if rank is None else rank - 1

    def _unpin(self, name: str) -> None:
        if self._new_pins.pop(name, self.drafts[name].place) is None:
            raise DataError(f"rule {name} is not pinned")
        self.drafts[name] = replace(self.drafts[name], place=None)

    def _fix_action(self, name: str, action: Action | None) -> None:
        if not (action or self.drafts[name].action):
            raise DataError(f"rule {name} has no fixed action")
        self.drafts[name] = replace(self.drafts[name], action=action)

    def _move_threshold(self, move: MoveThreshold) -> None:
        only_rule = None if move.rule_id is None else self._name(move.rule_id)
        if not self._map_thresholds(
            move.feature, lambda own: float(move.new) if own == move.old else own, only_rule
        ):
            where = f"rule {move.rule_id} has no" if move.rule_id else "no rule has the"
            raise DataError(
                f"{where} threshold {number_text(move.old)} on {move.feature!r} to change"
            )

    def _round_thresholds(self, rounding: RoundThresholds) -> None:
        if rounding.card is not None:
            raise DataError("a rule set has no cards, so its thresholds are rounded in every rule")
        clauses = (clause for draft in self.drafts.values() for clause in draft.clauses)
        if not any(clause.feature == rounding.feature and clause.thresholds for clause in clauses):
            raise DataError(f"no rule has a threshold on {rounding.feature!r} to round")
        self._map_thresholds(rounding.feature, lambda own: rounded(own, rounding.step))

    def _map_thresholds(
        self, feature: str, new_value: Callable[[float], float], only_rule: str | None = None
    ) -> bool:
        """Pass a feature's thresholds through `new_value`. Return whether any rule changed.

        Pinned clauses stay as they are. If only they would change, the change is refused.
        """
        count, new_value, pinned = len(self.applied), as_printed(new_value), []
        for identifier, draft in self.drafts.items():
            clauses = tuple(
                with_thresholds(clause, new_value) if clause.feature == feature else clause
                for clause in draft.clauses
            )
            if only_rule in (None, identifier) and clauses != draft.clauses:
                if feature in draft.pinned_clauses:
                    pinned.append(identifier)
                    continue
                if any(c.range and c.range.low >= c.range.high for c in clauses):
                    raise DataError(
                        f"the edit leaves rule {identifier} an empty range of {feature!r}"
                    )
                # The rule no longer describes the expert's leaf, so it loses that leaf's output.
                self._rewrite(identifier, replace(draft, clauses=clauses, leaf=None))
        if pinned and len(self.applied) == count:
            raise pinned_clause_error(pinned[0], feature)
        for identifier in pinned:
            text = f"rule {identifier} keeps its clause on {feature!r}, which is pinned"
            warnings.warn(text, stacklevel=2)
        return len(self.applied) > count

    def _draft(self, form: RuleForm) -> RuleDraft:
        """Read a written rule. Warn if a key was edited that only reports on the rule."""
        features, target = self._sample.columns.features, self._sample.target
        if self.labels_by_rows and target.classes and form.clauses and form.label is None:
            self._refuse_twin(clauses := rule_clauses(form.clauses, features))
            label = target.classes[matched_majority(clauses, self._sample)]
            form = form.model_copy(update={"label": label})
        draft = form.draft(features, target)
        rule = self.parent_rules.get(self._id(draft))
        shown = self._shown[rule.id] if rule else None
        if shown and form.text and form.text != shown.conditions:
            text = f"only clauses are read, so the text {form.text!r} changes nothing"
            warnings.warn(text, stacklevel=2)
        # A rule that `loe show` printed has both keys, even after its clauses were edited.
        was_printed = "fixed_action" in form.model_fields_set or form.text
        is_edited = form.action != shown.action if shown else not was_printed
        if form.action and is_edited and form.action != form.fixed_action:
            text = f"the action {form.action!r} changes nothing; to fix one, give fixed_action"
            warnings.warn(text, stacklevel=2)
        return draft

    def _name(self, identifier: str) -> str:
        """The name of the draft that a person means by an ID."""
        otherwise = self.parent_rules.get(OTHERWISE)
        name = OTHERWISE if otherwise and otherwise.id == identifier else identifier
        if name not in self.drafts:
            raise DataError(f"there is no rule {identifier}; `loe show` lists the IDs")
        return name

    def _id(self, draft: RuleDraft) -> str:
        return identity(draft, self._sample.target)


def _with_pins_of(old: RuleDraft, name: str, new: RuleDraft, form: RuleForm) -> RuleDraft:
    """A rewritten rule with the old one's pinned clauses, except those that its form unpins."""
    pins = old.pinned_clauses
    if "pinned_clauses" in form.model_fields_set:
        pins = tuple(feature for feature in pins if feature in form.pinned_clauses)
    require_pinned_clauses(replace(old, pinned_clauses=pins), new.clauses, name)
    return replace(new, pinned_clauses=pins)
