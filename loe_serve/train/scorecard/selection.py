"""Narrows the features down to a shortlist, before their bins are chosen."""

from collections.abc import Collection

import numpy as np

from loe_serve.train.additive.table import BinnedTable, Quadratic
from loe_serve.train.additive.teacher import inverse

_RIDGE = 1.0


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
