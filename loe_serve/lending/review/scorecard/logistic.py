"""A penalised logistic regression on bins, with linear limits on its effects, in numpy alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from loe_serve.model.values import Flags, Floats, Indices

_MOST_STEPS = 100
_MOST_HALVINGS = 40
_TOLERANCE = 1e-7


@dataclass(frozen=True)
class BinRegression:
    """Minimises the weighted log loss plus `(x - start) @ penalty @ (x - start) / 2`.

    A row's log-odds of the outcome are the sum of one effect `x[i]` for each array in `terms`.
    """

    terms: Sequence[Indices]
    """For each term, the position of each row's effect. No two terms share an effect."""
    outcome: Flags
    weights: Floats
    start: Floats
    is_free: Flags
    """The effects that may move. The others stay at `start`."""
    penalty: Floats

    def solve(self, limits: Floats) -> Floats:
        """The best effects for which `limits @ effects >= 0`, by Newton's method."""
        # Begin at the nearest effects within the limits. Every later step then stays within them.
        no_pull = np.zeros(len(self.start))
        effects = self.start + self._step(np.eye(len(no_pull)), no_pull, limits, self.start)
        for _ in range(_MOST_STEPS):
            step, loss = (
                self._step(*self._derivatives(effects), limits, effects),
                self._loss(effects),
            )
            for _ in range(_MOST_HALVINGS):
                if self._loss(effects + step) <= loss:
                    break
                step /= 2
            effects = effects + step
            if np.abs(step).max() < _TOLERANCE:
                break
        return effects

    def _log_odds(self, effects: Floats) -> Floats:
        return np.asarray(sum(effects[term] for term in self.terms))

    def _loss(self, effects: Floats) -> float:
        log_odds, moves = self._log_odds(effects), effects - self.start
        losses = np.logaddexp(0, np.where(self.outcome, -log_odds, log_odds))
        return float(self.weights @ losses + moves @ self.penalty @ moves / 2)

    def _derivatives(self, effects: Floats) -> tuple[Floats, Floats]:
        """The Hessian and the gradient of the loss."""
        width, chance = len(effects), np.exp(-np.logaddexp(0, -self._log_odds(effects)))
        errors = self.weights * (chance - self.outcome)
        variances = self.weights * chance * (1 - chance)
        gradient, hessian = self.penalty @ (effects - self.start), self.penalty.copy()
        for term in self.terms:
            gradient += np.bincount(term, errors, width)
            hessian += np.diag(np.bincount(term, variances, width))
        for first, second in combinations(self.terms, 2):
            both = np.bincount(first * width + second, variances, width**2).reshape(width, width)
            hessian += both + both.T
        return hessian, gradient

    def _step(self, hessian: Floats, gradient: Floats, limits: Floats, effects: Floats) -> Floats:
        """The step that minimises a quadratic within the limits, found through its dual."""
        free = self.is_free
        inverse, on_free = np.linalg.inv(hessian[np.ix_(free, free)]), limits[:, free]
        unlimited = -inverse @ gradient[free]
        shortfalls = -(limits @ effects + on_free @ unlimited)
        forces = _non_negative_solution(on_free @ inverse @ on_free.T, shortfalls)
        step = np.zeros(len(effects))
        step[free] = unlimited + inverse @ on_free.T @ forces
        return step


def _non_negative_solution(matrix: Floats, wanted: Floats) -> Floats:
    """The `x >= 0` that minimises `x @ matrix @ x / 2 - wanted @ x`, after Lawson and Hanson."""
    x, positive = np.zeros(len(wanted)), np.zeros(len(wanted), dtype=bool)
    for _ in range(10 * len(wanted)):
        gains = np.where(positive, 0, wanted - matrix @ x)
        if gains.max() < _TOLERANCE / 100:
            break
        positive[gains.argmax()] = True
        while positive.any():
            trial = np.zeros(len(x))
            trial[positive] = np.linalg.lstsq(
                matrix[np.ix_(positive, positive)], wanted[positive], rcond=None
            )[0]
            crossing = np.flatnonzero(trial < 0)
            if not len(crossing):
                x = trial
                break
            # Go toward the trial until the first entry reaches zero, and leave that one there.
            shares = x[crossing] / (x[crossing] - trial[crossing])
            x = np.maximum(x + shares.min() * (trial - x), 0)
            stopped = crossing[shares.argmin()]
            x[stopped], positive[stopped] = 0, False
    return x
