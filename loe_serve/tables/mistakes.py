"""Finds what would be learned from without complaint, but is probably a slip in the file."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import combinations

import numpy as np

from loe_serve.errors import DataError
from loe_serve.tables.cells import Column

# A label this rare, in rows and against the commonest, may be a slip.
_RARE_ROWS = 5
_RARE_RATIO = 20
_LABELS_COMPARED = 50
_FEWEST_SUMMED = 8


def doubtful_label(column: Column, labels: np.ndarray) -> str | None:
    """A warning about a label that looks like another, or that hardly occurs."""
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
        f"if it is a slip, mend it or declare it with --missing {label!r}"
    )


def _is_misspelling(one: str, other: str) -> bool:
    """The same characters in any order, or one more. Numbered labels differ on purpose."""
    if min(len(one), len(other)) < 4 or re.findall(r"\d+", one) != re.findall(r"\d+", other):
        return False
    ours, theirs = Counter(one), Counter(other)
    return ((ours - theirs) + (theirs - ours)).total() <= 1


def refuse_totals(columns: Iterable[np.ndarray], last_row: int) -> None:
    """Refuses a last row that holds the sums of two columns, or of half of them."""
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
