"""Orders the features behind a decision by how much each counts against the applicant."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from loe_serve.lending.reasons.rankings import NO_ENTRY
from loe_serve.model.cells import Cells
from loe_serve.model.columns import Columns
from loe_serve.model.decisions import Decision
from loe_serve.model.model import Model
from loe_serve.model.policy import Policy
from loe_serve.model.values import Indices, Row


class Weigher:
    """Looks up an applicant's values in the evidence that a rule set's policy stores."""

    def __init__(self, model: Model) -> None:
        self._tables = {
            own.feature: (Cells(model.by_name[own.feature], own.thresholds), own.against)
            for own in model.policy_engine.policy.evidence
            if own.against
        }

    def ordered(self, row: Row, fix_sizes: Iterable[tuple[str, int]]) -> tuple[str, ...]:
        """Order some features, each given with the size of the smallest fix that holds it.

        A value's weight is divided by that size, because a feature that must change together with
        others bears only part of the blame. Values that do not count against the applicant come
        last, the most favourable at the end.
        """
        ranked = []
        for name, size in fix_sizes:
            weight = 0.0
            if name in self._tables:
                cells, against = self._tables[name]
                weight = against[cells.index(row[name])]
            ranked.append((-weight / size if weight > 0 else -weight, size, name))
        ranked.sort()
        return tuple([name for _, _, name in ranked])

    def table_order(self, columns: Columns, names: Sequence[str], sizes: Indices) -> Indices:
        """`ordered` for every row, as positions in the sorted `names` and then NO_ENTRY.

        `sizes` has a column for each name. A feature whose size is 0 is left out.
        """
        weights = np.zeros(sizes.shape)
        for at, name in enumerate(names):
            if name in self._tables:
                cells, against = self._tables[name]
                weights[:, at] = np.array(against).take(cells.indices(columns[name]))
        keys = np.where(weights > 0, -weights / np.maximum(sizes, 1), -weights)
        keys[sizes == 0] = np.inf
        order: Indices = np.lexsort((sizes, keys), axis=1)
        order[np.take_along_axis(sizes, order, axis=1) == 0] = NO_ENTRY
        return order


def doubtful_values(policy: Policy, decision: Decision) -> list[str]:
    """The features whose missing, invalid or unseen value prevents approval at any risk, sorted."""
    row = decision.row
    if not (decision.invalid or decision.unseen or None in map(row.get, policy.tested)):
        return []
    missing = [name for name in policy.tested if row[name] is None]
    unseen = decision.unseen if policy.on_unseen_value else ()
    return sorted({*decision.invalid, *missing, *unseen})


def favourable_features(policy: Policy, row: Row) -> Collection[str]:
    """The features in which an applicant has a special value that the policy marks favourable."""
    return [name for name, codes in policy.favourable.items() if row.get(name) in codes]
