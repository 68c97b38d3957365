"""Trees that imitate a league's assignment, and how well they do (sections 3.2 and 3.5.1)."""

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
from loe_serve.train.league.learners import Task, fit_tree


@dataclass(frozen=True)
class SurrogateQuality:
    """With several surrogates, the two lengths are means over them."""

    faithfulness: float
    """The share of rows that the surrogates send to the expert with the nearest anchor."""
    mean_path_length: float
    """Equation 11: conditions on the way to a leaf, averaged over the rows."""
    mean_leaf_depth: float
    """Equation 12: the same, averaged over the leaves."""


def fit_surrogates(
    design: Design, nearest: Indices, experts: int, terms: Indices, kind: str, depth: int, seed: int
) -> tuple[Tree, ...]:
    rows = np.arange(len(nearest))
    if experts == 1:
        return (Tree((Node((1.0,), len(rows)),)),)
    weights = design.sample.learning_weights
    if kind == "single":
        tasks = [Task(design, nearest, weights, experts)]
    else:
        tasks = [Task(design, (nearest == own).astype(int), weights, 2) for own in range(experts)]
    return tuple(
        fit_tree(DecisionTreeClassifier(max_depth=depth, random_state=seed), task, rows, terms)
        for task in tasks
    )


def routes(
    league: League, expert: int, features: Mapping[str, Feature]
) -> Iterator[tuple[Clause, ...]]:
    """The surrogate's paths that end at this expert."""
    tree, own = league.surrogate_of(expert)
    for leaf, path in tree.paths(features):
        if np.argmax(tree.nodes[leaf].output) == own:
            yield path


def measure(league: League, columns: Columns) -> SurrogateQuality:
    claims = [
        tree.outputs(columns)[:, own]
        for tree, own in map(league.surrogate_of, range(len(league.experts)))
    ]
    by_rows, by_leaves = [], []
    for tree in league.surrogates:
        depths = {leaf: len(path) for leaf, path in tree.paths(columns.features)}
        by_rows.append(np.mean([depths[leaf] for leaf in tree.leaves(columns)]))
        by_leaves.append(np.mean(list(depths.values())))
    agrees = np.argmax(claims, axis=0) == league.assign(columns)
    return SurrogateQuality(*(float(np.mean(v)) for v in (agrees, by_rows, by_leaves)))
