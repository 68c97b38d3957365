"""The lending policy as an SQL expression, for any kind of model that gives a risk."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from loe_exporters.sql.features import FeatureColumns
from loe_exporters.sql.layout import When, case, chain, indent
from loe_serve.model.policy import Action, Override, PolicyEngine


@dataclass(frozen=True)
class RiskSql:
    """Each row's risk, given as one of a list of the risks that the predictor can give.

    The cut-offs are applied to that list in Python, so rounding in the engine cannot move a row
    across one.
    """

    levels: Sequence[float | None]
    """The possible risks, such as the PD of each rule. None means that there is no risk."""
    choose: Callable[[Sequence[str]], str]
    """Given a value for each of `levels`, writes an expression for that of the row's level."""
    partial: str | None
    """A test of whether the row is a partial match. It is None if no row can be."""
    fixed: Mapping[int, Action] = field(default_factory=dict)
    """The actions that a person fixed, by position in `levels`."""


def action_sql(engine: PolicyEngine, features: FeatureColumns, risk: RiskSql) -> str:
    """An expression that gives each row's action as text, as `PolicyEngine.actions` does."""
    policy, steps, text = engine.policy, features.steps, features.dialect.text
    actions = [policy.action_at(own, risk.fixed.get(at)) for at, own in enumerate(risk.levels)]
    step = steps.step("cut_offs", "The action for the risk alone, before the rest of the policy.")
    by_risk = step.add(steps.name("cut_off_action"), risk.choose([*map(text, actions)]))
    branches = []
    # The last override that applies wins, and in a CASE the first branch does.
    for override, note in reversed([*zip(engine.overrides, _notes(engine), strict=True)]):
        test = risk.partial if override.clauses is None else features.all_hold(override.clauses)
        if test is None or (test == "TRUE" and not override.when):
            continue
        if not override.when:
            test = f"(\n{indent(test)}\n) IS NOT TRUE"
        if override.only_approvals:
            test = chain("AND", [f"{by_risk} = {text(Action.APPROVE)}", f"({test})"])
        branches.append(When(test, text(override.action), note))
    return case(branches, by_risk)


def _notes(engine: PolicyEngine) -> list[str]:
    """A comment for each override. The referrals are the first, and the knock-outs the last."""
    policy = engine.policy
    others = engine.overrides[
        len(policy.referrals) : len(engine.overrides) - len(policy.knock_outs)
    ]
    return [
        *(f"Referral {own.reason_code}: {own.reason}" for own in policy.referrals),
        *(_doubt(own, engine) for own in others),
        *(f"Knock-out {own.reason_code}: {own.reason}" for own in policy.knock_outs),
    ]


def _doubt(override: Override, engine: PolicyEngine) -> str:
    if override.clauses is None:
        return "No rule holds in full."
    if override.when:
        return "A value that a knock-out tests is missing."
    if engine.validity and list(override.clauses) == list(engine.validity.values()):
        return "A value is outside its valid range."
    return "A value is one that training never saw."
