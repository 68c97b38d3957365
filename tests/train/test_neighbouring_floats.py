"""A formula's rounding errors give values that no other float lies between."""

import math

import pytest

from loe_serve.train.additive.prebins import roundest
from loe_serve.train.thresholds import shortest_threshold


@pytest.mark.parametrize("threshold", [shortest_threshold, roundest])
def test_a_threshold_parts_two_neighbouring_floats(threshold):
    for hundredths in range(1, 60):
        low = hundredths / 100
        for _ in range(3):
            high = math.nextafter(low, math.inf)
            assert threshold(low, high) == low
            low = high
