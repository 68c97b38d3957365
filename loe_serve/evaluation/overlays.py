"""Whom each of a policy's knock-outs and referrals catches, and whose action it changes."""

from dataclasses import dataclass, replace

import numpy as np

from loe_serve.evaluation.book import Book, Loans
from loe_serve.model.clauses import all_hold, conjunction_text
from loe_serve.model.columns import Columns
from loe_serve.model.decisions import Decisions
from loe_serve.model.model import Model
from loe_serve.model.policy import KnockOut, Policy, PolicyEngine, Referral
from loe_serve.model.values import Indices


@dataclass(frozen=True)
class OverlayEffect:
    """What one knock-out or referral does to a book."""

    overlay: KnockOut | Referral
    text: str
    """Its conditions in words."""
    held: Loans
    """The applicants who meet its conditions."""
    changed_rows: int
    """How many applicants would get another action if it alone were removed."""
    changed_by_missing: int
    """How many of those do not meet its conditions. A knock-out refers anyone who lacks a value
    that it tests."""


def overlay_effects(
    model: Model, columns: Columns, decisions: Decisions, book: Book
) -> tuple[tuple[OverlayEffect, ...], tuple[OverlayEffect, ...]]:
    """The effects of the knock-outs, and of the referrals. Applicants of weight 0 are left out."""
    policy, counted = model.policy_engine.policy, book.weights > 0

    def actions(under: Policy) -> Indices:
        engine = PolicyEngine(under, model.used, model.inputs.unscored)
        fixed = decisions.fixed_actions
        return engine.positions(columns, decisions.risks, decisions.partial, fixed)

    now = actions(policy)

    def effect(overlay: KnockOut | Referral) -> OverlayEffect:
        without = replace(
            policy,
            knock_outs=tuple(own for own in policy.knock_outs if own is not overlay),
            referrals=tuple(own for own in policy.referrals if own is not overlay),
        )
        held = all_hold(overlay.clauses, columns) & counted
        changed = (actions(without) != now) & counted
        return OverlayEffect(
            overlay,
            conjunction_text(overlay.clauses, model.by_name),
            book.loans(held),
            int(np.count_nonzero(changed)),
            int(np.count_nonzero(changed & ~held)),
        )

    return tuple(map(effect, policy.knock_outs)), tuple(map(effect, policy.referrals))
