"""Upper tail probabilities that need no statistics library, so that monitoring can use them."""

import math
from collections.abc import Callable

_NEGLIGIBLE = 1e-17


def binomial_tail(count: int, trials: int, rate: float) -> float:
    """The chance of `count` or more events in `trials` independent trials at this rate."""
    if not 0 < rate < 1:
        return float(count == 0 or rate >= 1)
    log_rate, log_rest = math.log(rate), math.log1p(-rate)
    return _upper_tail(count, trials, rate, lambda k: k * log_rate + (trials - k) * log_rest)


def beta_binomial_tail(count: int, trials: int, rate: float, rows: int) -> float:
    """The same chance, if the rate is itself an estimate from `rows` rows.

    The true rate is taken to follow Beta(rate * rows, (1 - rate) * rows).
    """
    if not 0 < rate < 1:
        return binomial_tail(count, trials, rate)
    a, b = rate * rows, (1 - rate) * rows
    scale = _log_beta(a, b)
    return _upper_tail(count, trials, rate, lambda k: _log_beta(a + k, b + trials - k) - scale)


def chi_squared_tail(value: float, degrees: int) -> float:
    """The chance that a chi-squared variable with these degrees of freedom reaches `value`.

    With x = value / 2, it is the sum of `exp(-x) * x^k / k!` for k = degrees / 2 - 1,
    degrees / 2 - 2, and so on down to 0 or 1/2. Odd degrees add `erfc(sqrt(x))`.
    """
    if value <= 0:
        return 1.0
    x = value / 2
    powers = (degrees / 2 - step for step in range(1, degrees // 2 + 1))
    total = sum(math.exp(k * math.log(x) - x - math.lgamma(k + 1)) for k in powers)
    return min(total + degrees % 2 * math.erfc(math.sqrt(x)), 1.0)


def _upper_tail(
    count: int, trials: int, rate: float, log_sequence: Callable[[int], float]
) -> float:
    """Sum the tail. `log_sequence(k)` is the log of the chance of one sequence with k events."""
    # Sum away from the mean, so that the terms shrink and the loop can stop early.
    is_above_mean = count > trials * rate
    total = 0.0
    for k in range(count, trials + 1) if is_above_mean else range(count - 1, -1, -1):
        term = math.exp(log_sequence(k) - _log_beta(k + 1, trials - k + 1)) / (trials + 1)
        total += term
        if term <= total * _NEGLIGIBLE:
            break
    return min(total, 1.0) if is_above_mean else max(1 - total, 0.0)


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
