"""Decides in which direction each number's risk may move, from one range to the next."""

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit

from loe_serve.model.values import Floats, Indices
from loe_serve.train.scorecard.table import BinnedTable

S = dict(turn=4.0, plain=0.0)
_FOLDS = 5
# A turn must lower the held-out deviance by this much. Chance alone seldom gives as much.
_FEWEST_ROWS_TO_TURN = 200


def allowed_steps(table: BinnedTable, effects: Floats, rng: np.random.Generator) -> Indices:
    """For each effect, how it may differ from that of the range below: 1 is up, and -1 is down.

    `effects` is a fit without any such limit. A declared direction is always followed. Otherwise a
    number moves one way, unless cross-validation shows that one turn fits the outcomes better.
    """
    risk = expit(table.log_odds(effects))
    variances, residuals = table.weights * risk * (1 - risk), table.weights * (table.is_bad - risk)
    folds = rng.permutation(len(table)) % _FOLDS
    weights = np.array([table.sums(variances * (folds == fold)) for fold in range(_FOLDS)]) + 1e-9
    totals = np.array([table.sums(residuals * (folds == fold)) for fold in range(_FOLDS)])
    totals += weights * effects
    rows, bads = table.sums(table.weights) + 1e-9, table.sums(table.weights * table.is_bad)
    steps = np.zeros(table.width, dtype=np.intp)
    for prebins, span in zip(table.prebins, table.spans, strict=True):
        ranges = slice(span.start, span.start + prebins.ranges)
        if prebins.feature.direction or prebins.ranges < 2:
            steps[ranges] = prebins.feature.direction
            continue
        may_turn = prebins.ranges > 2 and len(table) >= _FEWEST_ROWS_TO_TURN
        turns = may_turn and _held_out_gain(totals[:, ranges], weights[:, ranges]) > S["turn"]
        steps[ranges] = _best_shape(effects[ranges], weights[:, ranges].sum(axis=0), turns)[0]
        if S["plain"] and not turns:
            steps[ranges] = _plain_direction(bads[ranges], rows[ranges]) or steps[ranges]
    return steps


def _plain_direction(bads: Floats, rows: Floats) -> int:
    """The direction that a feature's own bad rates plainly show, or 0 if they show none."""
    rate = bads.sum() / rows.sum()
    ranks = np.cumsum(rows) - rows / 2 - rows.sum() / 2
    # The Cochran-Armitage test for a trend in proportions.
    deviations = ranks @ bads / np.sqrt(rate * (1 - rate) * (rows @ ranks**2) + 1e-12)
    return int(np.sign(deviations)) if abs(deviations) > S["plain"] else 0


def _held_out_gain(totals: Floats, weights: Floats) -> float:
    """How much lower the deviance on held-out folds is with one turn than with none."""
    gain = 0.0
    for total, weight in zip(totals, weights, strict=True):
        rest = np.maximum(weights.sum(axis=0) - weight, 1e-9)
        means = (totals.sum(axis=0) - total) / rest
        for turns, sign in ((True, 1), (False, -1)):
            fitted = _best_shape(means, rest, turns)[1]
            gain += sign * (2 * total @ fitted - weight @ fitted**2)
    return gain


def _best_shape(values: Floats, weights: Floats, turns: bool) -> tuple[Indices, Floats]:
    """The steps and the fitted values of the closest curve that has no turn, or at most one."""
    shapes = []
    for sign in (1, -1):
        top = len(values)
        if turns:
            rising = _rising_errors(sign * values, weights)
            falling = _rising_errors(sign * values[::-1], weights[::-1])[::-1]
            top = int(np.argmin(np.round(rising + falling, 9)))
        parts = (
            isotonic_regression(sign * values[part], weights=weights[part], increasing=rises).x
            for part, rises in ((slice(top), True), (slice(top, None), False))
            if len(values[part])
        )
        fitted = sign * np.concatenate(list(parts))
        peak = int(np.argmax(sign * fitted)) if top < len(values) else top
        steps = np.where(np.arange(len(values)) <= peak, sign, -sign)
        shapes.append((round(float(weights @ (values - fitted) ** 2), 9), steps, fitted))
    return min(shapes, key=lambda shape: shape[0])[1:]


def _rising_errors(values: Floats, weights: Floats) -> Floats:
    """The squared error of the best rising fit to the first 0, 1, 2, ... of the values.

    It pools adjacent violators as isotonic regression does, which gives every length in one pass.
    """
    pools: list[tuple[float, float]] = []
    errors = [0.0]
    for mean, weight in zip(values.tolist(), weights.tolist(), strict=True):
        error = errors[-1]
        while pools and pools[-1][0] > mean:
            other, other_weight = pools.pop()
            error += (other - mean) ** 2 * weight * other_weight / (weight + other_weight)
            mean = (mean * weight + other * other_weight) / (weight + other_weight)
            weight += other_weight
        pools.append((mean, weight))
        errors.append(error)
    return np.array(errors)
