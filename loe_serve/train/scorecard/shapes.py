"""Decides in which direction each number's risk may move, from one range to the next."""

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit

from loe_serve.model.values import Floats, Indices
from loe_serve.train.additive.table import BinnedTable

PLAIN_DEVIATIONS = 3.0
"""A difference in bad rates is plain to see if it is this many standard errors."""

_PLAIN_GINI = 0.1
_FOLDS = 5
# A turn must lower the held-out deviance by this much, which chance alone seldom does.
_LEAST_GAIN_TO_TURN = 8.0
_FEWEST_ROWS_TO_TURN = 200


def allowed_steps(table: BinnedTable, effects: Floats, rng: np.random.Generator) -> Indices:
    """For each effect, how it may differ from that of the range below: 1 is up, and -1 is down.

    `effects` is a fit without any such limit. A declared direction is always followed. Otherwise a
    number turns once if both cross-validation and its own bad rates support that, and else moves
    one way. That way is the one which its bad rates plainly show, if they show one: a committee
    would not accept points that run against the bad rates printed beside them.
    """
    risk = expit(table.log_odds(effects))
    variances, residuals = table.weights * risk * (1 - risk), table.weights * (table.is_bad - risk)
    folds = rng.permutation(len(table)) % _FOLDS
    # With the other features held still, a fold's best effect for a prebin is total / weight.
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
        curvature = weights[:, ranges].sum(axis=0)
        if prebins.ranges > 2 and len(table) >= _FEWEST_ROWS_TO_TURN:
            turning = _best_shape(effects[ranges], curvature, turns=True)[0]
            if (
                _turn_shows(turning, bads[ranges], rows[ranges])
                and _held_out_gain(totals[:, ranges], weights[:, ranges]) > _LEAST_GAIN_TO_TURN
            ):
                steps[ranges] = turning
                continue
        plain = _plain_direction(bads[ranges], rows[ranges])
        steps[ranges] = plain or _best_shape(effects[ranges], curvature, turns=False)[0]
    return steps


def _turn_shows(steps: Indices, bads: Floats, rows: Floats) -> bool:
    """Whether the feature's own bad rates move as the steps do, on both sides of their turn."""
    turn = int((steps == steps[0]).sum()) - 1
    sides = ((slice(turn + 1), steps[0]), (slice(turn, None), -steps[0]))
    return all(sign * _trend(bads[side], rows[side])[0] > 1 for side, sign in sides)


def _plain_direction(bads: Floats, rows: Floats) -> int:
    """The direction of a trend in bad rates that is both significant and sizeable, or else 0."""
    deviations, gini = _trend(bads, rows)
    is_plain = abs(deviations) > PLAIN_DEVIATIONS and abs(gini) > _PLAIN_GINI
    return int(np.sign(gini)) if is_plain else 0


def _trend(bads: Floats, rows: Floats) -> tuple[float, float]:
    """The rise in the bad rate over ranges, in standard errors (Cochran-Armitage) and as Gini."""
    rate = bads.sum() / rows.sum()
    variance = rate * (1 - rate) + 1e-12
    ranks = np.cumsum(rows) - rows / 2 - rows.sum() / 2
    error = np.sqrt(variance * (rows @ ranks**2) + 1e-12)
    return float(ranks @ bads / error), float(2 * ranks @ bads / (variance * rows.sum() ** 2))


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
