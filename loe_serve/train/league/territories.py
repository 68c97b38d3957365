"""The space in which anchors lie: the metric, the projection, and who is nearest."""

from collections.abc import Collection
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import kmeans_plusplus

from loe_serve.model.values import Flags, Floats, Indices
from loe_serve.train.design import Design

# Axes with less variance than this are exact dependencies, such as those among one-hot terms.
_LEAST_VARIANCE = 1e-9


class Space:
    def __init__(self, design: Design, metric: str, projection: Collection[str] | None) -> None:
        self.design = design
        self.metric = metric
        self.projection = projection
        self.scales = np.zeros(len(design.terms))
        kept = design.terms_of(projection)
        self.scales[kept] = design.scales[kept]
        self.active = np.flatnonzero(self.scales)

    @cached_property
    def whitening(self) -> Floats:
        """The Mahalanobis axes over the active terms; none for the L1 metric."""
        if self.metric == "l1" or not len(self.active):
            return np.empty((0, len(self.active)))
        scales = self.scales[self.active]
        standard = self.design.encoded[:, self.active] * scales
        covariance = np.cov(standard, rowvar=False, ddof=0, aweights=self.design.sample.weights)
        variances, axes = np.linalg.eigh(np.atleast_2d(covariance))
        kept = variances > _LEAST_VARIANCE
        return np.asarray((axes[:, kept] / np.sqrt(variances[kept])).T * scales)

    @cached_property
    def points(self) -> Floats:
        return self._place(self.design.encoded)

    def distances(self, anchors: Floats) -> Floats:
        name = "cityblock" if self.metric == "l1" else "sqeuclidean"
        return np.asarray(cdist(self.points, self._place(anchors), name))

    def first_anchors(self, count: int, rows: Indices, weights: Floats, seed: int) -> Floats:
        """k-means++ among the rows. Any past the number of rows repeat, and find no territory."""
        _, chosen = kmeans_plusplus(
            self.points[rows], min(count, len(rows)), sample_weight=weights[rows], random_state=seed
        )
        return self.design.encoded[rows[np.resize(chosen, count)]]

    def assign(
        self, anchors: Floats, movable: Flags, rows: Indices, rng: np.random.Generator
    ) -> Indices:
        """Each row's nearest anchor. One with none of `rows` is first re-seeded, in place.

        An anchor stays empty only when there are too few distinct rows to go round.
        """
        distances = self.distances(anchors)
        for _ in range(2 * len(anchors)):
            taken = np.bincount(distances[rows].argmin(axis=1), minlength=len(anchors))
            empty = np.flatnonzero((taken == 0) & movable)
            gaps = distances[rows].min(axis=1)
            if not len(empty) or not gaps.any():
                break
            anchors[empty[0]] = self.design.encoded[rng.choice(rows, p=gaps / gaps.sum())]
            distances = self.distances(anchors)
        return np.asarray(distances.argmin(axis=1))

    def _place(self, encoded: Floats) -> Floats:
        if not len(self.active):
            return np.zeros((len(encoded), 1))
        active = encoded[:, self.active]
        if len(self.whitening):
            return np.asarray(np.einsum("rt,at->ra", active, self.whitening))
        return np.ascontiguousarray(active * self.scales[self.active])
