"""Splits rows into groups by one column, and chooses the reference group."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from loe_serve.errors import DataError
from loe_serve.model.columns import Column
from loe_serve.model.values import Floats, Indices, is_missing, number_text, text_form

MAX_GROUPS = 50
MISSING_NAME = "(missing)"
# A column with more distinct numbers than this is taken for a quantity, and not for codes.
_MAX_CODES = 20
_DEFAULT_QUANTILES = (0.2, 0.4, 0.6, 0.8)


@dataclass(frozen=True)
class GroupSpec:
    """A column to compare groups by."""

    column: str
    edges: tuple[float, ...] | None = None
    """The numbers at which new bands start. If it is empty, each value is a group.

    By default, only a column of many distinct numbers is banded, near its quintiles.
    """
    reference: str | None = None
    """The group that the others are compared with, or a number in its band.

    By default it is the largest group whose value is not missing.
    """


@dataclass(frozen=True)
class Groups:
    """Each row's group. Bands are in order, and other groups largest first. Missing is last."""

    column: str
    values: tuple[str | None, ...]
    """The name of each group. None stands for the rows in which the value is missing."""
    codes: Indices
    """Each row's position in `values`."""
    reference: int
    """The reference group's position in `values`."""
    is_reference_chosen: bool = False


def group_name(value: str | None) -> str:
    """A group's name for people to read."""
    return MISSING_NAME if value is None else value


def split(
    spec: GroupSpec,
    cells: Column,
    weights: Floats | None = None,
    special_values: Sequence[float] = (),
) -> Groups:
    """Put each cell of a column in its group. A special value is never put in a band.

    A DataError is raised if there are too many groups, or if the spec does not fit the column.
    """
    texts, codes = _distinct(cells)
    numbers = np.array([_number(text) for text in texts])
    words = [text for text, n in zip(texts, numbers, strict=True) if text and np.isnan(n)]
    numbers[np.isin(numbers, special_values)] = np.nan
    is_number = ~np.isnan(numbers)
    edges = sorted(set(spec.edges or ()))
    if edges and words:
        raise DataError(f"--bands needs numbers, but {spec.column!r} holds {words[0]!r}")
    if spec.edges is None and not words and is_number.sum() > _MAX_CODES:
        edges = _default_edges(spec.column, numbers[codes])
    bands = _band_names(edges)
    if bands:
        for at in np.flatnonzero(is_number):
            texts[at] = bands[np.searchsorted(edges, numbers[at], side="right")]
    sizes = dict.fromkeys(texts, 0.0)
    if len(sizes) > MAX_GROUPS:
        raise DataError(
            f"--group {spec.column!r} has {len(sizes):,} values; the limit is {MAX_GROUPS}"
        )
    for text, size in zip(texts, np.bincount(codes, weights), strict=True):
        sizes[text] += size
    by_size = sorted(sizes, key=lambda value: (value is None, -sizes[value], value or ""))
    values = (*(b for b in bands if b in sizes), *(v for v in by_size if v not in bands))
    positions = np.array([values.index(text) for text in texts], dtype=np.intp)
    reference = by_size[0] if spec.reference is None else _find_reference(spec, values, edges)
    return Groups(
        spec.column, values, positions[codes], values.index(reference), spec.reference is not None
    )


def _distinct(cells: Column) -> tuple[list[str | None], Indices]:
    """The distinct cells as text, and each row's position among them."""
    if cells.dtype == object:
        seen: dict[object, int] = {}
        codes = np.fromiter((seen.setdefault(c, len(seen)) for c in cells), np.intp, len(cells))
        distinct = list(seen)
    else:
        found, codes = np.unique(cells, return_inverse=True)
        distinct = found.tolist()
    texts = [None if is_missing(cell) else text_form(cell) or str(cell) for cell in distinct]
    positions = {text: at for at, text in enumerate(dict.fromkeys(texts))}
    return list(positions), np.array([positions[text] for text in texts], dtype=np.intp)[codes]


def _number(text: str | None) -> float:
    """The finite number that the text spells, or NaN."""
    try:
        number = float(text or "")
    except ValueError:
        return math.nan
    return number if math.isfinite(number) else math.nan


def _default_edges(column: str, numbers: Floats) -> list[float]:
    """Edges near the quintiles, with a warning that says how to choose others."""
    numbers = numbers[~np.isnan(numbers)]
    above_lowest = numbers[numbers > numbers.min()].min()
    quantiles = np.quantile(numbers, _DEFAULT_QUANTILES, method="lower")
    edges = [_shortened(edge, numbers) for edge in np.unique(np.maximum(quantiles, above_lowest))]
    warnings.warn(
        f"--group {column!r} holds many numbers, so it is cut into bands at "
        f"{', '.join(map(number_text, edges))}; choose your own with --bands",
        stacklevel=2,
    )
    return edges


def _shortened(edge: float, numbers: Floats) -> float:
    """Round an edge to the fewest digits, four at least, that leave each number in its band."""
    below = np.count_nonzero(numbers < edge)
    rounded = (float(f"{edge:.{digits}g}") for digits in range(4, 18))
    return next(short for short in rounded if np.count_nonzero(numbers < short) == below)


def _band_names(edges: Sequence[float]) -> list[str]:
    texts = [number_text(edge) for edge in edges]
    if not texts:
        return []
    between = (f"{low} to under {high}" for low, high in pairwise(texts))
    return [f"under {texts[0]}", *between, f"{texts[-1]} and over"]


def _find_reference(
    spec: GroupSpec, values: Sequence[str | None], edges: Sequence[float]
) -> str | None:
    """The group that the spec names, in any case, or the band that holds the number it gives."""
    wanted, names = spec.reference or "", {group_name(value): value for value in values}
    spellings = [wanted, *(name for name in names if name.casefold() == wanted.casefold())]
    if not math.isnan(number := _number(wanted)):
        spellings.append(number_text(number))
        if edges:
            spellings.append(_band_names(edges)[np.searchsorted(edges, number, side="right")])
    for spelling in spellings:
        if spelling in names:
            return names[spelling]
    raise DataError(
        f"--reference: {spec.column!r} has no group {wanted!r}; "
        f"its groups are {', '.join(map(repr, names))}"
    )
