"""Measures how well a model's features tell a group from the reference group."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from loe_serve.evaluation.discrimination import gini
from loe_serve.evaluation.estimates import Estimate
from loe_serve.model.cells import Cells
from loe_serve.model.columns import Columns
from loe_serve.model.values import Flags, Floats, Indices

_MIN_ROWS = 30
_MAX_ROWS = 10_000
_RANGES = 20
# A cell's share is pulled toward the overall share, as if it had this many more average rows.
_PRIOR_ROWS = 10


@dataclass(frozen=True)
class Proxy:
    """The held-out AUC with which one feature predicts the group. 0.5 is no better than chance."""

    feature: str
    auc: Estimate


@dataclass(frozen=True)
class ProxyStrength:
    """How well the features predict the group: all together, and each alone, strongest first."""

    together: Estimate
    features: tuple[Proxy, ...]


def proxy_strength(
    columns: Columns, names: Sequence[str], weights: Floats, group: Flags, reference: Flags
) -> ProxyStrength | None:
    """Learn to tell the group from the reference on half of the rows, and measure on the rest.

    One feature predicts by the group's share of each of its cells, so it need not be monotone. All
    together predict by boosted trees. It is None if either group has fewer than 30 rows.
    """
    if not names or min(group.sum(), reference.sum()) < _MIN_ROWS:
        return None
    rng = np.random.default_rng(0)
    sides = [rng.permutation(np.flatnonzero(rows))[:_MAX_ROWS] for rows in (group, reference)]
    learn, test = (np.concatenate([side[half::2] for side in sides]) for half in (0, 1))
    weights = weights / weights[learn].mean()

    def auc(predictions: Floats) -> Estimate:
        found = gini(predictions, group[test], weights[test])
        assert found is not None  # the test rows hold both groups
        bounds = (None if end is None else (end + 1) / 2 for end in (found.low, found.high))
        return Estimate((found.value + 1) / 2, *bounds)

    shares = [_cell_shares(columns, name, weights, group, learn) for name in names]
    proxies = [Proxy(name, auc(own[test])) for name, own in zip(names, shares, strict=True)]
    matrix = np.column_stack(
        [
            _ranks(columns[name]) if columns.features[name].is_number else own
            for name, own in zip(names, shares, strict=True)
        ]
    )
    trees = HistGradientBoostingClassifier(
        max_iter=40, learning_rate=0.15, max_depth=4, early_stopping=False, random_state=0
    ).fit(matrix[learn], group[learn], sample_weight=weights[learn])
    return ProxyStrength(
        auc(trees.decision_function(matrix[test])),
        tuple(sorted(proxies, key=lambda proxy: -proxy.auc.value)),
    )


def _cell_shares(
    columns: Columns, name: str, weights: Floats, group: Flags, learn: Indices
) -> Floats:
    """For every row, the group's share of the `learn` rows that are in the same cell."""
    feature, column = columns.features[name], columns[name]
    thresholds = []
    if feature.is_number and len(numbers := column[learn][feature.ordinary(column[learn])]):
        thresholds = np.unique(numbers).tolist()
        if len(thresholds) > _RANGES:
            thresholds = np.quantile(numbers, np.arange(1, _RANGES) / _RANGES).tolist()
    cells = Cells(feature, thresholds)
    positions = cells.indices(column)
    everyone = np.bincount(positions[learn], weights[learn], len(cells))
    members = np.bincount(positions[learn], weights[learn] * group[learn], len(cells))
    shares = (members + _PRIOR_ROWS * members.sum() / everyone.sum()) / (everyone + _PRIOR_ROWS)
    return np.asarray(shares[positions])


def _ranks(numbers: Floats) -> Floats:
    """The numbers' ranks, with missing last. The trees refuse a column that is all missing."""
    return np.unique(numbers, return_inverse=True)[1].astype(float)
