"""Counts, on the training rows, how much each value tells against an applicant.

The result is stored in the policy. Reasons are ordered by it, and advice follows its trends.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from loe_serve.model.cells import Cells
from loe_serve.model.columns import Columns
from loe_serve.model.features import Feature
from loe_serve.model.model import Model
from loe_serve.model.policy import ACTION_POSITION, Action, Evidence
from loe_serve.model.sample import Sample
from loe_serve.model.values import Floats, Indices

_ROWS_PER_RANGE, _FEWEST_RANGES, _MOST_RANGES = 100, 4, 20
# Each cell's bad rate is drawn toward the book's, as if it also held this many average rows.
_PRIOR_ROWS = 20.0
# A trend is plain if it is this many standard errors from none, and if a curve that only rises or
# only falls leaves no more than this share of the differences between cells, beyond their noise.
_PLAIN_STANDARD_ERRORS = 3.0
_UNEXPLAINED_SHARE = 0.2


class _CountedRows(NamedTuple):
    """The rows that evidence is counted on."""

    columns: Columns
    weights: Floats
    """They average 1."""
    bad_weights: Floats
    """The `weights`, with 0 for each good row."""
    approved: Indices


def with_evidence(model: Model, sample: Sample) -> Model:
    """Store in the model's policy the evidence of each used feature, and turn on its use."""
    if model.policy is None:
        return model
    decided = model.decide_table(sample.columns)
    actions = model.policy_engine.positions(
        sample.columns, decided.risks, decided.partial, decided.fixed_actions
    )
    approved = np.flatnonzero(actions == ACTION_POSITION[Action.APPROVE])
    if not len(approved):
        approved = np.arange(len(sample))  # with nobody approved, the whole book is the yardstick
    weights = sample.weights / sample.weights.mean()
    counted = _CountedRows(
        sample.columns, weights, weights * (sample.y == model.target.bad_class), approved
    )
    evidence = tuple(_evidence(model, feature, counted) for feature in model.used)
    if model.scorecard:  # its points already say how much each value counts
        evidence = tuple(Evidence(own.feature, own.trend) for own in evidence if own.trend)
    return replace(model, policy=replace(model.policy, weighs_reasons=True, evidence=evidence))


def _evidence(model: Model, feature: Feature, counted: _CountedRows) -> Evidence:
    column = counted.columns[feature.name]
    cells, median = Cells(feature), None
    if feature.is_number:
        cells, median = _number_cells(model, feature, counted)
        cell_of_row = cells.indices(column)
    else:
        # The policy may have added categories since the rows were read, which shifts their codes.
        as_read = Cells(counted.columns.features[feature.name])
        cell_of_row = np.array([*map(cells.index, as_read.listed)])[as_read.indices(column)]
    rows = np.bincount(cell_of_row, counted.weights, len(cells)).astype(float)
    bads = np.bincount(cell_of_row, counted.bad_weights, len(cells)).astype(float)
    in_order = [*range(len(cells.ranges)), *map(cells.index, feature.order)]
    trend = plain_trend(rows[in_order], bads[in_order])

    book_rate = (bads.sum() + 0.5) / (rows.sum() + 1)
    rates = (bads + _PRIOR_ROWS * book_rate) / (rows + _PRIOR_ROWS)
    if direction := feature.direction or trend:
        # A cell with few rows must not drag its neighbours toward the book's rate.
        rates[in_order] = _monotone(rates[in_order], rows[in_order] + 1e-6, direction)
    log_odds = np.log(rates / (1 - rates))
    if direction and median is not None:
        yardstick = log_odds[cells.index(median)]
    else:
        yardstick = _median(
            log_odds, np.bincount(cell_of_row[counted.approved], minlength=len(cells))
        )
    against = (log_odds - yardstick).round(4) + 0.0  # adding 0.0 turns -0.0 into 0.0
    return Evidence(feature.name, trend, tuple(cells.thresholds), tuple(against.tolist()))


def _median(values: Floats, counts: Indices) -> float:
    """The median of some values, each repeated as often as `counts` says."""
    order = np.argsort(values)
    running = counts[order].cumsum()
    middle = np.searchsorted(running, [(running[-1] - 1) // 2, running[-1] // 2], side="right")
    return float(values[order[middle]].mean())


def _lower_quantiles(ordered: Floats, shares: Floats) -> list[float]:
    """The quantiles of sorted values. One that falls between two values takes the lower."""
    quantiles: list[float] = ordered[np.floor((len(ordered) - 1) * shares).astype(int)].tolist()
    return quantiles


def _number_cells(
    model: Model, feature: Feature, counted: _CountedRows
) -> tuple[Cells, float | None]:
    """A number's cells, and the median of the approved applicants if any has an ordinary value.

    The cuts are at quantiles, at the model's own thresholds and at that median.
    """
    values = counted.columns.sorted_numbers(feature.name)
    if not len(values):
        return Cells(feature), None
    of_approved = counted.columns[feature.name][counted.approved]
    of_approved = np.sort(of_approved[feature.ordinary(of_approved)])
    ranges = min(max(len(values) // _ROWS_PER_RANGE, _FEWEST_RANGES), _MOST_RANGES)
    cuts = _lower_quantiles(values, np.arange(1, ranges) / ranges)
    clauses = (clause for group in model.predictor.conditions for clause in group)
    cuts += Cells.cut_by(feature, clauses).thresholds
    median = float(of_approved[(len(of_approved) - 1) // 2]) if len(of_approved) else None
    cuts += [] if median is None else [median]
    lowest, highest = values[0], values[-1]
    return Cells(feature, (cut + 0.0 for cut in cuts if lowest <= cut < highest)), median


def plain_trend(rows: Floats, bads: Floats) -> int:
    """1 if the bad rate plainly rises along these cells, -1 if it plainly falls, or else 0."""
    rows, bads = rows[rows > 0], bads[rows > 0]
    if len(rows) < 2 or not 0 < (rate := bads.sum() / rows.sum()) < 1:
        return 0
    rates, variance = bads / rows, rate * (1 - rate)
    # The Cochran-Armitage test, with each cell scored by the middle rank of its rows.
    ranks = rows.cumsum() - rows / 2 - rows.sum() / 2
    errors = (ranks * (bads - rows * rate)).sum() / np.sqrt(variance * (rows * ranks**2).sum())
    if abs(errors) < _PLAIN_STANDARD_ERRORS:
        return 0
    direction = 1 if errors > 0 else -1
    differences = (rows * (rates - rate) ** 2).sum() / variance - (len(rows) - 1)  # less noise
    curve = _monotone(rates, rows, direction)
    unexplained = (rows * (rates - curve) ** 2).sum() / variance
    # Each step of the curve takes up one cell's noise, and the rest is left over by chance.
    noise = len(rows) - len(np.unique(curve))
    return direction if unexplained - noise <= _UNEXPLAINED_SHARE * differences else 0


def _monotone(values: Floats, weights: Floats, direction: int) -> Floats:
    """The closest sequence that only rises (direction 1) or only falls (-1).

    Neighbours that are the wrong way round are pooled into their weighted mean.
    """
    pools: list[tuple[float, float, int]] = []
    for mean, weight in zip(values.tolist(), weights.tolist(), strict=True):
        size = 1
        while pools and (mean - pools[-1][0]) * direction < 0:
            other_mean, other_weight, other_size = pools.pop()
            mean = (mean * weight + other_mean * other_weight) / (weight + other_weight)
            weight, size = weight + other_weight, size + other_size
        pools.append((mean, weight, size))
    return np.repeat([pool[0] for pool in pools], [pool[2] for pool in pools])
