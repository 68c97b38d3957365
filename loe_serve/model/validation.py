"""Checks of the parts that every kind of model has. They run on saving and on loading."""

import math
from collections.abc import Mapping, Sequence
from datetime import date
from itertools import pairwise
from typing import Any

from loe_serve.documents import parse_json_text
from loe_serve.errors import ModelError
from loe_serve.model.cells import Cells
from loe_serve.model.clauses import Clause
from loe_serve.model.expressions import (
    ARITHMETIC,
    COMPARISONS,
    CONNECTIVES,
    MAX_DEPTH,
    MAX_NODES,
    Expression,
    Operator,
)
from loe_serve.model.features import Feature
from loe_serve.model.history import Training
from loe_serve.model.hold_out import HoldOut
from loe_serve.model.policy import Action, Policy
from loe_serve.model.statuses import STATUS_CLASSES
from loe_serve.model.target import LabelType, Tally, Target


def require(condition: object, fault: str) -> None:
    """Raise a ModelError that states the fault, unless the condition holds."""
    if not condition:
        raise ModelError(f"invalid model: {fault}")


def finite(values: Sequence[float], length: int | None = None) -> bool:
    """Whether all values are finite and, if a length is given, there are that many."""
    return length in (None, len(values)) and all(map(math.isfinite, values))


def ascending(values: Sequence[Any]) -> bool:
    return all(first < second for first, second in pairwise(values))


def check_features(features: Sequence[Feature]) -> None:
    require(features, "it has no features")
    require(len({f.name for f in features}) == len(features), "two features share a name")
    for feature in features:
        _check_feature(feature)
    inputs = {feature.name: feature for feature in features if not feature.expression}
    for feature in features:
        if tree := feature.expression:
            where = f"derived feature {feature.name!r}"
            require(feature.is_number and not feature.special_values, f"{where} must be a number")
            require(tree.depth <= MAX_DEPTH and tree.size <= MAX_NODES, f"{where} is too large")
            is_typed = not tree.is_test and all(_is_typed(node, inputs) for node in tree.nodes())
            require(is_typed and tree.inputs, f"{where} has a malformed formula")


def _is_typed(node: Expression, inputs: Mapping[str, Feature]) -> bool:
    """Whether a formula's node has the operands, or the input, that its operator needs."""
    own, tests = node.operator, [operand.is_test for operand in node.operands]
    if own in (Operator.INPUT, Operator.IS_CATEGORY):
        source = inputs.get(node.name)
        if source is None or tests:
            return False
        return source.is_number if own is Operator.INPUT else node.category in source.categories
    if node.name or not math.isfinite(node.number):
        return False
    if own is Operator.IF:
        return tests == [True, False, False]
    if own in (Operator.MIN, Operator.MAX, Operator.COALESCE, Operator.AND, Operator.OR):
        count = max(2, len(tests))
    else:
        count = 2 if own in ARITHMETIC or own in COMPARISONS else int(own is not Operator.NUMBER)
    return tests == [own in CONNECTIVES] * count


def _check_feature(feature: Feature) -> None:
    where, seen = f"feature {feature.name!r}", feature.profile
    require(feature.name, "a feature has no name")
    foreign = feature.categories if feature.is_number else feature.special_values
    require(abs(feature.direction) <= feature.is_number, f"{where} cannot have that direction")
    require(sorted(feature.order) in ([], [*feature.categories]), f"{where} has a malformed order")
    require(not foreign, f"{where} lists values of the other kind")
    listed_well = ascending(feature.listed) and finite(feature.special_values)
    require(listed_well and all(feature.categories), f"{where} lists unsorted or empty values")
    require(
        len(seen.listed_rows) == len(feature.listed)
        and finite(seen.marks, len(seen.rows_at_most))
        and ascending(seen.marks),
        f"{where} has a malformed profile",
    )


def check_target(target: Target) -> None:
    require(target.names, "its target has no name")
    require(len(set(target.classes)) == len(target.classes), "two classes share a label")
    require(
        finite(target.class_weights, len(target.classes))
        and all(weight > 0 for weight in target.class_weights),
        "it needs one positive weight for each class",
    )
    require(
        bool(target.classes) == (target.label_type is not LabelType.UNSPECIFIED),
        "classes and a label type go together",
    )
    require(target.bad_class in (None, *range(len(target.classes))), "its bad class is unknown")
    if target.statuses:
        names = {status.name for status in target.statuses}
        require(len(names) == len(target.statuses), "two statuses share a name")
        require(
            (target.classes, target.bad_class) == (STATUS_CLASSES, 0),
            "a target with statuses has the classes bad and good",
        )
    try:
        _ = target.labels
    except ValueError:
        require(False, f"a label is not of the type {target.label_type}")
    check_tally(target.totals, target, "the target")
    require(sum(target.totals.weights) > 0, "it has no training rows")


def check_training(training: Training) -> None:
    for setting in training.settings:
        try:
            parse_json_text(setting.json)
        except ValueError:
            require(False, f"its training setting {setting.name!r} is not JSON")
    if training.hold_out:
        _check_hold_out(training.hold_out)


def _check_hold_out(hold_out: HoldOut) -> None:
    sketch = hold_out.sketch
    require(
        sketch.bits and 0 < sketch.covered_share <= 1 and 0 < sketch.chance <= 1,
        "its hold-out has a malformed sketch",
    )
    require(hold_out.rows and hold_out.training_rows, "a side of its hold-out has no rows")
    if not hold_out.date_column:
        require(0 < hold_out.share < 1, "its hold-out has neither a share nor a date")
        return
    for text in (hold_out.first_date, hold_out.last_date):
        try:
            is_day = date.fromisoformat(text).isoformat() == text
        except ValueError:
            is_day = False
        require(is_day, "its hold-out has a malformed date")


def check_tally(tally: Tally, target: Target, where: str) -> None:
    groups = len(target.classes) or 1
    outputs = target.width if tally.total_rows and not target.classes else 0
    require(
        len(tally.rows) == groups
        and finite(tally.weights, groups)
        and min(tally.weights) >= 0
        and finite(tally.means, outputs)
        and finite(tally.variances, outputs),
        f"{where} has malformed counts",
    )


def check_clause(clause: Clause, features: Mapping[str, Feature], where: str) -> None:
    """Check a clause against its feature. `where` names its place in the model, for the message."""
    require(clause.feature in features, f"{where} tests the unknown feature {clause.feature!r}")
    feature, where = features[clause.feature], f"the clause on {clause.feature!r} in {where}"
    require(not clause.is_empty, f"{where} holds for no value")
    if clause.range:
        require(feature.is_number, f"{where} gives a range for a category")
        require(finite(clause.thresholds), f"{where} has a bound that is not finite")
        require(clause.range.low < clause.range.high, f"{where} has an empty range")
    unknown = set(clause.values) - set(feature.listed)
    require(not unknown, f"{where} lists the unknown value {min(map(repr, unknown), default='')}")
    require(ascending(clause.values), f"{where} lists values out of order")


def check_policy(policy: Policy, features: Mapping[str, Feature]) -> None:
    require(0 <= policy.approve_up_to <= policy.decline_from <= 1, "its cut-offs are out of order")
    doubts = {policy.on_partial_match, policy.on_unseen_value}
    require(Action.APPROVE not in doubts and policy.max_reasons, "its policy is malformed")
    require(not features.keys() & policy.prohibited, "it holds a prohibited feature")
    for what, rules in (("a knock-out", policy.knock_outs), ("a referral", policy.referrals)):
        for rule in rules:
            require(rule.clauses and rule.reason, f"{what} lacks a clause or a reason")
            for clause in rule.clauses:
                check_clause(clause, features, what)
    for own in policy.features:
        require(own.name in features, f"its policy names the unknown feature {own.name!r}")
        bounds = own.valid.thresholds if own.valid else []
        require(
            not bounds or (features[own.name].is_number and finite(bounds) and ascending(bounds)),
            f"feature {own.name!r} has a malformed valid range",
        )
        require(
            set(own.favourable) <= set(features[own.name].special_values),
            f"a favourable value of {own.name!r} is not one of its special values",
        )
    for shown in policy.evidence:
        require(
            shown.feature in features
            and abs(shown.trend) <= 1
            and finite(shown.thresholds)
            and ascending(shown.thresholds)
            and finite(shown.against)
            and len(shown.against) in (0, len(Cells(features[shown.feature], shown.thresholds))),
            f"its evidence on {shown.feature!r} is malformed",
        )
