"""Adds, removes, replaces and pins the clauses of one rule."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TypeAlias, assert_never

from loe_serve.errors import DataError
from loe_serve.lending.review.rule_set.changes import (
    AddClause,
    PinClause,
    RemoveClause,
    SetConditions,
)
from loe_serve.lending.review.rule_set.forms import rule_clauses
from loe_serve.model.clauses import Clause, Origin
from loe_serve.model.features import Feature
from loe_serve.model.rule_set.counting import RuleDraft

ClauseChange: TypeAlias = AddClause | RemoveClause | PinClause | SetConditions


def with_clause_change(
    draft: RuleDraft, change: ClauseChange, features: Mapping[str, Feature]
) -> RuleDraft:
    """The rule after one change, or a DataError that says why the change cannot be made."""
    name = change.rule_id
    if not draft.clauses:
        raise DataError("the otherwise rule has no clauses to change")
    match change:
        case AddClause():
            clauses = rule_clauses([change.condition], features, draft.clauses)
            return _with_clauses(draft, clauses, name)
        case RemoveClause():
            _require_clause(draft, change.feature, name)
            others = tuple(own for own in draft.clauses if own.feature != change.feature)
            return _with_clauses(draft, others, name)
        case SetConditions():
            return _with_clauses(draft, rule_clauses(change.conditions, features), name)
        case PinClause():
            _require_clause(draft, change.feature, name)
            if change.pinned == (change.feature in draft.pinned_clauses):
                state = "already" if change.pinned else "not"
                raise DataError(f"rule {name}'s clause on {change.feature!r} is {state} pinned")
            return with_pinned_clauses(draft, {*draft.pinned_clauses} ^ {change.feature}, name)
        case _:
            assert_never(change)


def with_pinned_clauses(draft: RuleDraft, features: Collection[str], name: str) -> RuleDraft:
    """The rule with exactly these features' clauses pinned. Errors call the rule `name`."""
    for feature in features:
        _require_clause(draft, feature, name)
    return replace(draft, pinned_clauses=tuple(sorted(set(features))))


def require_pinned_clauses(draft: RuleDraft, clauses: Collection[Clause], name: str) -> None:
    """Refuse new clauses for a rule if they change or leave out one that is pinned."""
    for clause in draft.clauses:
        if clause.feature in draft.pinned_clauses and clause not in clauses:
            raise pinned_clause_error(name, clause.feature)


def pinned_clause_error(name: str, feature: str) -> DataError:
    """The refusal of a change to a pinned clause."""
    return DataError(f"rule {name}'s clause on {feature!r} is pinned; unpin it to change it")


def _require_clause(draft: RuleDraft, feature: str, name: str) -> None:
    if all(clause.feature != feature for clause in draft.clauses):
        raise DataError(f"rule {name} has no clause on {feature!r}")


def _with_clauses(draft: RuleDraft, clauses: tuple[Clause, ...], name: str) -> RuleDraft:
    require_pinned_clauses(draft, clauses, name)
    if not clauses:
        raise DataError("a rule needs at least one clause; remove the rule instead")
    if set(clauses) == set(draft.clauses):
        raise DataError(f"rule {name} already has these conditions")
    # A clause that stays the same keeps the record of where it came from.
    kept = {clause: clause for clause in draft.clauses}
    marked = (kept.get(clause) or replace(clause, origin=Origin.EDITED) for clause in clauses)
    # The rule no longer describes the expert's leaf, so it loses that leaf's output.
    return replace(draft, clauses=tuple(marked), leaf=None)
