"""Linear experts: logistic for classes, ridge for numbers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from loe_serve.model.league.encoding import Vector, ordered_dot
from loe_serve.model.values import Floats


@dataclass(frozen=True)
class Linear:
    """A linear expert, whose scores are `coefficients . (terms - centres) + intercepts`.

    A regression's outputs are the scores, and a classifier's probabilities are their softmax.
    """

    classes: tuple[int, ...]
    intercepts: tuple[float, ...]
    coefficients: tuple[Vector, ...]
    centres: tuple[float, ...]

    @cached_property
    def matrix(self) -> Floats:
        """The coefficients, (scores, terms)."""
        return np.array([vector.values for vector in self.coefficients])

    def outputs(self, encoded: Floats, width: int) -> Floats:
        scores = ordered_dot(encoded - self.centres, self.matrix) + self.intercepts
        if not self.classes:
            return scores
        below_best = scores - scores.max(axis=1, keepdims=True)
        below_best[np.isinf(below_best)] = np.nan  # or `exp` would hide that a score overflowed
        shares = np.exp(below_best)
        shares /= shares.sum(axis=1, keepdims=True)
        # Rounding must not let a lower score tie with the best, or the label would depend on `exp`.
        ceiling = np.nextafter(shares.max(axis=1, keepdims=True), 0)
        outputs = np.zeros((len(encoded), width))
        outputs[:, self.classes] = np.where(below_best < 0, np.minimum(shares, ceiling), shares)
        return outputs
