"""Starts a model from rules that a lender wrote, so that an edit can add and count them."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from loe_serve.errors import DataError
from loe_serve.lending.policy.formulas import Formula
from loe_serve.lending.review.rule_set.forms import ModelForm
from loe_serve.model.columns import Column
from loe_serve.model.features import Feature
from loe_serve.model.model import Model
from loe_serve.model.predictor import ModelKind
from loe_serve.model.statuses import STATUS_CLASSES, DeclaredStatuses
from loe_serve.model.target import LabelType, Tally, Target


def empty_rule_set(form: ModelForm, target_column: str | None) -> Model:
    """Make a model with the form's features and target name, but no classes, rules or counts.

    It is not a valid model, and serves only as the parent of an edit.
    """
    if form.policy or set(form.class_weights) - {1.0}:
        raise DataError(
            "this JSON has a policy or class weights, which only its model keeps whole; "
            "run `loe edit MODEL DATA --rules FILE.json`"
        )
    if form.hold_out:
        raise DataError(
            "this JSON's model has a hold-out, whose rows only the model can recognise; "
            "run `loe edit MODEL DATA --rules FILE.json`"
        )
    names = (target_column,) if target_column else tuple(form.target)
    if not names:
        raise DataError("name the outcome's column with --target")
    for name, times in Counter([*names, *(feature.name for feature in form.features)]).items():
        if times > 1:
            raise DataError(f"the features and the target name {name!r} {times} times; keep one")
    has_labels = any(rule.label is not None for rule in form.rules)
    if form.statuses and not has_labels:
        raise DataError("the JSON has statuses, so its rules need labels")
    label_type = LabelType.TEXT if has_labels else LabelType.UNSPECIFIED
    target = Target(names, Tally((), ()), (), label_type, statuses=tuple(form.statuses))
    return Model(_features(form), target, ModelKind.RULE_SET)


def _features(form: ModelForm) -> tuple[Feature, ...]:
    """The form's inputs, and then its derived features. A formula may use an earlier one."""
    known = {own.name: own.feature() for own in form.features if own.formula is None}
    for own in form.features:
        if own.formula is not None:
            expression = Formula(own.name, own.formula).expression(known)
            known[own.name] = replace(own.feature(), expression=expression)
    return tuple(known.values())


def with_formulas(policy: Mapping[str, Any], form: ModelForm) -> Mapping[str, Any]:
    """A policy file's keys, with the form's formulas added to those that the policy gives."""
    written = {own.name: own.formula for own in form.features if own.formula is not None}
    given = policy.get("derived", {})
    if not written or not isinstance(given, Mapping):  # reading the policy refuses the latter
        return policy
    return {**policy, "derived": {**written, **given}}


def with_classes(target: Target, table: Mapping[str, Column], declared: DeclaredStatuses) -> Target:
    """Give an empty rule set's target the table's labels, pooled and typed as training would."""
    if target.label_type is LabelType.UNSPECIFIED:  # a regression has no labels
        return target
    column = target.names[0]
    if statuses := target.statuses or declared.found_in(table[column], column):
        return replace(target, classes=STATUS_CLASSES, class_weights=(1.0, 1.0), statuses=statuses)
    classes, label_type = sorted(set(table[column])), LabelType.TEXT
    if set(classes) <= {"false", "true"}:
        label_type = LabelType.BOOLEAN
    elif all(re.fullmatch(r"0|-?[1-9]\d*", label) for label in classes):
        label_type, classes = LabelType.INTEGER, sorted(classes, key=int)
    weights = (1.0,) * len(classes)
    return replace(target, classes=tuple(classes), label_type=label_type, class_weights=weights)
