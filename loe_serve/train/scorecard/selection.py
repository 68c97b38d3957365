"""Narrows the features down to a shortlist, before their bins are chosen."""

from collections.abc import Collection

import numpy as np

from loe_serve.train.scorecard.table import BinnedTable, Quadratic
from loe_serve.train.scorecard.teacher import inverse

# The teacher inverts a matrix with a row for each prebin, so their number must stay modest.
_MOST_PREBINS = 1_500
_RIDGE = 1.0


def screened(table: BinnedTable, forced: Collection[int]) -> list[int]:
    """The features that the teacher gets: those that vary, or of too many the strongest alone."""
    rate = np.average(table.is_bad, weights=table.weights)
    excess = table.sums(table.weights * (table.is_bad - rate))
    variances = table.sums(table.weights) * rate * (1 - rate) + _RIDGE
    strengths = []
    for prebins, span in zip(table.prebins, table.spans, strict=True):
        # Chi-squared, in standard deviations above what chance gives.
        freedom = max(len(prebins) - 1, 1)
        strengths.append(((excess[span] ** 2 / variances[span]).sum() - freedom) / freedom**0.5)
    kept, width = set(forced), sum(len(table.prebins[feature]) for feature in forced)
    for feature in np.argsort(-np.round(strengths, 9), kind="stable").tolist():
        size = len(table.prebins[feature])
        if feature not in kept and size > 1 and width + size <= _MOST_PREBINS:
            kept.add(feature)
            width += size
    return sorted(kept)


def shortlisted(
    table: BinnedTable, loss: Quadratic, forced: Collection[int], count: int
) -> list[int]:
    """Choose features one at a time, each time the one that adds most to those already chosen."""
    if len(table.prebins) <= count:
        return list(range(len(table.prebins)))
    curvature, pull = loss.curvature + _RIDGE * np.eye(table.width), loss.pull.copy()

    def gain(feature: int) -> float:
        span = table.spans[feature]
        return round(float(pull[span] @ np.linalg.solve(curvature[span, span], pull[span])), 9)

    def account_for(span: slice) -> None:
        """Leave in the loss only what these effects cannot explain."""
        shares = curvature[:, span] @ inverse(curvature[span, span])
        pull[:] -= shares @ pull[span]
        curvature[:] -= shares @ curvature[span]

    account_for(slice(0, 1))
    chosen: list[int] = []
    while len(chosen) < count:
        waiting = [feature for feature in forced if feature not in chosen]
        others = (feature for feature in range(len(table.prebins)) if feature not in chosen)
        chosen.append(waiting[0] if waiting else max(others, key=gain))
        account_for(table.spans[chosen[-1]])
    return sorted(chosen)
