"""A league of experts: each row is answered by the expert with the nearest anchor."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from loe_serve.errors import DataError
from loe_serve.model.columns import Columns
from loe_serve.model.league.encoding import (
    Term,
    Vector,
    encode,
    ordered_dot,
    ordered_sum,
    row_chunks,
)
from loe_serve.model.league.linear import Linear
from loe_serve.model.league.trees import Tree
from loe_serve.model.values import Floats, Indices


@dataclass(frozen=True)
class Expert:
    """One member of a league: the centre of its territory, and the model that answers there.

    One of `tree`, `linear` and `foreign` is set. A foreign expert is any other scikit-learn
    estimator. It works in memory, but cannot be saved.
    """

    anchor: tuple[float, ...]
    rows: int
    tree: Tree | None = None
    linear: Linear | None = None
    foreign: Callable[[Floats], Floats] | None = field(default=None, compare=False)

    def outputs(self, columns: Columns, encoded: Floats, width: int) -> Floats:
        """The expert's outputs (rows, width), given the rows both as columns and encoded."""
        if self.tree:
            return self.tree.outputs(columns)
        if self.linear:
            return self.linear.outputs(encoded, width)
        assert self.foreign
        return self.foreign(encoded)


@dataclass(frozen=True)
class League:
    """Experts, and the distance that chooses among them. model.proto defines each field."""

    terms: tuple[Term, ...]
    scales: tuple[float, ...]
    experts: tuple[Expert, ...]
    whitening: tuple[Vector, ...] = ()
    surrogates: tuple[Tree, ...] = ()
    importances: tuple[float, ...] = ()

    @cached_property
    def active(self) -> Indices:
        """The positions of the terms that count in the distance."""
        return np.flatnonzero(self.scales)

    @cached_property
    def axes(self) -> Floats:
        """The whitening matrix of the Mahalanobis distance, of shape (axes, active terms)."""
        return np.array([axis.values for axis in self.whitening])

    @cached_property
    def placed_anchors(self) -> Floats:
        """The anchors in the coordinates that distances are measured in."""
        return self._place(np.array([expert.anchor for expert in self.experts]))

    @cached_property
    def used_features(self) -> frozenset[str]:
        """The features that can change an answer."""
        counts = np.array(self.scales) != 0
        names: set[str] = set()
        for expert in self.experts:
            if expert.tree:
                names.update(clause.feature for clause in expert.tree.clauses)
            else:
                counts |= expert.linear.matrix.any(axis=0) if expert.linear else True
        return frozenset(names.union(self.terms[term].feature for term in np.flatnonzero(counts)))

    def surrogate_of(self, expert: int) -> tuple[Tree, int]:
        """The tree that imitates the route to an expert, and the expert's class in it."""
        if len(self.surrogates) == 1:
            return self.surrogates[0], expert
        return self.surrogates[expert], 1

    def distances(self, encoded: Floats) -> Floats:
        """The distance from each row to each anchor, of shape (rows, experts).

        The L1 distance is `sum(|x - anchor| * scale)` over the active terms. With whitening it is
        the squared Mahalanobis distance, `sum((axis . x - axis . anchor) ** 2)` over the axes.
        """
        scales = np.array(self.scales)[self.active]
        pieces = []
        for piece in row_chunks(self._place(encoded), len(self.experts)):
            gaps = piece[:, None, :] - self.placed_anchors
            pieces.append(ordered_sum(gaps * gaps if self.whitening else np.abs(gaps) * scales))
        return np.concatenate(pieces)

    def assign(self, columns: Columns) -> Indices:
        """The position of each row's nearest expert. The first wins a tie."""
        nearest: Indices = self.distances(encode(self.terms, columns)).argmin(axis=1)
        return nearest

    def evaluate(self, columns: Columns, width: int) -> tuple[Indices, Floats]:
        """Each row's expert, and that expert's output (rows, width).

        A DataError is raised if a row's values make a distance or an output overflow.
        """
        encoded = encode(self.terms, columns)
        outputs = np.empty((len(columns), width))
        with np.errstate(over="ignore", invalid="ignore"):
            distances = self.distances(encoded)
            self._require_finite(distances, encoded)
            nearest = distances.argmin(axis=1)
            for index in np.unique(nearest):
                own = nearest == index
                outputs[own] = self.experts[index].outputs(columns.take(own), encoded[own], width)
        self._require_finite(outputs, encoded)
        return nearest, outputs

    def _require_finite(self, results: Floats, encoded: Floats) -> None:
        """Refuse the first row with a result that is not finite, and name its largest value."""
        if not np.isfinite(results).all():
            row = encoded[np.isfinite(results).all(axis=1).argmin()]
            name = self.terms[int(np.abs(row).argmax())].feature
            raise DataError(
                f"the model has no finite answer for these values; the largest is feature {name!r}"
            )

    def _place(self, encoded: Floats) -> Floats:
        active = encoded[:, self.active]
        return ordered_dot(active, self.axes) if self.whitening else active
