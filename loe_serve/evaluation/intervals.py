"""95% confidence intervals that need no statistics library."""

import math
from dataclasses import dataclass
from statistics import NormalDist

from loe_serve.model.values import Floats

Z_95 = NormalDist().inv_cdf(0.975)
"""95% of a normal distribution lies within this many standard deviations of its mean."""

Interval = tuple[float, float]
"""The lower bound and the upper bound."""


@dataclass(frozen=True)
class Estimate:
    """A rate or a mean with its 95% interval. The bounds are None if there are too few rows."""

    value: float
    low: float | None = None
    high: float | None = None

    def differs_from(self, other: "Estimate") -> bool:
        """Whether both estimates have an interval, and the intervals do not overlap."""
        if self.low is None or self.high is None or other.low is None or other.high is None:
            return False
        return self.high < other.low or other.high < self.low


def effective_rows(weights: Floats) -> float:
    """Kish's effective sample size: how many equally weighted rows would be as informative."""
    return float(weights.sum() ** 2 / (weights**2).sum())


def wilson_interval(rate: float, count: float) -> Interval:
    """Give the 95% Wilson score interval of a rate p that was observed in n = `count` rows.

    With z = `Z_95` and k = z^2 / n, the bounds are::

        (p + k / 2 -+ sqrt(k * p * (1 - p) + k^2 / 4)) / (1 + k)

    Unlike the normal interval, it does not shrink to a point when the rate is 0 or 1.
    """
    k = Z_95**2 / count
    centre = (rate + k / 2) / (1 + k)
    half_width = math.sqrt(k * rate * (1 - rate) + k**2 / 4) / (1 + k)
    return max(centre - half_width, 0.0), min(centre + half_width, 1.0)
