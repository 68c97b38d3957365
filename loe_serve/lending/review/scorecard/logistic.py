"""A penalised logistic regression on bins, with linear limits on its effects, in numpy alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from loe_serve.model.values import Flags, Floats, Indices

_MOST_STEPS = 100
_MOST_HALVINGS = 40
_SHORT_DISTANCE = 0.1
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
        loss, moved = self._loss(effects), np.inf
        for _ in range(_MOST_STEPS):
            chance = np.exp(-_log_one_plus_exp(-self._log_odds(effects)))
            # The Hessian takes most of the time, and hardly changes over a short distance.
            if moved > _SHORT_DISTANCE:
                hessian, moved = self._hessian(chance), 0
            step = self._step(hessian, self._gradient(effects, chance), limits, effects)
            for _ in range(_MOST_HALVINGS):
                if (new_loss := self._loss(effects + step)) <= loss:
                    break
                step /= 2
            effects, loss, moved = effects + step, new_loss, moved + np.abs(step).max()
            if np.abs(step).max() < _TOLERANCE:
                break
        return effects

    def _log_odds(self, effects: Floats) -> Floats:
        return np.asarray(sum(effects.take(term) for term in self.terms))

    def _loss(self, effects: Floats) -> float:
        log_odds, moves = self._log_odds(effects), effects - self.start
        losses = _log_one_plus_exp(np.where(self.outcome, -log_odds, log_odds))
        return float(self.weights @ losses + moves @ self.penalty @ moves / 2)

    def _gradient(self, effects: Floats, chance: Floats) -> Floats:
        """The gradient of the loss, given each row's chance of the outcome at `effects`."""
        errors = self.weights * (chance - self.outcome)
        gradient = self.penalty @ (effects - self.start)
        for term in self.terms:
            gradient += np.bincount(term, errors, len(effects))
        return gradient

    def _hessian(self, chance: Floats) -> Floats:
        """The Hessian of the loss, given each row's chance of the outcome."""
        variances, hessian = self.weights * chance * (1 - chance), self.penalty.copy()
        for term in self.terms:
            hessian += np.diag(np.bincount(term, variances, len(hessian)))
        for (down, first), (across, second) in combinations(self._spans, 2):
            block = hessian[down, across]
            both = np.bincount(first * block.shape[1] + second, variances, block.size)
            block += both.reshape(block.shape)
            hessian[across, down] += both.reshape(block.shape).T
        return hessian

    @cached_property
    def _spans(self) -> list[tuple[slice, Indices]]:
        """For each term, the effects that it spans and each row's position among them."""
        return [(slice(term.min(), term.max() + 1), term - term.min()) for term in self.terms]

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


def _log_one_plus_exp(x: Floats) -> Floats:
    """`ln(1 + e^x)` without overflow. It is several times quicker than `np.logaddexp`."""
    return np.asarray(np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))))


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
