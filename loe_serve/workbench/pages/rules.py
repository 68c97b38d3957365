"""The Rules page: a rule set's decision table, and the forms that change a rule."""

from dataclasses import dataclass

from loe_serve.errors import DataError
from loe_serve.evaluation.decision_table import decision_table
from loe_serve.evaluation.scored import bad_class_of
from loe_serve.lending.review.rule_set.changes import (
    AddRule,
    FixAction,
    LabelByRows,
    PinClause,
    PinRule,
    RemoveClause,
    RemoveRule,
    RuleChange,
    SetConditions,
    UnpinRule,
)
from loe_serve.lending.review.rule_set.forms import RuleForm
from loe_serve.lending.review.rule_set.lineage import successor
from loe_serve.lending.review.thresholds import MoveThreshold, printed_threshold
from loe_serve.model.clauses import Clause, all_hold
from loe_serve.model.model import Model
from loe_serve.model.policy import Action
from loe_serve.model.predictor import ModelKind
from loe_serve.model.rule_set.rules import Rule
from loe_serve.model.sample import Sample
from loe_serve.model.target import Target
from loe_serve.model.values import number_text
from loe_serve.workbench.condition_editor import condition_choices, read_conditions
from loe_serve.workbench.draft import ModelDraft
from loe_serve.workbench.forms import Form
from loe_serve.workbench.page import Context, Page, Reply, Visit
from loe_serve.workbench.threshold_control import (
    ThresholdControl,
    outcome_name,
    outcome_text,
    threshold_control,
)
from loe_serve.workbench.typed_numbers import typed_number


@dataclass(frozen=True)
class _Bound:
    """One threshold of the selected rule."""

    name: str
    is_lower: bool
    control: ThresholdControl
    shared_with: list[int]
    """The ranks of the other rules that have the same threshold in a clause that is not pinned."""


def _view(visit: Visit) -> Context:
    draft = visit.draft
    model, sample = draft.current, draft.sample
    table, rule = decision_table(model, draft.portfolio), _selected(draft, visit.query.text("rule"))
    return {
        "model": model,
        "table": table,
        "original_ids": {own.id for own in draft.original.rules},
        "selected": next(line for line in table.lines if line.rule.id == rule.id),
        "bounds": {own.feature: _bounds(own, rule, model, sample) for own in rule.clauses},
        "outcome": _outcome_heading(model.target),
        "outcome_text": outcome_text,
        "rule_choices": condition_choices(model.features, rule.clauses),
        "new_choices": condition_choices(model.features),
    }


page = Page(
    "rules", "Rules", _view, shown=lambda bench: bench.draft.original.kind is ModelKind.RULE_SET
)


@page.edit("move-threshold")
def _move_threshold(visit: Visit, form: Form) -> Reply:
    feature, old = form.text("feature"), form.number("old", "The old threshold")
    new = typed_number(form.text("new"), f"the threshold of {feature}")
    if new == old:
        raise DataError(f"the threshold is already {number_text(old)}")
    only_rule = None if "everywhere" in form else form.text("rule")
    return _edit(visit, form, MoveThreshold(feature, old, new, only_rule))


@page.edit("set-conditions")
def _set_conditions(visit: Visit, form: Form) -> Reply:
    conditions = read_conditions(form.text("conditions"), visit.draft.current.by_name)
    return _edit(visit, form, SetConditions(form.text("rule"), tuple(conditions)))


@page.edit("remove-clause")
def _remove_clause(visit: Visit, form: Form) -> Reply:
    return _edit(visit, form, RemoveClause(form.text("rule"), form.text("feature")))


@page.edit("pin-clause")
def _pin_clause(visit: Visit, form: Form) -> Reply:
    return _edit(visit, form, PinClause(form.text("rule"), form.text("feature")))


@page.edit("unpin-clause")
def _unpin_clause(visit: Visit, form: Form) -> Reply:
    return _edit(visit, form, PinClause(form.text("rule"), form.text("feature"), pinned=False))


@page.edit("pin")
def _pin(visit: Visit, form: Form) -> Reply:
    return _edit(visit, form, PinRule(form.text("rule"), form.integer("rank", "The rank")))


@page.edit("unpin")
def _unpin(visit: Visit, form: Form) -> Reply:
    return _edit(visit, form, UnpinRule(form.text("rule")))


@page.edit("fix-action")
def _fix_action(visit: Visit, form: Form) -> Reply:
    return _edit(visit, form, FixAction(form.text("rule"), _action(form)))


@page.edit("remove")
def _remove(visit: Visit, form: Form) -> Reply:
    return _edit(visit, form, RemoveRule(form.text("rule")))


@page.edit("add")
def _add(visit: Visit, form: Form) -> Reply:
    conditions = read_conditions(form.text("conditions"), visit.draft.current.by_name)
    rank = form.integer("rank", "The rank") if form.text("rank").strip() else None
    if rank is not None and rank < 1:
        raise DataError(f"ranks start at 1, so a rule cannot be pinned at {rank}")
    keys = {"clauses": conditions, "pin": rank}
    if action := _action(form):
        return _add_rule(visit, RuleForm.model_validate({**keys, "fixed_action": action}))
    return _add_rule(visit, RuleForm.model_validate(keys))


@page.edit("add-otherwise")
def _add_otherwise(visit: Visit, _: Form) -> Reply:
    return _add_rule(visit, RuleForm(clauses=[]))


def _edit(visit: Visit, form: Form, change: RuleChange) -> Reply:
    """Change the rule that the form names, and keep it selected under its new ID."""
    before = visit.draft.current
    after = visit.draft.edit([change, LabelByRows()]).model
    return Reply(query={"rule": _followed(form.text("rule"), before, after).id})


def _add_rule(visit: Visit, rule: RuleForm) -> Reply:
    """Add a rule, and select it."""
    known = {frozenset(own.clauses) for own in visit.draft.current.rules}
    rules = visit.draft.edit([AddRule(rule), LabelByRows()]).model.rules
    added = next((own for own in rules if frozenset(own.clauses) not in known), rules[0])
    return Reply(query={"rule": added.id})


def _action(form: Form) -> Action | None:
    if not (name := form.text("fixed_action")):
        return None
    if name not in Action.__members__:
        raise DataError(f"the action must be approve, refer or decline, not {name!r}")
    return Action[name]


def _selected(draft: ModelDraft, rule_id: str) -> Rule:
    """The rule that the address names. After an undo or a redo, it may have another ID."""
    earlier = [draft.original, *(step.model for step in draft.steps)]
    current, later = earlier.pop(), [step.model for step in draft.undone]
    for model in (current, *later[:1], *reversed(earlier), *later[1:]):
        if any(rule.id == rule_id for rule in model.rules):
            return _followed(rule_id, model, current)
    return current.rules[0]


def _followed(rule_id: str, before: Model, after: Model) -> Rule:
    """What became of a rule or, if it was removed, the rule that now has its rank."""
    place = next((at for at, rule in enumerate(before.rules) if rule.id == rule_id), 0)
    in_its_place = after.rules[min(place, len(after.rules) - 1)]
    return successor(before.rules[place], before, after) or in_its_place


def _bounds(clause: Clause, rule: Rule, model: Model, sample: Sample) -> list[_Bound]:
    """A clause's thresholds, each on the histogram of the rows that meet the other clauses."""
    feature = clause.feature
    if feature in rule.pinned_clauses or not clause.thresholds:
        return []
    among = all_hold([own for own in rule.clauses if own is not clause], sample.columns)
    elsewhere = [
        (rank, threshold, feature in other.pinned_clauses)
        for rank, other in enumerate(model.rules, 1)
        for own in other.clauses
        if own.feature == feature and other is not rule
        for threshold in own.thresholds
    ]
    marks = sorted({*clause.thresholds, *(threshold for _, threshold, _ in elsewhere)})
    # "At least 5 and at most 5" shows one number, and both of its bounds move together.
    by_printed = {printed_threshold(own): own for own in clause.thresholds}
    names = ["Threshold"] if len(by_printed) == 1 else ["Lower threshold", "Upper threshold"]
    return [
        _Bound(
            name,
            clause.range is not None and stored == clause.range.above,
            threshold_control(sample, feature, stored, among, marks),
            sorted(
                {
                    rank
                    for rank, threshold, is_pinned in elsewhere
                    if printed_threshold(threshold) == printed and not is_pinned
                }
            ),
        )
        for name, (printed, stored) in zip(names, by_printed.items(), strict=True)
    ]


def _outcome_heading(target: Target) -> str:
    if target.classes and bad_class_of(target) is None:
        return "Share with the label"
    name = outcome_name(target)
    return name[0].upper() + name[1:]
