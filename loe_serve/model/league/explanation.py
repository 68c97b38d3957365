"""Why a league gave one row its answer."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from loe_serve.model.decisions import Decision
from loe_serve.model.features import Feature
from loe_serve.model.league.encoding import Term, encode
from loe_serve.model.league.linear import Linear
from loe_serve.model.league.predictor import LeaguePredictor
from loe_serve.model.league.trees import Node, Tree
from loe_serve.model.values import Floats, Row, Value


@dataclass(frozen=True)
class Step:
    """A condition that the row met on its way through a tree."""

    feature: str
    text: str
    observed: Value


@dataclass(frozen=True)
class Contribution:
    """What one feature adds to a linear expert's baseline."""

    feature: str
    observed: Value
    amounts: tuple[float, ...]


@dataclass(frozen=True)
class Explanation:
    """Which expert answered a row, and how it reached its prediction."""

    prediction: object
    distances: tuple[float, ...]
    expert: int
    routing_path: tuple[Step, ...]
    routing_agrees: bool
    """Whether the surrogate's path ends at this expert. The distances decide, not the path."""
    expert_path: tuple[Step, ...] = ()
    baseline: tuple[float, ...] = ()
    """A linear expert's score for the average row of its territory; the contributions add to it.

    A classifier has one: the log-odds of the predicted class against the mean of the others.
    A regression has one for each output.
    """
    contributions: tuple[Contribution, ...] = ()
    """Largest first."""


def explain(predictor: LeaguePredictor, decision: Decision) -> Explanation:
    """Explain one of the league's decisions: which expert answered, and how."""
    league, row = predictor.league, decision.row
    encoded = encode(league.terms, predictor.row_columns(row))
    distances = league.distances(encoded)[0]
    expert = league.experts[decision.source]
    surrogate, own = league.surrogate_of(decision.source)
    route, leaf = _walk(surrogate, row, predictor.features)
    baseline, contributions = (
        _contributions(expert.linear, league.terms, encoded[0], decision)
        if expert.linear
        else ((), ())
    )
    return Explanation(
        prediction=decision.prediction,
        distances=tuple((np.sqrt(distances) if league.whitening else distances).tolist()),
        expert=decision.source,
        routing_path=route,
        routing_agrees=int(np.argmax(leaf.output)) == own,
        expert_path=_walk(expert.tree, row, predictor.features)[0] if expert.tree else (),
        baseline=baseline,
        contributions=contributions,
    )


def _walk(tree: Tree, row: Row, features: Mapping[str, Feature]) -> tuple[tuple[Step, ...], Node]:
    """Follow a row through a tree. Returns the conditions that it met, and its leaf."""
    steps, node = [], tree.nodes[0]
    while clause := node.clause:
        feature, value = features[clause.feature], row[clause.feature]
        held = clause.holds(feature, value)
        met = clause if held else clause.complement(feature)
        text = met.text(feature) if met.holds(feature, value) else f"not ({clause.text(feature)})"
        steps.append(Step(feature.name, text, value))
        node = tree.nodes[node.yes if held else node.no]
    return tuple(steps), node


def _contributions(
    linear: Linear, terms: tuple[Term, ...], encoded: Floats, decision: Decision
) -> tuple[tuple[float, ...], tuple[Contribution, ...]]:
    """Split a linear expert's score into a baseline and each feature's part, largest first."""
    scores = np.eye(len(linear.intercepts))
    if linear.classes:
        is_predicted = np.array(linear.classes) == np.argmax(decision.output)
        scores = np.where(is_predicted, 1.0, -1 / max(1, len(is_predicted) - 1))[None]
    by_term = (scores @ linear.matrix) * (encoded - linear.centres)
    sums: dict[str, Floats] = {}
    for term, amounts in zip(terms, by_term.T, strict=True):
        if amounts.any():
            sums[term.feature] = sums.get(term.feature, 0.0) + amounts
    ordered = sorted(sums.items(), key=lambda item: -np.abs(item[1]).sum())
    return tuple((scores @ linear.intercepts).tolist()), tuple(
        Contribution(name, decision.row[name], tuple(amounts.tolist())) for name, amounts in ordered
    )
