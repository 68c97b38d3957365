"""Moves each threshold from the edge that scores best to the middle of those that score well.

The best edge follows the few rows beside it. The middle rests on many, so it holds up better.
"""

from collections import defaultdict

import numpy as np

from loe_serve.model.values import Floats
from loe_serve.train.rules.refine.annealing import Search
from loe_serve.train.rules.refine.problem import Problem
from loe_serve.train.rules.refine.scoring import Goal
from loe_serve.train.rules.refine.state import FEATURE, HIGH, LOW, Rules, copy_of

_REACH_EDGES = 8
_WORST_LOSS = 2
"""In tolerances: what the new edge may cost, since scores can fall off a cliff between peaks."""

_Place = tuple[int, int, int]
"""A bound's slot, clause and side."""


def centred(problem: Problem, goal: Goal, start: Rules, tolerance: float) -> Rules:
    """An edge that scores `tolerance` less than another has 1/e of its pull."""
    rules = copy_of(start)
    for (feature, edge), places in _thresholds(problem, rules).items():
        bounds = tuple(np.array(places).T)
        edges = np.arange(edge - _REACH_EDGES, edge + _REACH_EDGES + 1)
        edges = edges[(edges > 0) & (edges < problem.bins[feature])]
        scores: Floats = np.full(len(edges), -np.inf)
        for index, tried in enumerate(edges):
            rules.clauses[bounds] = tried
            moved = rules.clauses[bounds[:2]]
            if (moved[:, LOW] < moved[:, HIGH]).all():
                scores[index] = _score_as_they_are(problem, goal, rules)
        rules.clauses[bounds] = edge
        if scores.max() > -np.inf:
            losses = (scores.max() - scores) / tolerance
            middle = np.average(edges, weights=np.exp(-losses))
            sound = edges[losses < _WORST_LOSS]
            rules.clauses[bounds] = sound[np.abs(sound - middle).argmin()]
    return rules


def _thresholds(problem: Problem, rules: Rules) -> dict[tuple[int, int], list[_Place]]:
    """Bounds at one edge of one feature move together, so that no gap opens between rules."""
    places = defaultdict(list)
    for slot, size in enumerate(rules.sizes):
        for index, clause in enumerate(rules.clauses[slot, :size]):
            for side in (LOW, HIGH):
                if 0 < clause[side] < problem.bins[clause[FEATURE]]:
                    places[clause[FEATURE], clause[side]].append((slot, index, side))
    return places


def _score_as_they_are(problem: Problem, goal: Goal, rules: Rules) -> float:
    search = Search(problem, goal, rules, 0)
    return search.score if search.holds(rules) else -np.inf
