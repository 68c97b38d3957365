"""The exact explainer of a scorecard, which reads each feature's contribution from the points."""

import numpy as np

from loe_serve.model.clauses import all_hold
from loe_serve.model.columns import Columns
from loe_serve.model.scorecard.predictor import ScorecardPredictor
from loe_serve.model.values import Floats


def contributions(predictor: ScorecardPredictor, columns: Columns) -> dict[str, Floats]:
    """For each feature, the points by which it moves each row's score from training's mean score.

    A row's contributions add up to its score minus that mean. On the row's card::

        contribution_j = points_j(x_j) - the mean of points_j over the card's training rows

    If there are several cards, the features that chose the card also share the difference between
    that card's mean score and the model's. See `_add_routing`.
    """
    found = {name: np.zeros(len(columns)) for name in sorted(predictor.used_features)}
    positions = predictor.scorer.route_table(columns)
    for position, card in enumerate(predictor.cards):
        rows = np.flatnonzero(positions == position)
        own = columns.take(rows)
        lookups = predictor.scorer.lookups[position]
        for characteristic, lookup in zip(card.characteristics, lookups, strict=True):
            found[lookup.name][rows] = lookup.points(own) - characteristic.mean_points
    _add_routing(found, predictor, columns)
    return found


def _add_routing(found: dict[str, Floats], predictor: ScorecardPredictor, columns: Columns) -> None:
    """Credit each routing rule that a row meets on its way to a card.

    A rule takes the row from the mean score of all who reach the rule to the mean of its card or,
    if it does not hold, to the mean of all who go on. That step is shared equally among the rule's
    features if it holds, and otherwise among the features whose clause failed.
    """
    cards = predictor.cards
    means = [c.base_points + sum(own.mean_points for own in c.characteristics) for c in cards]
    weights = [sum(card.counts.weights) for card in cards]
    reaching = [np.average(means[at:], weights=weights[at:]) for at in range(len(cards))]
    unrouted = np.ones(len(columns), dtype=bool)
    for at, card in enumerate(cards[:-1]):
        held = np.array([all_hold([clause], columns) for clause in card.clauses])
        routed = held.all(axis=0)
        steps = unrouted * (np.where(routed, means[at], reaching[at + 1]) - reaching[at])
        deciding = held == routed
        for clause, shares in zip(card.clauses, deciding / deciding.sum(axis=0), strict=True):
            found[clause.feature] += shares * steps
        unrouted &= ~routed
