"""Changes the bins of one characteristic. Each function returns a new, uncounted one."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise

import numpy as np

from loe_serve.errors import DataError
from loe_serve.lending.review.thresholds import with_thresholds
from loe_serve.model.cells import Cells
from loe_serve.model.clauses import Clause, all_seen
from loe_serve.model.features import Feature
from loe_serve.model.sample import Sample
from loe_serve.model.scorecard.cards import Bin, Characteristic
from loe_serve.model.values import Floats, Value, number_text

_FIRST_RANGES = 5
# In a new characteristic, categories with a smaller share of the rows have one bin between them.
_RARE_CATEGORY = 0.02


def read_value(feature: Feature, value: Value) -> Value:
    """Type a value that names a bin. A number may be given as text, as a flag gives it."""
    if feature.is_number and isinstance(value, str):
        try:
            value = float(value)
        except ValueError:
            raise DataError(
                f"{feature.name!r} is a number, so name its bin by a number or by missing, "
                f"not {value!r}"
            ) from None
        if math.isnan(value):
            raise DataError(f"write missing, not NaN, for a missing {feature.name!r}")
    return feature.read(value)


def position_of(own: Characteristic, feature: Feature, value: Value) -> int | None:
    """The position of the bin that holds a value, or None if no bin does."""
    return next((at for at, one in enumerate(own.bins) if one.clause.holds(feature, value)), None)


def range_positions(own: Characteristic) -> list[int]:
    """The positions of the bins that hold a range, from the lowest range to the highest."""
    lows = {at: one.clause.range.low for at, one in enumerate(own.bins) if one.clause.range}
    return sorted(lows, key=lows.__getitem__)


def with_bins(own: Characteristic, bins: Iterable[Bin]) -> Characteristic:
    """The characteristic with these bins: the ranges in order, then the others. Empty ones go."""
    kept = [one for one in bins if not one.clause.is_empty]
    kept.sort(key=lambda one: one.clause.range.low if one.clause.range else math.inf)
    return replace(own, bins=tuple(kept))


def average_points(bins: Sequence[Bin], rows: Sample) -> int:
    """The bins' average points over their rows, by sample weight and rounded."""
    weights = np.array([rows.weights[one.clause.mask(rows.columns)].sum() for one in bins])
    mean = np.average([one.points for one in bins], weights=weights if weights.any() else None)
    return round(round(float(mean), 6))


def moved(
    own: Characteristic, feature: Feature, new_value: Callable[[float], float], *, may_empty: bool
) -> Characteristic:
    """Pass each threshold through `new_value`. With `may_empty`, a range that closes is dropped."""
    bins = []
    for one in own.bins:
        clause = with_thresholds(one.clause, new_value)
        if clause.range and clause.range.low >= clause.range.high:
            if not may_empty:
                raise DataError(
                    f"the edit leaves the bin {one.clause.text(feature)!r} an empty range; "
                    "merge it with its neighbour instead"
                )
            clause = replace(clause, range=None)
        bins.append(replace(one, clause=clause))
    return own if tuple(bins) == own.bins else with_bins(own, bins)


def merged(own: Characteristic, positions: Iterable[int], rows: Sample) -> Characteristic:
    """Join some bins into one, which gets their average points."""
    chosen = with_bins(own, (own.bins[at] for at in sorted(set(positions)))).bins
    if len(chosen) < 2:
        return own

    def union(first: Clause, second: Clause) -> Clause:
        if both := first.union(second):
            return both
        texts = [clause.text(rows.columns.features[own.feature]) for clause in (first, second)]
        raise DataError(
            f"the bins {texts[0]!r} and {texts[1]!r} are not neighbours; "
            "give a value from each bin between them too"
        )

    joined = Bin(reduce(union, (one.clause for one in chosen)), average_points(chosen, rows))
    others = [one for one in own.bins if one not in chosen[1:]]
    return with_bins(own, (joined if one == chosen[0] else one for one in others))


def split(own: Characteristic, feature: Feature, values: Sequence[Value]) -> Characteristic:
    """Cut ranges at the ordinary numbers, and take the other values out of their bins.

    Values taken from one bin stay together. The codes and missing of a range that is cut stay with
    its lower part.
    """
    cuts = [v for v in values if isinstance(v, float) and v not in feature.special_values]
    bins = []
    for one in own.bins:
        cells = Cells(feature, [*one.clause.thresholds, *cuts])
        inside = cells.holding(one.clause)
        ranges = [[cell] for cell in inside if cell < len(cells.ranges)] or [[]]
        listed = set(inside) & set(cells.listed.values())
        taken = listed & {cells.listed.get(value) for value in values}
        groups = [[*ranges[0], *(listed - taken)], *ranges[1:], list(taken)]
        bins += [Bin(cells.clause(group), one.points) for group in groups if group]
    return own if len(bins) == len(own.bins) else with_bins(own, bins)


def with_points(own: Characteristic, position: int, points: int) -> Characteristic:
    """Set the points of one bin."""
    bins = list(own.bins)
    bins[position] = replace(bins[position], points=points)
    return replace(own, bins=tuple(bins))


def first_bins(feature: Feature, cuts: Sequence[float], rows: Sample) -> Characteristic:
    """The bins of a new characteristic, all with 0 points.

    A number is cut at `cuts`, or else near its quintiles. Missing, each special code and each
    category has a bin of its own, except that rare categories share one.
    """
    column, seen = rows.columns[feature.name], all_seen(feature)
    if cuts and not seen.range:
        raise DataError(f"{feature.name!r} holds no ordinary numbers, so it takes no cuts")
    if seen.range and not cuts:
        cuts = _quintiles(column[feature.ordinary(column)])
    cells = Cells(feature, map(float, cuts))
    shares = np.bincount(cells.indices(column), minlength=len(cells)) / len(rows)
    rare = [cell for name in seen.categories if shares[cell := cells.listed[name]] < _RARE_CATEGORY]
    groups = [*([cell] for cell in cells.holding(seen) if cell not in rare), rare]
    bins = (Bin(cells.clause(group), 0) for group in groups)
    return with_bins(Characteristic(feature.name, ()), bins)


def equal_neighbours(own: Characteristic) -> list[tuple[int, int]]:
    """The positions of each pair of neighbouring ranges that earn the same points."""
    order = range_positions(own)
    pairs = pairwise(order)
    return [(low, high) for low, high in pairs if own.bins[low].points == own.bins[high].points]


def value_text(value: Value) -> str:
    """A value that names a bin, for a message."""
    if value is None:
        return "a missing value"
    return repr(value) if isinstance(value, str) else number_text(value)


def middle_cut(values: Floats) -> float | None:
    """A round cut near the median with values on both sides, or None if all values are equal."""
    below_top = values[values < values.max(initial=-math.inf)]
    if not len(below_top):
        return None
    exact = float(min(np.quantile(values, 0.5, method="lower"), below_top.max()))
    short = _shortest(exact, values)
    return short if values.min() <= short < values.max() else exact


def _quintiles(values: Floats) -> list[float]:
    """Round cuts near the quintiles, each with values on both sides."""
    if not len(values):
        return []
    exact = np.quantile(values, np.arange(1, _FIRST_RANGES) / _FIRST_RANGES, method="lower")
    cuts = {_shortest(float(cut), values) for cut in exact}
    return sorted(cut for cut in cuts if values.min() <= cut < values.max())


def _shortest(cut: float, values: Floats) -> float:
    """The cut with the fewest digits that moves at most 2% of the values to its other side."""
    below = np.mean(values <= cut)
    shorter = (float(f"{cut:.{digits}g}") + 0.0 for digits in range(1, 16))
    return next((own for own in shorter if abs(np.mean(values <= own) - below) <= 0.02), cut)
