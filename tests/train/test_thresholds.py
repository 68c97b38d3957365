import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loe_serve.train.thresholds import shortest_threshold


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (59, 60, 59),
        (0, 1, 0),
        (-1, 0, -1),
        (-0.3, 0.2, 0),
        (3, 6, 4),
        (4980, 5300, 5000),
        (0.12, 0.19, 0.15),
        (0.1, 0.2, 0.1),
        (0.123, 0.31, 0.2),
        (16777216, 16777217, 16777216),
        (0.1, math.nextafter(0.1, 1), 0.1),
        (-1e308, 1e308, 0),
    ],
)
def test_known_thresholds(low, high, expected):
    assert repr(shortest_threshold(low, high)) == repr(float(expected))


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=2, unique=True)
)
def test_a_threshold_parts_its_neighbours(pair):
    low, high = sorted(pair)
    assert low <= shortest_threshold(low, high) < high
