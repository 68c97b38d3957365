"""Finds likely mistakes in a training file that would otherwise give a wrong model silently."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import combinations

import numpy as np

from loe_serve.errors import DataError
from loe_serve.tables.raw import RawColumn

# A label is rare if it is in at most this many rows, and the commonest label is at least this many
# times as frequent.
_RARE_ROWS = 5
_RARE_RATIO = 20
_LABELS_COMPARED = 50
# A column is checked for a total only if it has more non-zero numbers than this.
_FEWEST_SUMMED = 8


def doubtful_label(column: RawColumn, labels: np.ndarray) -> str | None:
    """Return a warning if one of the target's labels looks like another, or hardly occurs."""
    counts = Counter(labels.tolist())
    most, (label, rows) = max(counts.values()), counts.most_common()[-1]
    doubt = f"is in only {rows} of the rows" if rows <= min(_RARE_ROWS, most / _RARE_RATIO) else ""
    for (usual, _), (other, _) in combinations(counts.most_common(_LABELS_COMPARED), 2):
        if _is_misspelling(usual, other):
            label, doubt = other, f"looks like {usual!r}"
    if not doubt:
        return None
    return (
        f"column {column.name!r}: the label {label!r} {doubt} (the first is row "
        f"{column.rows[(labels == label).argmax()]}), and becomes a class of its own; "
        f"if it is a mistake, correct it or declare it with --missing {label!r}"
    )


def _is_misspelling(one: str, other: str) -> bool:
    """Whether two labels have the same characters in any order, apart from at most one extra.

    Short labels, and labels with different numbers in them, are taken to differ on purpose.
    """
    if min(len(one), len(other)) < 4 or re.findall(r"\d+", one) != re.findall(r"\d+", other):
        return False
    ours, theirs = Counter(one), Counter(other)
    return ((ours - theirs) + (theirs - ours)).total() <= 1


def refuse_totals(columns: Iterable[np.ndarray], last_row: int) -> None:
    """Raise a DataError if the last row is a row of totals.

    It is one if it holds the sum of the rows above in at least two columns of numbers, or in at
    least half of them.
    """
    sums = [
        np.isclose(column[-1], np.nansum(column[:-1]), rtol=1e-4, atol=0)
        and abs(column[-1]) > 2 * np.nanmax(np.abs(column[:-1]))
        for column in columns
        if column.dtype.kind in "if" and np.count_nonzero(np.abs(column) > 0) > _FEWEST_SUMMED
    ]
    if sums and (sum(sums) > 1 or 2 * sum(sums) >= len(sums)):
        raise DataError(
            f"row {last_row} holds the totals of the rows above it; "
            f"leave it out with --skip-row {last_row}"
        )
