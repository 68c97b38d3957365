"""Explainers that fit a simple model to the answers, and score the variables from that model."""

import numpy as np
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

from loe_serve.interpret.explained import ExplainedModel, Variable, spread
from loe_serve.model.values import Floats, Indices

_ROWS = 2000
_STEPS = 10
_TREE_DEPTH = 8


def additive_model(explained: ExplainedModel, rng: np.random.Generator) -> Floats:
    """Score each variable by the standard deviation of its term in an additive model.

    Each g_j is a step function over the variable's deciles and levels. They are fitted together to
    the answers f(x), by ridge regression::

        f(x) ~ c + g_1(x_1) + ... + g_M(x_M)
        score_j = sd(g_j(x_j))
    """
    rows = explained.draw(_ROWS, rng)
    answers = explained.answers(rows)
    bins = [variable.bins(rows, _STEPS, rows)[:, None] for variable in explained.variables]
    blocks = [OneHotEncoder().fit_transform(column) for column in bins]
    fitted = Ridge(tol=1e-8).fit(sparse.hstack(blocks, format="csr"), answers)
    heights = fitted.coef_.reshape(answers.shape[1], -1).T
    parts = np.split(heights, np.cumsum([block.shape[1] for block in blocks])[:-1])
    return np.array([spread(block @ part) for block, part in zip(blocks, parts, strict=True)])


def global_surrogate(explained: ExplainedModel, rng: np.random.Generator) -> Floats:
    """Score each variable by its importance in one regression tree fitted to the answers::

    score_j = squared error removed by the splits on j / squared error removed by all splits
    """
    rows = explained.draw(_ROWS, rng)
    blocks = [_tree_inputs(variable, rows) for variable in explained.variables]
    tree = DecisionTreeRegressor(max_depth=_TREE_DEPTH, random_state=int(rng.integers(2**32)))
    tree.fit(np.hstack(blocks), explained.answers(rows))
    owners = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    return np.asarray(np.bincount(owners, tree.feature_importances_), dtype=np.float64)


def _tree_inputs(variable: Variable, rows: Indices) -> Floats:
    """The tree's columns for one variable: the rank of its quantity, and a flag for each level.

    Ranks are used because scikit-learn's trees round to float32, which can merge close values.
    """
    levels, ordinary = variable.levels[rows], variable.is_quantity(rows)
    known = variable.quantities[variable.sorted_by_quantity(rows)]
    ranks = np.where(ordinary, np.searchsorted(known, variable.quantities[rows]), len(known) / 2)
    return np.column_stack([ranks, levels[:, None] == np.unique(levels[~ordinary])])
