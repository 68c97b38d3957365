"""What makes a model valid. It is checked on saving and on loading."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from loe_serve.errors import ModelError
from loe_serve.model.clauses import Clause
from loe_serve.model.features import Feature
from loe_serve.model.league import Expert, League
from loe_serve.model.policy import Action, Policy
from loe_serve.model.rules import Rule, quality, rank_key, rule_id
from loe_serve.model.target import LabelType, Tally, Target
from loe_serve.model.trees import Tree

if TYPE_CHECKING:
    from loe_serve.model.model import Model


def validate(model: "Model") -> None:
    _require(model.features, "it has no features")
    _require(len(model.by_name) == len(model.features), "two features share a name")
    for feature in model.features:
        _check_feature(feature)
    _check_target(model.target)
    _require(model.rules or model.league, "it has neither rules nor a league")
    if model.league:
        _check_league(model.league, model.by_name, model.target)
    experts = len(model.league.experts) if model.league else 0
    for rule in model.rules:
        _check_rule(rule, model.by_name, model.target)
        _require(rule.expert is None or rule.expert < experts, f"rule {rule.id} names no expert")
    _require(len({rule.id for rule in model.rules}) == len(model.rules), "a rule appears twice")
    keys = [rank_key(rule.matched, rule.label, model.target) for rule in model.rules]
    _require(keys == sorted(keys), "its rules are not in rank order")
    if model.policy:
        has_bad_rates = model.rules and model.target.bad_class is not None
        _require(has_bad_rates, "a lending policy needs rules and a bad class")
        _check_policy(model.policy, model.by_name)


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ModelError(f"invalid model: {fault}")


def _finite(values: Sequence[float], length: int | None = None) -> bool:
    return length in (None, len(values)) and all(map(math.isfinite, values))


def _ascending(values: Sequence[Any]) -> bool:
    return all(first < second for first, second in pairwise(values))


def _check_feature(feature: Feature) -> None:
    where, seen = f"feature {feature.name!r}", feature.profile
    _require(feature.name, "a feature has no name")
    foreign = feature.categories if feature.is_number else feature.special_values
    _require(abs(feature.direction) <= feature.is_number, f"{where} cannot have that direction")
    _require(not foreign, f"{where} lists values of the other kind")
    listed_well = _ascending(feature.listed) and _finite(feature.special_values)
    _require(listed_well and all(feature.categories), f"{where} lists unsorted or empty values")
    _require(
        len(seen.listed_rows) == len(feature.listed)
        and _finite(seen.marks, len(seen.rows_at_most))
        and _ascending(seen.marks),
        f"{where} has a malformed profile",
    )


def _check_target(target: Target) -> None:
    _require(target.names, "its target has no name")
    _require(len(set(target.classes)) == len(target.classes), "two classes share a label")
    _require(
        _finite(target.class_weights, len(target.classes))
        and all(weight > 0 for weight in target.class_weights),
        "it needs one positive weight for each class",
    )
    _require(
        bool(target.classes) == (target.label_type is not LabelType.UNSPECIFIED),
        "classes and a label type go together",
    )
    _require(target.bad_class in (None, *range(len(target.classes))), "its bad class is unknown")
    try:
        _ = target.labels
    except ValueError:
        _require(False, f"a label is not of the type {target.label_type}")
    _check_tally(target.totals, target, "the target")
    _require(sum(target.totals.weights) > 0, "it has no training rows")


def _check_tally(tally: Tally, target: Target, where: str) -> None:
    groups = len(target.classes) or 1
    outputs = target.width if tally.total_rows and not target.classes else 0
    _require(
        len(tally.rows) == groups
        and _finite(tally.weights, groups)
        and min(tally.weights) >= 0
        and _finite(tally.means, outputs)
        and _finite(tally.variances, outputs),
        f"{where} has malformed counts",
    )


def _check_clause(clause: Clause, features: Mapping[str, Feature], where: str) -> None:
    _require(clause.feature in features, f"{where} tests the unknown feature {clause.feature!r}")
    feature, where = features[clause.feature], f"the clause on {clause.feature!r} in {where}"
    _require(not clause.is_empty, f"{where} holds for no value")
    if clause.range:
        _require(feature.is_number, f"{where} gives a range for a category")
        _require(_finite(clause.thresholds), f"{where} has a bound that is not finite")
        _require(clause.range.low < clause.range.high, f"{where} has an empty range")
    unknown = set(clause.values) - set(feature.listed)
    _require(not unknown, f"{where} lists the unknown value {min(map(repr, unknown), default='')}")
    _require(_ascending(clause.values), f"{where} lists values out of order")


def _check_rule(rule: Rule, features: Mapping[str, Feature], target: Target) -> None:
    where = f"rule {rule.id}"
    names = [clause.feature for clause in rule.clauses]
    _require(names, f"{where} has no clause")
    _require(len(set(names)) == len(names), f"{where} has two clauses on one feature")
    for clause in rule.clauses:
        _check_clause(clause, features, where)
    _require(_finite(rule.output, target.width), f"{where} has a malformed output")
    if target.classes:
        is_distribution = min(rule.output) >= 0 and math.isclose(sum(rule.output), 1)
        _require(is_distribution, f"{where} has probabilities that do not sum to 1")
    label = int(np.argmax(rule.output)) if target.classes else None
    _require(rule.label == label, f"{where} has a label that is not its most probable class")
    _require(rule.id == rule_id(rule.clauses, label, target), f"{where} has another rule's ID")
    _check_tally(rule.matched, target, where)
    _check_tally(rule.decided, target, where)
    counts = zip(rule.decided.rows, rule.matched.rows, strict=True)
    _require(
        all(decided <= matched for decided, matched in counts)
        and rule.matched.total_rows <= target.totals.total_rows,
        f"{where} has counts that cannot be",
    )
    stated = rule.precision if target.classes else rule.squared_error
    _require(
        stated is not None
        and np.allclose((stated, rule.coverage), quality(rule.matched, label, target), 1e-9, 0),
        f"{where} has a precision or coverage that its counts do not give",
    )


def _check_policy(policy: Policy, features: Mapping[str, Feature]) -> None:
    _require(0 <= policy.approve_up_to <= policy.decline_from <= 1, "its cut-offs are out of order")
    doubts = {policy.on_partial_match, policy.on_unseen_value}
    _require(Action.APPROVE not in doubts and policy.max_reasons, "its policy is malformed")
    _require(not features.keys() & policy.prohibited, "it holds a prohibited feature")
    for knock_out in policy.knock_outs:
        _require(knock_out.clauses and knock_out.reason, "a knock-out lacks a clause or a reason")
        for clause in knock_out.clauses:
            _check_clause(clause, features, "a knock-out")
    for own in policy.features:
        _require(own.name in features, f"its policy names the unknown feature {own.name!r}")
        bounds = own.valid.thresholds if own.valid else []
        _require(
            not bounds or (features[own.name].is_number and _finite(bounds) and _ascending(bounds)),
            f"feature {own.name!r} has a malformed valid range",
        )


def _check_tree(tree: Tree, features: Mapping[str, Feature], width: int, where: str) -> None:
    children = []
    for index, node in enumerate(tree.nodes):
        _require(_finite(node.output, width), f"{where} has a malformed output")
        if node.clause:
            _check_clause(node.clause, features, where)
            _require(len(node.clause.thresholds) < 2, f"{where} has a split with two bounds")
            _require(min(node.yes, node.no) > index, f"{where} has a loop")
            children += [node.yes, node.no]
    is_tree = tree.nodes and sorted(children) == list(range(1, len(tree.nodes)))
    _require(is_tree, f"{where} is not a tree")


def _check_league(league: League, features: Mapping[str, Feature], target: Target) -> None:
    for term in league.terms:
        _require(term.feature in features, f"the league encodes the unknown {term.feature!r}")
        if term.indicator:
            _check_clause(term.indicator, features, "the encoding")
        agrees = term.indicator.feature == term.feature if term.indicator else None
        _require(
            math.isfinite(term.median)
            and (features[term.feature].is_number if agrees is None else agrees),
            f"the league has a malformed term for {term.feature!r}",
        )
    _require(
        _finite(league.scales, len(league.terms))
        and all(_finite(axis.values, len(league.active)) for axis in league.whitening),
        "the league has a malformed distance",
    )
    _require(_finite(league.importances, len(features)), "the league has malformed importances")
    _require(league.experts, "the league has no experts")
    for index, expert in enumerate(league.experts):
        _check_expert(expert, len(league.terms), features, target, f"expert {index}")
    one_tree = len(league.surrogates) == 1
    _require(one_tree or len(league.surrogates) == len(league.experts), "it lacks a surrogate")
    for tree in league.surrogates:
        _check_tree(tree, features, len(league.experts) if one_tree else 2, "a surrogate")


def _check_expert(
    expert: Expert, terms: int, features: Mapping[str, Feature], target: Target, where: str
) -> None:
    if expert.foreign:
        raise ModelError(
            f"{where} is neither a decision tree nor a logistic or ridge model, and a model file "
            "holds only those; export this league to ONNX instead"
        )
    _require(_finite(expert.anchor, terms), f"{where} has a malformed anchor")
    _require(expert.tree or expert.linear, f"{where} has no learner")
    if expert.tree:
        _check_tree(expert.tree, features, target.width, where)
    if linear := expert.linear:
        scores = len(linear.classes) if target.classes else target.width
        _require(
            scores
            and _ascending((*linear.classes, len(target.classes)))
            and _finite(linear.intercepts, scores)
            and _finite(linear.centres, terms)
            and len(linear.coefficients) == scores
            and all(_finite(vector.values, terms) for vector in linear.coefficients),
            f"{where} has malformed coefficients",
        )
