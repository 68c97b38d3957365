"""Feature importance of a league, and the projection that follows from it (equations 15 to 17)."""

from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from loe_serve.model.values import Floats, Indices
from loe_serve.train.design import Design


@dataclass(frozen=True)
class Importance:
    """`trees` extra trees of `depth` levels imitate the assignment on at most `rows` rows."""

    trees: int = 20
    depth: int | None = 6
    rows: int | None = 1000
    alpha: float = 0.5
    beta: float = 0.3

    def total(
        self, design: Design, nearest: Indices, by_expert: Floats, rng: np.random.Generator
    ) -> Floats:
        """Equations 15 and 16. `by_expert` is (experts, features)."""
        weights = design.sample.learning_weights
        territories = np.bincount(nearest, weights, len(by_expert)) / weights.sum()
        experts = (territories[:, None] * by_expert).sum(axis=0)
        total = self.alpha * experts + (1 - self.alpha) * self._routing(design, nearest, rng)
        return np.asarray(total / (total.sum() or 1.0))

    def smoothed(self, earlier: Floats | None, total: Floats) -> Floats:
        """Equation 17."""
        return total if earlier is None else self.beta * total + (1 - self.beta) * earlier

    def _routing(self, design: Design, nearest: Indices, rng: np.random.Generator) -> Floats:
        rows = rng.permutation(len(nearest))[: self.rows]
        forest = ExtraTreesClassifier(
            self.trees, max_depth=self.depth, random_state=int(rng.integers(2**31))
        )
        standard = (design.encoded[rows] - design.encoded[rows[0]]) * design.scales
        forest.fit(standard, nearest[rows], design.sample.learning_weights[rows])
        return design.by_feature(forest.feature_importances_, design.terms_of(None))


def most_important(design: Design, importances: Floats, count: int) -> frozenset[str]:
    features = design.sample.features
    return frozenset(features[i].name for i in np.argsort(-importances, kind="stable")[:count])
