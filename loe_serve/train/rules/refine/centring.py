"""Moves each threshold from the edge that scores best to the middle of those that score well.

Which edge scores best depends on the few rows beside it. The middle of the good edges depends on
many rows, so it holds up better on new data.
"""

from collections import defaultdict

import numpy as np

from loe_serve.model.values import Floats
from loe_serve.train.rules.refine.annealing import Search
from loe_serve.train.rules.refine.scoring import Objective
from loe_serve.train.rules.refine.search_data import SearchData
from loe_serve.train.rules.refine.state import FEATURE, HIGH, LOW, PackedRules, copy_of

_MAX_SHIFT_EDGES = 8
_MAX_LOSS_TOLERANCES = 2
"""How much score the new edge may lose. The middle of two good edges can itself be a bad one."""

_Bound = tuple[int, int, int]
"""An index into `PackedRules.clauses`: a slot, a clause, and LOW or HIGH."""


def centre_thresholds(
    data: SearchData, objective: Objective, start: PackedRules, tolerance: float
) -> PackedRules:
    """A copy of the rules, with each threshold moved to a weighted mean of the edges near it.

    An edge that scores `loss` less than the best has the weight `exp(-loss / tolerance)`.
    """
    rules = copy_of(start)
    for (feature, edge), bounds in _bounds_by_edge(data, rules).items():
        where = tuple(np.array(bounds).T)
        edges = np.arange(edge - _MAX_SHIFT_EDGES, edge + _MAX_SHIFT_EDGES + 1)
        edges = edges[(edges > 0) & (edges < data.bin_counts[feature])]
        scores: Floats = np.full(len(edges), -np.inf)
        for index, tried in enumerate(edges):
            rules.clauses[where] = tried
            moved = rules.clauses[where[:2]]
            if (moved[:, LOW] < moved[:, HIGH]).all():
                scores[index] = _score_without_repair(data, objective, rules)
        rules.clauses[where] = edge
        if scores.max() > -np.inf:
            losses = (scores.max() - scores) / tolerance
            middle = np.average(edges, weights=np.exp(-losses))
            allowed = edges[losses < _MAX_LOSS_TOLERANCES]
            rules.clauses[where] = allowed[np.abs(allowed - middle).argmin()]
    return rules


def _bounds_by_edge(data: SearchData, rules: PackedRules) -> dict[tuple[int, int], list[_Bound]]:
    """The bounds at each (feature, edge). They move together, so no gap opens between rules."""
    bounds = defaultdict(list)
    for slot, size in enumerate(rules.sizes):
        for index, clause in enumerate(rules.clauses[slot, :size]):
            for side in (LOW, HIGH):
                if 0 < clause[side] < data.bin_counts[clause[FEATURE]]:
                    bounds[clause[FEATURE], clause[side]].append((slot, index, side))
    return bounds


def _score_without_repair(data: SearchData, objective: Objective, rules: PackedRules) -> float:
    """The score of a rule set, or -inf if a rule would have to be dropped or relabelled."""
    search = Search(data, objective, rules, seed=0)
    return search.score if search.kept_all_of(rules) else -np.inf
