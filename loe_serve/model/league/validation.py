"""What makes a league valid."""

import math
from collections.abc import Mapping

from loe_serve.errors import ModelError
from loe_serve.model.features import Feature
from loe_serve.model.league.league import Expert, League
from loe_serve.model.league.trees import Tree
from loe_serve.model.target import Target
from loe_serve.model.validation import ascending, check_clause, finite, require


def _check_tree(tree: Tree, features: Mapping[str, Feature], width: int, where: str) -> None:
    children = []
    for index, node in enumerate(tree.nodes):
        require(finite(node.output, width), f"{where} has a malformed output")
        if node.clause:
            check_clause(node.clause, features, where)
            require(len(node.clause.thresholds) < 2, f"{where} has a split with two bounds")
            require(min(node.yes, node.no) > index, f"{where} has a loop")
            children += [node.yes, node.no]
    is_tree = tree.nodes and sorted(children) == list(range(1, len(tree.nodes)))
    require(is_tree, f"{where} is not a tree")


def check_league(league: League, features: Mapping[str, Feature], target: Target) -> None:
    for term in league.terms:
        require(term.feature in features, f"the league encodes the unknown {term.feature!r}")
        if term.indicator:
            check_clause(term.indicator, features, "the encoding")
        agrees = term.indicator.feature == term.feature if term.indicator else None
        require(
            math.isfinite(term.median)
            and (features[term.feature].is_number if agrees is None else agrees),
            f"the league has a malformed term for {term.feature!r}",
        )
    require(
        finite(league.scales, len(league.terms))
        and all(finite(axis.values, len(league.active)) for axis in league.whitening),
        "the league has a malformed distance",
    )
    require(finite(league.importances, len(features)), "the league has malformed importances")
    require(league.experts, "the league has no experts")
    for index, expert in enumerate(league.experts):
        _check_expert(expert, len(league.terms), features, target, f"expert {index}")
    one_tree = len(league.surrogates) == 1
    require(one_tree or len(league.surrogates) == len(league.experts), "it lacks a surrogate")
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
    require(finite(expert.anchor, terms), f"{where} has a malformed anchor")
    require(expert.tree or expert.linear, f"{where} has no learner")
    if expert.tree:
        _check_tree(expert.tree, features, target.width, where)
    if linear := expert.linear:
        scores = len(linear.classes) if target.classes else target.width
        require(
            scores
            and ascending((*linear.classes, len(target.classes)))
            and finite(linear.intercepts, scores)
            and finite(linear.centres, terms)
            and len(linear.coefficients) == scores
            and all(finite(vector.values, terms) for vector in linear.coefficients),
            f"{where} has malformed coefficients",
        )
