"""The numeric encoding that distances and linear experts share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from loe_serve.model.clauses import Clause
from loe_serve.model.columns import Columns
from loe_serve.model.values import Floats

_CHUNK_CELLS = 1 << 18


@dataclass(frozen=True)
class Term:
    """One column of the encoding.

    With an `indicator` it is 1 where that clause holds, and 0 elsewhere. Otherwise it is the
    feature's value, with the `median` in place of a missing or special one.
    """

    feature: str
    indicator: Clause | None = None
    median: float = 0.0


@dataclass(frozen=True)
class Vector:
    """One row of a stored matrix."""

    values: tuple[float, ...]


def vectors(matrix: Floats) -> tuple[Vector, ...]:
    return tuple(Vector(tuple(row)) for row in matrix.tolist())


def encode(terms: Sequence[Term], columns: Columns) -> Floats:
    """Encode a table as a matrix (rows, terms). A feature that the table lacks takes its median."""
    matrix = np.empty((len(terms), len(columns)))
    for position, term in enumerate(terms):
        if term.feature not in columns.features:
            matrix[position] = term.median
        elif term.indicator:
            matrix[position] = term.indicator.mask(columns)
        else:
            column = columns[term.feature]
            ordinary = columns.features[term.feature].ordinary(column)
            matrix[position] = np.where(ordinary, column, term.median)
    return matrix.T


def ordered_sum(parts: Floats) -> Floats:
    """Sum the last axis from first to last, so that every runtime rounds alike.

    numpy's `sum` and `@` choose their own order of additions, which changes the last bits.
    """
    if not parts.shape[-1]:
        return np.zeros(parts.shape[:-1])
    return np.cumsum(parts, axis=-1)[..., -1]


def row_chunks(matrix: Floats, copies: int) -> list[Floats]:
    """Split the rows into pieces that are still small when each is repeated `copies` times."""
    step = max(1, _CHUNK_CELLS // max(1, matrix.shape[1] * copies))
    return [matrix[start : start + step] for start in range(0, max(1, len(matrix)), step)]


def ordered_dot(matrix: Floats, axes: Floats) -> Floats:
    """`matrix @ axes.T`, with each sum in column order."""
    pieces = row_chunks(matrix, len(axes))
    return np.concatenate([ordered_sum(piece[:, None, :] * axes) for piece in pieces])
