"""95% intervals that need no statistics library."""

import math
from statistics import NormalDist

Z_95 = NormalDist().inv_cdf(0.975)

Interval = tuple[float, float]


def wilson_interval(rate: float, count: float) -> Interval:
    pull = Z_95**2 / count
    centre = (rate + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
    return max(centre - reach, 0.0), min(centre + reach, 1.0)
