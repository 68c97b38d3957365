"""The arithmetic of the population stability index (PSI). It needs no statistics library."""

import math
from collections.abc import Sequence

_ROWS_IN_AN_EMPTY_BIN = 0.5


def psi(expected: Sequence[int], observed: Sequence[int]) -> float | None:
    """The PSI between two samples, given their rows in each bin, or None if one has no rows."""
    return sum(psi_terms(expected, observed)) if any(expected) and any(observed) else None


def psi_terms(expected: Sequence[int], observed: Sequence[int]) -> list[float]:
    """Give each bin's term of the PSI between two samples. The PSI is the sum of the terms.

    `expected` and `observed` hold the rows in each bin, and each must have at least one row. With
    e and o as a bin's shares of the two samples, its term is::

        (o - e) * ln(o / e)

    A bin that is empty in both samples adds nothing. A bin that is empty in one counts as half a
    row there, because the logarithm needs a share above zero.
    """
    expected_total, observed_total = sum(expected), sum(observed)
    return [
        _term(expected_rows, expected_total, observed_rows, observed_total)
        for expected_rows, observed_rows in zip(expected, observed, strict=True)
    ]


def _term(
    expected_rows: int, expected_total: int, observed_rows: int, observed_total: int
) -> float:
    if not expected_rows and not observed_rows:
        return 0.0
    expected, observed = expected_rows / expected_total, observed_rows / observed_total
    # Half a row of a small sample can be a larger share than a rare bin has of a large sample.
    # Cap it at the other share, or a bin that became empty would seem to have grown.
    expected = expected or min(_ROWS_IN_AN_EMPTY_BIN / expected_total, observed)
    observed = observed or min(_ROWS_IN_AN_EMPTY_BIN / observed_total, expected)
    return (observed - expected) * math.log(observed / expected)
