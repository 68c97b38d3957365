"""The start of a model for rules that a lender brings, before any is counted."""

import re
from collections.abc import Iterable
from dataclasses import replace

from loe_serve.errors import DataError
from loe_serve.lending.review.rule_forms import ModelForm
from loe_serve.model.model import Model
from loe_serve.model.predictor import ModelKind
from loe_serve.model.target import LabelType, Tally, Target


def outline(form: ModelForm, target_column: str | None) -> Model:
    """It has the features and the target's name, but no classes, rules or counts."""
    if form.policy or set(form.class_weights) - {1.0}:
        raise DataError(
            "this JSON has a policy or class weights, which only its model keeps whole; "
            "run `loe edit MODEL DATA --rules FILE.json`"
        )
    names = (target_column,) if target_column else tuple(form.target)
    if not names:
        raise DataError("name the outcome's column with --target")
    has_labels = any(rule.label is not None for rule in form.rules)
    target = Target(
        names, Tally((), ()), (), LabelType.TEXT if has_labels else LabelType.UNSPECIFIED
    )
    return Model(tuple(feature.feature() for feature in form.features), target, ModelKind.RULE_SET)


def with_classes(target: Target, labels: Iterable[str]) -> Target:
    """An outline's target with the labels of the data, in the type that training would give."""
    classes, kind = sorted(set(labels)), LabelType.TEXT
    if set(classes) <= {"false", "true"}:
        kind = LabelType.BOOLEAN
    elif all(re.fullmatch(r"0|-?[1-9]\d*", label) for label in classes):
        kind, classes = LabelType.INTEGER, sorted(classes, key=int)
    weights = (1.0,) * len(classes)
    return replace(target, classes=tuple(classes), label_type=kind, class_weights=weights)
