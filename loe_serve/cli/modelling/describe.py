"""Prints a model for people to read. The table of each kind of model is in a module of its own."""

from collections.abc import Iterator
from typing import assert_never

from loe_serve.cli.modelling.describe_league import print_experts
from loe_serve.cli.modelling.describe_rules import print_rules
from loe_serve.cli.modelling.describe_scorecard import print_scorecard
from loe_serve.cli.output import console, counted, escaped
from loe_serve.model.clauses import conjunction_text
from loe_serve.model.league.predictor import LeaguePredictor
from loe_serve.model.model import Model
from loe_serve.model.rule_set.predictor import RuleSetPredictor
from loe_serve.model.scorecard.predictor import ScorecardPredictor
from loe_serve.model.statuses import StatusRole, by_role
from loe_serve.model.values import number_text

_MOST_LISTED_CLASSES = 20


def print_model(model: Model) -> None:
    """Print a heading, the model's rules, cards or experts, and then its policy and edits."""
    out = console()
    lines: list[str] = []
    match model.predictor:
        case RuleSetPredictor(rules=rules):
            out.print(_heading(model, counted(len(rules), "rule")))
            print_rules(out, model)
            lines += _clause_notes(model)
        case ScorecardPredictor() as predictor:
            features = counted(len(predictor.used_features), "feature")
            out.print(_heading(model, f"A scorecard of {features}"))
            print_scorecard(out, model, predictor)
        case LeaguePredictor(league=league):
            out.print(_heading(model, "A league"))
            print_experts(out, model, league)
            lines += _clause_notes(model)
        case _:
            assert_never(model.predictor)
    for line in (*lines, *_closing_lines(model)):
        out.print(escaped(line))


def _heading(model: Model, subject: str) -> str:
    """Say what the model predicts, from how many rows of each class, and give its digest."""
    target = model.target
    text = (
        f"{subject} for {escaped(', '.join(target.names))}, from {target.totals.total_rows:,} rows"
    )
    if 0 < len(target.classes) <= _MOST_LISTED_CLASSES:
        counts = zip(target.classes, target.totals.rows, strict=True)
        text += " (" + ", ".join(f"{escaped(label)}: {rows:,}" for label, rows in counts) + ")"
    for role in by_role(target.statuses):
        own = (f"{s.name} ({s.rows:,})" for s in target.statuses if s.role is role)
        title = "Unresolved, and left out" if role is StatusRole.UNRESOLVED else role.capitalize()
        text += f"\n{title}: {escaped(', '.join(own))}"
    if hold_out := model.training.hold_out:
        text += f"\nHeld out: {escaped(hold_out.text)}"
    return f"{text}\ndigest {model.digest}\n"


def _clause_notes(model: Model) -> Iterator[str]:
    """The special codes and the cut-offs. A scorecard gives these in its own words."""
    if codes := sorted({code for feature in model.used for code in feature.special_values}):
        listing = ", ".join(map(number_text, codes))
        yield f"Special codes ({listing}) are in no range: a clause must list them."
    if policy := model.policy:
        yield f"Approve up to {policy.approve_up_to}; decline from {policy.decline_from}"


def _closing_lines(model: Model) -> Iterator[str]:
    """The lines that any kind of model may have: formulas, orders, the policy and edits."""
    for feature in model.features:
        if feature.expression:
            note = "" if feature in model.inputs.derived else " (not used)"
            yield f"Derived{note}: {feature.name} = {feature.expression.text}"
    if units := [f"{own.name} in {own.unit}" for own in model.required if own.unit]:
        yield f"Units: {', '.join(units)}"
    for feature in model.used:
        if feature.order:
            yield f"Order of {feature.name}: {', '.join(feature.order)}"
    if policy := model.policy:
        for knock_out in policy.knock_outs:
            text = conjunction_text(knock_out.clauses, model.by_name)
            yield f"Knock-out {knock_out.reason_code}: decline if {text}"
        for referral in policy.referrals:
            text = conjunction_text(referral.clauses, model.by_name)
            yield f"Referral {referral.reason_code}: refer, instead of approving, if {text}"
        if checked := model.inputs.optional:
            yield f"Checked against a valid range, if sent: {', '.join(f.name for f in checked)}"
        if policy.prohibited:
            yield f"Prohibited: {', '.join(policy.prohibited)}"
    for edit in model.edits:
        origin = f"from {edit.parent_digest[:12]}" if edit.parent_digest else "from written rules"
        yield f"Edited {origin} by {edit.author or 'an unnamed author'}: {edit.note or 'no note'}"
