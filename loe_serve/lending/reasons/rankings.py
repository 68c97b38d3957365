"""The features behind the decisions of a whole table, in order of importance."""

from collections.abc import Generator, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from loe_serve.lending.reasons.results import ReasonBasis
from loe_serve.model.values import Flags, Indices

_Result = TypeVar("_Result")

Steps: TypeAlias = Generator[None, None, _Result]
"""Long work that yields now and then, so that a server can answer other calls in between."""

NO_ENTRY = -1
"""Fills the end of a row that is shorter than its matrix is wide."""


def finish(steps: Steps[_Result]) -> _Result:
    """Run work to its end without a pause, and return its result."""
    try:
        while True:
            next(steps)
    except StopIteration as end:
        result: _Result = end.value
        return result


class Ranking(NamedTuple):
    """For each row, the features that prevent approval. A row with none needs its own search."""

    names: Sequence[str]
    order: Indices
    """Positions in `names`, the most important first, of shape (rows, names)."""
    basis: ReasonBasis


def packed_left(entries: Indices, kept: Flags) -> Indices:
    """Move each row's kept entries to its start, in order, and fill the rest with NO_ENTRY."""
    packed = np.full(entries.shape, NO_ENTRY)
    packed[np.arange(entries.shape[1]) < kept.sum(axis=1, keepdims=True)] = entries[kept]
    return packed
