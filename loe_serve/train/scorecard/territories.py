"""Routing rules proposed by a League of Experts: the territories that its experts settle in."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from loe_serve.model.clauses import Clause, Origin, Range, merge
from loe_serve.model.columns import Columns
from loe_serve.model.sample import Sample
from loe_serve.train.additive.prebins import Prebins
from loe_serve.train.league.estimators import LoEClassifier
from loe_serve.train.league.surrogates import routes
from loe_serve.train.scorecard.routing import Route

_ROWS = 2_000
_ROUNDS = 4
# A logistic expert adds up its features' values, which overflows with larger ones.
_LARGEST = 1e100


def territory_routes(
    sample: Sample, prebins: Sequence[Prebins], experts: int, seed: int
) -> list[Route]:
    """Train a small league of logistic experts on some features, and describe its territories.

    Each rule is a path through a surrogate tree, with its thresholds moved to round cuts.
    """
    prebins = [
        own for own in prebins if all(abs(mark) < _LARGEST for mark in own.feature.profile.marks)
    ]
    if not prebins:
        return []
    by_name = {own.feature.name: own for own in prebins}
    features = [own.feature for own in prebins]
    columns = Columns(features, [sample.columns[name] for name in by_name], len(sample))
    some = replace(sample, columns=columns).at_most(_ROWS, np.random.default_rng(seed))
    estimator = LoEClassifier(expert="linear", n_experts=experts, n_rounds=_ROUNDS)
    league = estimator._train_on(some, seed).league
    paths = (
        merge(_on_round_cuts(clause, by_name[clause.feature]) for clause in path)
        for expert in range(len(league.experts))
        for path in routes(league, expert, columns.features)
    )
    return [path for path in dict.fromkeys(paths) if path and not any(c.is_empty for c in path)]


def _on_round_cuts(clause: Clause, prebins: Prebins) -> Clause:
    cuts = prebins.cells.thresholds
    span = clause.range
    if span and cuts:
        bounds = (span.above, span.at_most)
        span = Range(*(b if b is None else min(cuts, key=lambda c: abs(c - b)) for b in bounds))
    return replace(clause, range=span, origin=Origin.ROUTING)
