"""A sample as bitsets, so that a rule's rows are an AND and its counts are popcounts.

Rows are sorted into *segments* of one class and like weight (for a regression, like target), each a
whole number of 64-bit words. A set of rows is tallied by one popcount for each segment, times the
segment's mean. Where rows differ within a segment that is approximate, and `exact` adds up the
rows.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loe_serve.model.sample import Sample
from loe_serve.model.values import Floats, Indices
from loe_serve.train.rules.refine.grid import Cells
from loe_serve.train.rules.refine.native import Bits, Ints, entry_point

_TARGET_BANDS = 16
_WEIGHT_BANDS = 4
FEW_ROWS = 2000


class Problem(NamedTuple):
    """A tally has `width` sums: the weight of each class (or of all), then weighted values.

    A regression's values are its outputs and their summed squares. Two classes may have a soft
    label.
    """

    bits: Bits
    """From `first[f]`: the rows below each edge from 0 to `bins[f]`, then in each listed cell."""
    first: Ints
    bins: Ints
    listed: Ints
    cells: NDArray[np.uint8]
    """(features, places): the cell of the row at each bit."""
    everyone: Bits
    segment_ends: Ints
    segment_slots: Ints
    """Where in a tally a segment's weight goes: its class, or 0."""
    segment_weights: Floats
    segment_values: Floats
    row_weights: Floats
    row_values: Floats
    exact: bool
    classes: int
    width: int
    taught: bool
    right_answer: float
    """What a correct label earns, beside its log-likelihood."""
    directions: Ints
    """For each feature, 1 or -1 if the risk must rise or fall with it, and otherwise 0."""
    bad_class: int
    class_weights: Floats


def build_problem(
    sample: Sample,
    grid: Sequence[Cells],
    soft: Floats | None,
    rng: np.random.Generator,
) -> tuple[Problem, Indices]:
    """The problem, and the bit of each row."""
    classes = len(sample.target.classes)
    weights = sample.learning_weights / sample.learning_weights.mean()
    values = np.empty((len(sample), 0)) if classes else _standard_targets(sample)
    slots = sample.y if classes else np.zeros(len(sample), dtype=int)
    if soft is not None:
        values = soft[:, None]
    kinds = slots * _TARGET_BANDS + (_bands(values[:, 0], _TARGET_BANDS) if values.size else 0)
    key = kinds * _WEIGHT_BANDS + _bands(sample.weights, _WEIGHT_BANDS)
    _, one_row, segment = np.unique(key, return_index=True, return_inverse=True)
    counts = np.bincount(segment)
    ends = np.cumsum(-(-counts // 64))
    # Shuffled, so that any few words of a segment are a fair sample of it.
    shuffled = rng.permutation(len(sample))
    order = shuffled[np.argsort(segment[shuffled], kind="stable")]
    places = np.empty(len(sample), dtype=np.intp)
    padding = np.r_[0, ends[:-1]] * 64 - (np.cumsum(counts) - counts)
    places[order] = np.arange(len(sample)) + padding[segment[order]]
    words = int(ends[-1])

    def placed(by_row: NDArray[Any]) -> NDArray[Any]:
        spread = np.zeros((words * 64, *by_row.shape[1:]), dtype=by_row.dtype)
        spread[places] = by_row
        return spread

    first = np.cumsum([0, *(len(cells) + 1 for cells in grid)])
    segment_weights = np.bincount(segment, weights)
    segment_values = np.zeros((len(counts), values.shape[1]))
    np.add.at(segment_values, segment, values * weights[:, None])
    problem = Problem(
        bits=np.zeros((first[-1], words), dtype=np.uint64),
        first=first,
        bins=np.array([cells.bins for cells in grid]),
        listed=np.array([len(cells.groups) for cells in grid]),
        cells=np.array([placed(cells.of(sample.columns[cells.feature.name])) for cells in grid]),
        everyone=as_bits(places, words),
        segment_ends=ends,
        segment_slots=slots[one_row].astype(np.int64),
        segment_weights=segment_weights / counts,
        segment_values=segment_values / segment_weights[:, None],
        row_weights=placed(weights),
        row_values=placed(values),
        exact=not classes or not np.array_equal(weights, weights[one_row][segment]),
        classes=classes,
        width=max(classes, 1) + values.shape[1],
        taught=soft is not None,
        # On few rows a count of right answers is mostly noise, and the likelihood must lead.
        right_answer=1.0 if len(sample) < FEW_ROWS else 3.0,
        directions=np.array([cells.feature.direction for cells in grid]),
        bad_class=sample.target.bad_class or 0,
        class_weights=np.array(sample.target.class_weights, dtype=float),
    )
    _fill_bits(problem, places)
    return problem, places


def as_bits(places: Indices, words: int) -> Bits:
    flags = np.zeros(words * 64, dtype=bool)
    flags[places] = True
    return np.packbits(flags, bitorder="little").view("<u8")


def _standard_targets(sample: Sample) -> Floats:
    # One scale for all outputs keeps the order of the rules' summed variances.
    totals = sample.target.totals
    standard = (sample.y - totals.means) / (np.sqrt(sum(totals.variances)) or 1.0)
    return np.column_stack([standard, (standard**2).sum(axis=1)])


def _bands(values: Floats, most: int) -> Indices:
    distinct, positions = np.unique(values, return_inverse=True)
    if len(distinct) <= most:
        return positions
    # Bands of equal rows, made narrower in the tails, where values lie far apart.
    shares = (1 - np.cos(np.linspace(0, np.pi, most + 1)[1:-1])) / 2
    return np.searchsorted(np.quantile(values, shares), values)


@entry_point
def _fill_bits(problem: Problem, places: Indices) -> None:
    for feature in range(len(problem.bins)):
        first = problem.first[feature]
        for place in places:
            own = first + 1 + problem.cells[feature, place]
            problem.bits[own, place >> 6] |= np.uint64(1) << np.uint64(place & 63)
        for edge in range(first + 1, first + 1 + problem.bins[feature]):
            for word in range(problem.bits.shape[1]):
                problem.bits[edge, word] |= problem.bits[edge - 1, word]
