"""Measures the distance from rows to anchors, and assigns each row to its nearest anchor."""

from collections.abc import Collection
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import kmeans_plusplus

from loe_serve.model.values import Flags, Floats, Indices
from loe_serve.train.design import Design

# An axis with less variance comes from terms that determine each other, as one-hot terms do.
_MIN_VARIANCE = 1e-9


class AnchorSpace:
    """The training rows, with a distance between them and the anchors.

        l1:           d(x, a) = sum(|x[j] - a[j]| / deviation[j])
        mahalanobis:  d(x, a) ** 2 = (x - a)' * inverse(covariance) * (x - a)

    Both use only the terms of the features in `projection` (equation 13). A row belongs to the
    anchor at the least distance, and the first anchor wins a tie (equation 7).
    """

    def __init__(self, design: Design, metric: str, projection: Collection[str] | None) -> None:
        self.design = design
        self.metric = metric
        self.projection = projection
        self.scales = np.zeros(len(design.terms))
        kept = design.terms_of(projection)
        self.scales[kept] = design.scales[kept]
        self.active = np.flatnonzero(self.scales)
        """The terms that count in the distance: those in the projection that are not constant."""

    @cached_property
    def whitening(self) -> Floats:
        """The matrix (axes, active terms) that turns the Mahalanobis distance into a Euclidean one.

        It has no rows for the L1 metric.
        """
        if self.metric == "l1" or not len(self.active):
            return np.empty((0, len(self.active)))
        scales = self.scales[self.active]
        standard = self.design.encoded[:, self.active] * scales
        covariance = np.cov(standard, rowvar=False, ddof=0, aweights=self.design.sample.weights)
        variances, axes = np.linalg.eigh(np.atleast_2d(covariance))
        kept = variances > _MIN_VARIANCE
        return np.asarray((axes[:, kept] / np.sqrt(variances[kept])).T * scales)

    @cached_property
    def points(self) -> Floats:
        """The training rows in the coordinates that distances are measured in."""
        return self._coordinates(self.design.encoded)

    def distances(self, anchors: Floats) -> Floats:
        """Distances of shape (rows, anchors). The Mahalanobis distance is left squared."""
        name = "cityblock" if self.metric == "l1" else "sqeuclidean"
        return np.asarray(cdist(self.points, self._coordinates(anchors), name))

    def first_anchors(self, count: int, rows: Indices, weights: Floats, seed: int) -> Floats:
        """Choose starting anchors among `rows` by k-means++. With too few rows, some repeat."""
        _, chosen = kmeans_plusplus(
            self.points[rows], min(count, len(rows)), sample_weight=weights[rows], random_state=seed
        )
        return self.design.encoded[rows[np.resize(chosen, count)]]

    def assign(
        self, anchors: Floats, movable: Flags, rows: Indices, rng: np.random.Generator
    ) -> Indices:
        """Return the index of each row's nearest anchor.

        A movable anchor that is nearest to none of `rows` is first moved, in place, onto a random
        row, with far rows more likely. It stays empty only if there are too few distinct rows.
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

    def _coordinates(self, encoded: Floats) -> Floats:
        """Scale or whiten the active terms, so that a plain distance applies."""
        if not len(self.active):
            return np.zeros((len(encoded), 1))
        active = encoded[:, self.active]
        if len(self.whitening):
            return np.asarray(np.einsum("rt,at->ra", active, self.whitening))
        return np.ascontiguousarray(active * self.scales[self.active])
