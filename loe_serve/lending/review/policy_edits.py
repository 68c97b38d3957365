"""Adds, removes and rewords parts of a model's policy, and keeps the rest of it."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Literal, TypeAlias, assert_never

from loe_serve.errors import DataError
from loe_serve.lending.policy import applying
from loe_serve.lending.policy.conditions import Condition
from loe_serve.lending.policy.config import KnockOutConfig, ReferralConfig
from loe_serve.model.clauses import Clause, all_hold, conjunction_text
from loe_serve.model.columns import Columns
from loe_serve.model.features import Feature
from loe_serve.model.model import Model
from loe_serve.model.policy import FeaturePolicy, KnockOut, Meaning, Policy, Referral
from loe_serve.model.values import number_text

OverlayKind: TypeAlias = Literal["knock-out", "referral"]
"""An overlay is a condition of the policy that overrules the cut-offs."""


@dataclass(frozen=True)
class AddKnockOut:
    """Decline the applicants for whom some conditions all hold, whatever their risk."""

    knock_out: KnockOutConfig


@dataclass(frozen=True)
class AddReferral:
    """Refer the applicants who would be approved, and for whom some conditions all hold."""

    referral: ReferralConfig


@dataclass(frozen=True)
class RemoveOverlay:
    """Remove a knock-out or a referral. `position` is its place among those of its kind, from 0."""

    kind: OverlayKind
    position: int


@dataclass(frozen=True)
class RewordOverlay:
    """Give a knock-out or a referral another reason. An empty code keeps the one that it has."""

    kind: OverlayKind
    position: int
    reason: str
    reason_code: str = ""


@dataclass(frozen=True)
class RewordFeature:
    """Set the reasons that name a feature. Empty text restores the default wording."""

    feature: str
    reason: str = ""
    reason_code: str = ""
    reason_if_missing: str = ""


@dataclass(frozen=True)
class RewordSpecialValue:
    """Set the reason for one of a feature's special values. Empty text restores the default."""

    feature: str
    value: float
    reason: str = ""
    reason_code: str = ""


PolicyPartChange: TypeAlias = (
    AddKnockOut | AddReferral | RemoveOverlay | RewordOverlay | RewordFeature | RewordSpecialValue
)


def with_policy_parts(model: Model, changes: Sequence[PolicyPartChange], columns: Columns) -> Model:
    """Make the changes in order. `columns` are the rows that the model is being counted on.

    The caller must then count the policy's evidence again, with `applying.with_policy_counts`.
    """
    for change in changes:
        model = _changed(model, change, columns)
    return model


def _changed(model: Model, change: PolicyPartChange, columns: Columns) -> Model:
    match change:
        case AddKnockOut(written):
            return _with_overlay(model, "knock-out", written, columns)
        case AddReferral(written):
            return _with_overlay(model, "referral", written, columns)
        case RemoveOverlay(kind, position):
            overlays = _overlays(model, kind, having=position)
            del overlays[position]
            return _with_overlays(model, kind, overlays)
        case RewordOverlay():
            return _with_overlay_wording(model, change)
        case RewordFeature():
            own = replace(
                _feature_policy(model, change.feature),
                reason=change.reason.strip(),
                reason_code=change.reason_code.strip(),
                reason_if_missing=change.reason_if_missing.strip(),
            )
            return _with_feature_policy(model, own)
        case RewordSpecialValue():
            return _with_meaning(model, change)
        case _:
            assert_never(change)


def _policy(model: Model, what: str) -> Policy:
    if model.policy is None:
        raise DataError(f"a {what} needs a policy; give the model a bad label and cut-offs")
    return model.policy


def _overlays(
    model: Model, kind: OverlayKind, having: int | None = None
) -> list[KnockOut | Referral]:
    """The policy's knock-outs or referrals. Refuse the position `having` if none is there."""
    policy = _policy(model, kind)
    overlays = list[KnockOut | Referral](
        policy.knock_outs if kind == "knock-out" else policy.referrals
    )
    if having is not None and not 0 <= having < len(overlays):
        raise DataError(f"the policy has no {kind} number {having + 1}")
    return overlays


def _with_overlays(
    model: Model, kind: OverlayKind, overlays: Sequence[KnockOut | Referral]
) -> Model:
    policy = _policy(model, kind)
    if kind == "knock-out":
        policy = replace(policy, knock_outs=tuple(o for o in overlays if isinstance(o, KnockOut)))
    else:
        policy = replace(policy, referrals=tuple(o for o in overlays if isinstance(o, Referral)))
    return replace(model, policy=policy)


def _with_overlay(
    model: Model, kind: OverlayKind, written: KnockOutConfig | ReferralConfig, columns: Columns
) -> Model:
    """Add a knock-out or a referral after the others, with the checks that a policy file gets."""
    overlays = _overlays(model, kind)
    _check_features(model, kind, written.when)
    reason = _required_reason(written.reason, kind)
    model = applying.with_listed_categories(model, {f"a {kind}": written.when})
    clauses = written.clauses(model.by_name)
    text = conjunction_text(clauses, model.by_name)
    if any(set(own.clauses) == set(clauses) for own in overlays):
        verb = "declines" if kind == "knock-out" else "refers"
        raise DataError(f"the policy already {verb} if {text}")
    if not all_hold(clauses, columns).any():
        warnings.warn(f"the {kind} {text} holds for no row of the data", stacklevel=4)
    if kind == "knock-out":
        _warn_of_missing_values(_policy(model, kind), clauses, columns)
    taken = {own.reason_code for own in overlays}
    codes = (f"{kind}-{number}" for number in count(len(overlays) + 1))
    code = written.reason_code.strip() or next(own for own in codes if own not in taken)
    added = (KnockOut if kind == "knock-out" else Referral)(clauses, code, reason)
    return _with_overlays(model, kind, [*overlays, added])


def _check_features(model: Model, kind: OverlayKind, conditions: Sequence[Condition]) -> None:
    for condition in conditions:
        if condition.feature in _policy(model, kind).prohibited:
            raise DataError(f"a {kind} tests {condition.feature!r}, which the policy prohibits")
        _feature(model, condition.feature)


def _warn_of_missing_values(policy: Policy, clauses: Sequence[Clause], columns: Columns) -> None:
    """Say how many rows a new knock-out cannot be checked for, because the policy refers them."""
    for name in dict.fromkeys(clause.feature for clause in clauses):
        rows = all_hold([Clause(name, missing=True)], columns).sum()
        if rows and name not in policy.tested:
            warnings.warn(
                f"{name!r} is missing in {rows:,} of the rows; a knock-out cannot be checked "
                "without it, so such applicants are now referred unless a knock-out holds",
                stacklevel=5,
            )


def _with_overlay_wording(model: Model, change: RewordOverlay) -> Model:
    overlays = _overlays(model, change.kind, having=change.position)
    old = overlays[change.position]
    overlays[change.position] = replace(
        old,
        reason=_required_reason(change.reason, change.kind),
        reason_code=change.reason_code.strip() or old.reason_code,
    )
    return _with_overlays(model, change.kind, overlays)


def _required_reason(reason: str, kind: OverlayKind) -> str:
    if not reason.strip():
        raise DataError(f"a {kind} needs a reason to give the applicant")
    return reason.strip()


def _feature(model: Model, name: str) -> Feature:
    if name not in model.by_name:
        raise DataError(f"the policy names {name!r}, which is not among the features")
    return model.by_name[name]


def _feature_policy(model: Model, name: str) -> FeaturePolicy:
    return _policy(model, "reason").of(_feature(model, name).name)


def _with_meaning(model: Model, change: RewordSpecialValue) -> Model:
    own = _feature_policy(model, change.feature)
    reason, code = change.reason.strip(), change.reason_code.strip()
    if change.value not in model.by_name[own.name].special_values:
        raise DataError(f"{number_text(change.value)} is not a special value of {own.name!r}")
    if code and not reason:
        raise DataError("a special value with a reason code of its own needs a reason too")
    meanings = [meaning for meaning in own.meanings if meaning.code != change.value]
    meanings += [Meaning(change.value, reason, code)] if reason else []
    meanings.sort(key=lambda meaning: meaning.code)
    return _with_feature_policy(model, replace(own, meanings=tuple(meanings)))


def _with_feature_policy(model: Model, changed: FeaturePolicy) -> Model:
    """Store one feature's settings as a policy file would: in order, and without empty ones."""
    policy = _policy(model, "reason")
    every = (changed if name == changed.name else policy.of(name) for name in model.by_name)
    features = tuple(own for own in every if own != FeaturePolicy(own.name))
    return replace(model, policy=replace(policy, features=features))
