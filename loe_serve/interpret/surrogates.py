"""Explainers that fit a readable model to the answers, and read that."""

import numpy as np
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

from loe_serve.interpret.subject import Subject, Variable, spread
from loe_serve.model.values import Floats, Indices

_ROWS = 2000
_STEPS = 10
_TREE_DEPTH = 8


def additive_model(subject: Subject, rng: np.random.Generator) -> Floats:
    """The standard deviation of each term in a sum of step functions, one for each variable."""
    rows = subject.draw(_ROWS, rng)
    answers = subject.answers(rows)
    bins = [variable.bins(rows, _STEPS, rows)[:, None] for variable in subject.variables]
    blocks = [OneHotEncoder().fit_transform(column) for column in bins]
    fitted = Ridge(tol=1e-8).fit(sparse.hstack(blocks, format="csr"), answers)
    heights = fitted.coef_.reshape(answers.shape[1], -1).T
    parts = np.split(heights, np.cumsum([block.shape[1] for block in blocks])[:-1])
    return np.array([spread(block @ part) for block, part in zip(blocks, parts, strict=True)])


def global_surrogate(subject: Subject, rng: np.random.Generator) -> Floats:
    """Each variable's share of the variance that one tree, fitted to the answers, removes."""
    rows = subject.draw(_ROWS, rng)
    blocks = [_tree_inputs(variable, rows) for variable in subject.variables]
    tree = DecisionTreeRegressor(max_depth=_TREE_DEPTH, random_state=int(rng.integers(2**32)))
    tree.fit(np.hstack(blocks), subject.answers(rows))
    owners = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    return np.asarray(np.bincount(owners, tree.feature_importances_), dtype=np.float64)


def _tree_inputs(variable: Variable, rows: Indices) -> Floats:
    """A flag for each level, and the quantity as a rank, which survives a tree's float32."""
    levels, ordinary = variable.levels[rows], variable.is_quantity(rows)
    known = variable.quantities[variable.in_order(rows)]
    ranks = np.where(ordinary, np.searchsorted(known, variable.quantities[rows]), len(known) / 2)
    return np.column_stack([ranks, levels[:, None] == np.unique(levels[~ordinary])])
