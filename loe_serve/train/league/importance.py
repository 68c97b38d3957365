"""Measures how important each feature is to a league, and picks the features to keep."""

from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from loe_serve.model.values import Floats, Indices
from loe_serve.train.design import Design


@dataclass(frozen=True)
class LeagueImportance:
    """Combines the importance of features to the experts and to the assignment of rows.

    The assignment has no importances of its own. They are taken from a forest of `trees` extra
    trees, `depth` levels deep, that is fitted to imitate it on at most `rows` rows.
    """

    trees: int = 20
    depth: int | None = 6
    rows: int | None = 1000
    alpha: float = 0.5
    beta: float = 0.3

    def total(
        self, design: Design, nearest: Indices, by_expert: Floats, rng: np.random.Generator
    ) -> Floats:
        """The importance of each feature in one round, scaled to add up to 1.

            experts = sum(share of the rows in territory k * by_expert[k])     (equation 15)
            total = alpha * experts + (1 - alpha) * assignment                 (equation 16)

        `by_expert` has the shape (experts, features). The shares are by weight.
        """
        weights = design.sample.learning_weights
        territories = np.bincount(nearest, weights, len(by_expert)) / weights.sum()
        experts = (territories[:, None] * by_expert).sum(axis=0)
        total = self.alpha * experts + (1 - self.alpha) * self._of_assignment(design, nearest, rng)
        return np.asarray(total / (total.sum() or 1.0))

    def smoothed(self, earlier: Floats | None, total: Floats) -> Floats:
        """The moving average over rounds: `beta * total + (1 - beta) * earlier` (equation 17).

        The first round has no earlier average, and gives its own total.
        """
        return total if earlier is None else self.beta * total + (1 - self.beta) * earlier

    def _of_assignment(self, design: Design, nearest: Indices, rng: np.random.Generator) -> Floats:
        """The feature importances of a forest that predicts each row's nearest expert."""
        rows = rng.permutation(len(nearest))[: self.rows]
        forest = ExtraTreesClassifier(
            self.trees, max_depth=self.depth, random_state=int(rng.integers(2**31))
        )
        standard = (design.encoded[rows] - design.encoded[rows[0]]) * design.scales
        forest.fit(standard, nearest[rows], design.sample.learning_weights[rows])
        return design.by_feature(forest.feature_importances_, design.terms_of(None))


def most_important(design: Design, importances: Floats, count: int) -> frozenset[str]:
    """The names of the `count` most important features. The earlier feature wins a tie."""
    features = design.sample.features
    return frozenset(features[i].name for i in np.argsort(-importances, kind="stable")[:count])
