"""Describes each expert of a league on labelled rows: whom it answers, and how."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from loe_serve.evaluation.estimates import Estimate
from loe_serve.evaluation.league import MapPoint, territory_map
from loe_serve.evaluation.portfolio import Population, Portfolio
from loe_serve.evaluation.scored import ScoredSample, SegmentSummary
from loe_serve.model.clauses import Clause, merge
from loe_serve.model.columns import Columns
from loe_serve.model.league.encoding import Term, encode
from loe_serve.model.league.linear import Linear
from loe_serve.model.league.trees import Tree
from loe_serve.model.model import Model
from loe_serve.model.sample import Sample
from loe_serve.model.target import Target
from loe_serve.model.values import Flags, Floats
from loe_serve.train.league.surrogates import measure_surrogates, routes


@dataclass(frozen=True)
class Leaf:
    """One answer of a tree expert, and the rows of its territory that get it."""

    clauses: tuple[Clause, ...]
    output: tuple[float, ...]
    rows: int
    observed: Estimate | None
    """The bad rate, or the mean of a regression's first target. Other models have none."""


@dataclass(frozen=True)
class Coefficient:
    """What one term adds to a linear expert's scores, for each unit of it."""

    term: Term
    centre: float
    values: tuple[float, ...]
    """One for each of the expert's scores."""
    influence: float
    """The term's share of `sum(|coefficient| * the term's standard deviation in the territory)`."""


@dataclass(frozen=True)
class Formula:
    """A linear expert. Each score is `intercept + sum(coefficient * (term - centre))`."""

    score_names: tuple[str, ...]
    """The class or the target of each score."""
    intercepts: tuple[float, ...]
    coefficients: tuple[Coefficient, ...]
    """The terms in use, the most influential first."""


@dataclass(frozen=True)
class ExpertDescription:
    """One expert: whom it answers, how well, and by what leaves or formula."""

    territory: SegmentSummary
    held_out: SegmentSummary | None
    """The territory's held-out rows, if the portfolio has both held-out rows and others."""
    routes: tuple[tuple[Clause, ...], ...]
    """The surrogate's paths to this expert. They only approximate its territory."""
    body: tuple[Leaf, ...] | Formula


@dataclass(frozen=True)
class LeagueDescription:
    """Every expert of a league."""

    experts: tuple[ExpertDescription, ...]
    rows: int
    """The rows that the territories, the leaves and the faithfulness are counted on."""
    faithfulness: float
    """The share of rows that the surrogates send to the expert that really answers them."""
    map: tuple[MapPoint, ...]


def describe_league(model: Model, portfolio: Portfolio) -> LeagueDescription:
    """Describe a league on the labelled rows that were not held out, and test it on the others."""
    league = model.league
    assert league
    columns = portfolio.columns(model)
    scored = _scored(model, columns, portfolio, portfolio.others or portfolio.everyone)
    tested = None
    if portfolio.others and portfolio.held_out:
        tested = _scored(model, columns, portfolio, portfolio.held_out)
    columns, nearest = scored.sample.columns, scored.decisions.source
    described = []
    for index, expert in enumerate(league.experts):
        own = nearest == index
        body: tuple[Leaf, ...] | Formula
        if expert.linear:
            encoded = encode(league.terms, columns.take(own))
            body = _formula(league.terms, expert.linear, encoded, model.target)
        else:
            assert expert.tree
            body = _leaves(scored, expert.tree, own)
        held_out = tested.summarise(tested.decisions.source == index) if tested else None
        paths = tuple(map(merge, routes(league, index, model.by_name)))
        described.append(ExpertDescription(scored.summarise(own), held_out, paths, body))
    faithfulness = measure_surrogates(league, columns).faithfulness
    points = territory_map(league, columns, nearest)
    return LeagueDescription(tuple(described), len(columns), faithfulness, points)


def _scored(
    model: Model, columns: Columns, portfolio: Portfolio, population: Population
) -> ScoredSample:
    """The rows of a population that have an outcome, decided by the model."""
    rows, y = portfolio.outcomes_among(population.rows)
    weights = portfolio.book.weights[rows]
    return ScoredSample(model, Sample(columns.take(rows), y, weights, model.target))


def _leaves(scored: ScoredSample, tree: Tree, own: Flags) -> tuple[Leaf, ...]:
    reached = tree.leaves(scored.sample.columns)
    leaves = []
    for position, path in tree.paths(scored.model.by_name):
        rows = own & (reached == position)
        observed = scored.observed(rows, scored.bad_class)
        leaves.append(Leaf(merge(path), tree.nodes[position].output, int(rows.sum()), observed))
    return tuple(leaves)


def _formula(terms: Sequence[Term], linear: Linear, encoded: Floats, target: Target) -> Formula:
    """Describe a linear expert, given the encoded rows of its territory."""
    # With two classes, the first one's score is always zero, so it is left out.
    first = 1 if len(linear.classes) == 2 else 0
    names = tuple(target.classes[at] for at in linear.classes[first:]) or target.names
    matrix = linear.matrix[first:]
    sizes = np.abs(matrix).sum(axis=0) * (encoded.std(axis=0) if len(encoded) else 0)
    shares = sizes / (sizes.sum() or 1.0)
    coefficients = tuple(
        Coefficient(terms[at], linear.centres[at], tuple(matrix[:, at].tolist()), float(shares[at]))
        for at in np.argsort(-shares, kind="stable")
        if matrix[:, at].any()
    )
    return Formula(names, linear.intercepts[first:], coefficients)
