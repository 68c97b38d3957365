"""Keeps false alarms rare when many things are tested at once. It needs no statistics library."""

from collections.abc import Sequence

FALSE_ALARM_RATE = 0.05
"""The most often that one family of tests, such as those of all the rules, fails by chance."""


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values by Holm's method, and keep their order.

    Of n values, the smallest is multiplied by n, the next by n - 1, and so on. No result is above
    1, or below that of a smaller value.
    """
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, at in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[at])
        adjusted[at] = min(highest, 1.0)
    return adjusted
