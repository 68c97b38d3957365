"""Fits and judges surrogates: trees that imitate the assignment of rows to experts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from loe_serve.model.clauses import Clause
from loe_serve.model.columns import Columns
from loe_serve.model.features import Feature
from loe_serve.model.league.league import League
from loe_serve.model.league.trees import Node, Tree
from loe_serve.model.values import Indices
from loe_serve.train.design import Design
from loe_serve.train.league.learners import LearningData, fit_tree


@dataclass(frozen=True)
class SurrogateQuality:
    """How faithful and how complex a league's surrogates are on some rows.

    With several surrogates, each of the two lengths is a mean over them.

    Attributes
    ----------
    faithfulness : float
        The share of rows for which the expert that the surrogates find most probable is the one
        with the nearest anchor (section 3.2.2).
    mean_path_length : float
        `sum(rows in leaf * depth of leaf) / rows`, over the leaves (equation 11).
    mean_leaf_depth : float
        `sum(depth of leaf) / leaves` (equation 12).
    """

    faithfulness: float
    mean_path_length: float
    mean_leaf_depth: float


def fit_surrogates(
    design: Design, nearest: Indices, experts: int, terms: Indices, kind: str, depth: int, seed: int
) -> tuple[Tree, ...]:
    """Fit trees that predict each row's `nearest` expert from `terms`.

    The kind "single" gives one tree with a class for each expert. "one-vs-rest" gives a tree for
    each expert, which tells its rows from all others (section 3.5.1).
    """
    rows = np.arange(len(nearest))
    if experts == 1:
        return (Tree((Node((1.0,), len(rows)),)),)
    weights = design.sample.learning_weights
    if kind == "single":
        by_tree = [LearningData(design, nearest, weights, experts)]
    else:
        by_tree = [
            LearningData(design, (nearest == own).astype(int), weights, 2) for own in range(experts)
        ]
    return tuple(
        fit_tree(DecisionTreeClassifier(max_depth=depth, random_state=seed), data, rows, terms)
        for data in by_tree
    )


def routes(
    league: League, expert: int, features: Mapping[str, Feature]
) -> Iterator[tuple[Clause, ...]]:
    """Yield the clauses of each path through a surrogate that leads to this expert."""
    tree, own = league.surrogate_of(expert)
    for leaf, path in tree.paths(features):
        if np.argmax(tree.nodes[leaf].output) == own:
            yield path


def measure_surrogates(league: League, columns: Columns) -> SurrogateQuality:
    """Measure a league's surrogates on some rows."""
    probabilities = [
        tree.outputs(columns)[:, own]
        for tree, own in map(league.surrogate_of, range(len(league.experts)))
    ]
    by_rows, by_leaves = [], []
    for tree in league.surrogates:
        depths = {leaf: len(path) for leaf, path in tree.paths(columns.features)}
        by_rows.append(np.mean([depths[leaf] for leaf in tree.leaves(columns)]))
        by_leaves.append(np.mean(list(depths.values())))
    agrees = np.argmax(probabilities, axis=0) == league.assign(columns)
    return SurrogateQuality(*(float(np.mean(v)) for v in (agrees, by_rows, by_leaves)))
