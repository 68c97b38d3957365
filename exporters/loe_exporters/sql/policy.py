"""The lending policy as an SQL expression, for any kind of model that gives a risk."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlglot import exp

from loe_exporters.sql.expressions import if_else
from loe_exporters.sql.features import FeatureColumns
from loe_serve.model.policy import Action, PolicyEngine


@dataclass(frozen=True)
class RiskSql:
    """Each row's risk, given as one of a list of the risks that the predictor can give.

    The cut-offs are applied to that list in Python, so rounding in the engine cannot move a row
    across one.
    """

    levels: Sequence[float | None]
    """The possible risks, such as the PD of each rule. None means that there is no risk."""
    choose: Callable[[Sequence[str]], Any]
    """Given a text for each of `levels`, writes an expression for the text of the row's level."""
    partial: Any | None
    """A test of whether the row is a partial match. It is None if no row can be."""
    fixed: Mapping[int, Action] = field(default_factory=dict)
    """The actions that a person fixed, by position in `levels`."""


def action_sql(engine: PolicyEngine, features: FeatureColumns, risk: RiskSql) -> Any:
    """An expression that gives each row's action as text, as `PolicyEngine.actions` does."""
    text = features.dialect.text
    actions = [
        engine.policy.action_at(own, risk.fixed.get(at)) for at, own in enumerate(risk.levels)
    ]
    action = risk.choose([own.value for own in actions])
    # The referrals are the first overrides, so they act on the cut-offs' own actions. One test for
    # them all keeps the query from repeating those actions for each referral.
    if referrals := [features.all_hold(own.clauses) for own in engine.policy.referrals]:
        referred = [Action.REFER if own is Action.APPROVE else own for own in actions]
        action = if_else(exp.or_(*referrals), risk.choose([own.value for own in referred]), action)
    # Each override wraps the expression so far, so the last one that applies wins.
    for override in engine.overrides:
        holds = risk.partial if override.clauses is None else features.all_hold(override.clauses)
        if holds is None or override.only_approvals:
            continue
        forced = text(override.action.value)
        action = if_else(holds, forced, action) if override.when else if_else(holds, action, forced)
    return action
