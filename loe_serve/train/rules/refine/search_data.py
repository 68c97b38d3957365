"""Stores the training rows as bitsets, so that the search can count a rule's rows quickly.

Each row has a *position*: one bit in an array of 64-bit words. A set of rows is such an array, so
the rows that a rule matches are the bitwise AND of the rows of its clauses.

The rows are sorted into *blocks*, each of which starts at a new word. The rows of a block have the
same class, a similar weight, and a similar target or soft label. To tally a set of rows, the search
counts its bits in each block and multiplies the count by the block's average row. That is only
approximate if the rows of a block differ. When `SearchData.exact` is set, it adds them one by one.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loe_serve.model.sample import Sample
from loe_serve.model.values import Floats, Indices
from loe_serve.train.rules.refine.grid import FeatureGrid
from loe_serve.train.rules.refine.native import Bits, Ints, entry_point

_TARGET_BANDS = 16
_WEIGHT_BANDS = 4
FEW_ROWS = 2000
"""A sample with fewer rows than this is small, and the search guards more against its noise."""


class SearchData(NamedTuple):
    """The training rows in the form that the compiled search reads.

    A *tally* of some rows is an array of `tally_width` sums:

    - for a classifier, the weight of each class and then, with soft labels, `sum(weight * label)`;
    - for a regression, `sum(weight)`, then `sum(weight * y)` for each standardised target, and
      last `sum(weight * y ** 2)` over all targets.

    The sums after the weights are the tally's *values*.
    """

    cell_rows: Bits
    """(bitsets, words). Each feature has one bitset for each edge, with all rows below that edge,
    and then one for each listed cell."""
    first_bitset: Ints
    """Where each feature's bitsets start in `cell_rows`."""
    bin_counts: Ints
    """The number of bins of each feature. A category has none."""
    listed_counts: Ints
    """The number of listed cells of each feature."""
    extra_values: Ints
    """For each feature, how many values beyond one share its last listed cell."""
    bitset_shares: Floats
    """The share of all rows that each bitset in `cell_rows` holds."""
    row_cells: NDArray[np.uint8]
    """(features, positions): the cell that each row falls in."""
    all_rows: Bits
    """The positions that hold a row. The others pad a block to a whole number of words."""
    block_ends: Ints
    """The word after the last of each block."""
    block_classes: Ints
    """The class of each block's rows, and so the place of their weight in a tally; else 0."""
    block_weights: Floats
    """The mean weight of a row in each block."""
    block_values: Floats
    """(blocks, values): the weighted mean of each block's values."""
    row_weights: Floats
    """The weight at each position, including the class weight. The rows' mean is 1."""
    row_values: Floats
    """(positions, values)."""
    exact: bool
    """Whether tallies add up single rows, which is slower than using the blocks' means."""
    classes: int
    """The number of classes, or 0 for a regression."""
    tally_width: int
    has_soft_labels: bool
    accuracy_reward: float
    """What a correctly labelled row adds to the score, on top of its log-likelihood."""
    directions: Ints
    """For each feature, 1 or -1 if the risk must rise or fall with it, and otherwise 0."""
    bad_class: int
    class_weights: Floats


def build_search_data(
    sample: Sample,
    grids: Sequence[FeatureGrid],
    soft_labels: Floats | None,
    rng: np.random.Generator,
) -> tuple[SearchData, Indices]:
    """Lay a sample out as bitsets. Returns the result, and the position of each row in it."""
    classes = len(sample.target.classes)
    weights = sample.learning_weights / sample.learning_weights.mean()
    labels = sample.y if classes else np.zeros(len(sample), dtype=int)
    values = np.empty((len(sample), 0)) if classes else _standard_targets(sample)
    if soft_labels is not None:
        values = soft_labels[:, None]

    key = labels * _TARGET_BANDS + (_bands(values[:, 0], _TARGET_BANDS) if values.size else 0)
    key = key * _WEIGHT_BANDS + _bands(sample.weights, _WEIGHT_BANDS)
    _, first_rows, blocks = np.unique(key, return_index=True, return_inverse=True)
    positions, block_ends = _lay_out(blocks, rng)
    words = int(block_ends[-1])

    def by_position(by_row: NDArray[Any]) -> NDArray[Any]:
        spread = np.zeros((words * 64, *by_row.shape[1:]), dtype=by_row.dtype)
        spread[positions] = by_row
        return spread

    first_bitset = np.cumsum([0, *(len(grid) + 1 for grid in grids)])
    weight_sums = np.bincount(blocks, weights)
    value_sums = np.zeros((len(block_ends), values.shape[1]))
    np.add.at(value_sums, blocks, values * weights[:, None])
    row_cells = [by_position(grid.indices(sample.columns[grid.feature.name])) for grid in grids]
    data = SearchData(
        cell_rows=np.zeros((first_bitset[-1], words), dtype=np.uint64),
        first_bitset=first_bitset,
        bin_counts=np.array([grid.bin_count for grid in grids]),
        listed_counts=np.array([len(grid.listed_cells) for grid in grids]),
        extra_values=np.array([grid.extra_values for grid in grids]),
        bitset_shares=np.zeros(first_bitset[-1]),
        row_cells=np.array(row_cells),
        all_rows=as_bits(positions, words),
        block_ends=block_ends,
        block_classes=labels[first_rows].astype(np.int64),
        block_weights=weight_sums / np.bincount(blocks),
        block_values=value_sums / weight_sums[:, None],
        row_weights=by_position(weights),
        row_values=by_position(values),
        exact=not classes or not np.array_equal(weights, weights[first_rows][blocks]),
        classes=classes,
        tally_width=max(classes, 1) + values.shape[1],
        has_soft_labels=soft_labels is not None,
        # On few rows the number of correct labels is mostly noise, so it counts for less.
        accuracy_reward=1.0 if len(sample) < FEW_ROWS else 3.0,
        directions=np.array([grid.feature.direction for grid in grids]),
        bad_class=sample.target.bad_class or 0,
        class_weights=np.array(sample.target.class_weights, dtype=float),
    )
    _fill_cell_rows(data, positions)
    for grid, first, cells in zip(grids, first_bitset, row_cells, strict=False):
        shares = np.bincount(cells[positions], minlength=len(grid)) / len(sample)
        shares[: grid.bin_count] = shares[: grid.bin_count].cumsum()
        data.bitset_shares[first + 1 : first + 1 + len(grid)] = shares
    return data, positions


def as_bits(positions: Indices, words: int) -> Bits:
    """The bitset of the rows at these positions."""
    flags = np.zeros(words * 64, dtype=bool)
    flags[positions] = True
    return np.packbits(flags, bitorder="little").view("<u8")


def _lay_out(blocks: Indices, rng: np.random.Generator) -> tuple[Indices, Ints]:
    """Given each row's block, choose its position. Also returns where each block's words end."""
    counts = np.bincount(blocks)
    block_ends = np.cumsum((counts + 63) // 64)
    # Shuffle within each block, so that any few of its words are a fair sample of its rows.
    shuffled = rng.permutation(len(blocks))
    order = shuffled[np.argsort(blocks[shuffled], kind="stable")]
    padding_before = np.r_[0, block_ends[:-1]] * 64 - (np.cumsum(counts) - counts)
    positions = np.empty(len(blocks), dtype=np.intp)
    positions[order] = np.arange(len(blocks)) + padding_before[blocks[order]]
    return positions, block_ends


def _standard_targets(sample: Sample) -> Floats:
    """A regression's values: each standardised target, and then the sum of their squares."""
    # All targets share one scale, so that rules rank by summed variance as they do in service.
    totals = sample.target.totals
    standard = (sample.y - totals.means) / (np.sqrt(sum(totals.variances)) or 1.0)
    return np.column_stack([standard, (standard**2).sum(axis=1)])


def _bands(values: Floats, max_bands: int) -> Indices:
    """Group similar values into at most `max_bands` bands, and return each value's band."""
    distinct, ranks = np.unique(values, return_inverse=True)
    if len(distinct) <= max_bands:
        return ranks
    # The bands in the tails get fewer rows, because values there lie far apart.
    shares = (1 - np.cos(np.linspace(0, np.pi, max_bands + 1)[1:-1])) / 2
    return np.searchsorted(np.quantile(values, shares), values)


@entry_point
def _fill_cell_rows(data: SearchData, positions: Indices) -> None:
    """Set each row's bit in its cell, then accumulate the bins into the rows below each edge."""
    for feature in range(len(data.bin_counts)):
        first = data.first_bitset[feature]
        for position in positions:
            bitset = first + 1 + data.row_cells[feature, position]
            data.cell_rows[bitset, position >> 6] |= np.uint64(1) << np.uint64(position & 63)
        for edge in range(first + 1, first + 1 + data.bin_counts[feature]):
            for word in range(data.cell_rows.shape[1]):
                data.cell_rows[edge, word] |= data.cell_rows[edge - 1, word]
