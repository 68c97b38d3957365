"""The points that a scorecard gives for its features, as ONNX nodes.

These nodes are most of a scorecard's graph, and memory limits their speed. So a number's bin is
found with bool tensors, which are a quarter of the size of the smallest integers that every
onnxruntime can add. The bin then indexes a table of points, which has a row for each card.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from loe_exporters.onnx.features import FeatureTensors
from loe_exporters.onnx.graph import Graph
from loe_serve.model.cells import NEW_CATEGORY, Cells
from loe_serve.model.scorecard.cards import Card, Characteristic

_BYTE = 8

Points = NDArray[np.int64]


class _BitTable(NamedTuple):
    """A table of points whose column is chosen by some bool tensors."""

    bits: list[str]
    """The binary digits of each row's column, with the highest first."""
    points: Points
    """Of shape [cards, 2 ** len(bits)]."""

    def joined(self, other: "_BitTable") -> "_BitTable":
        """One table that gives the sum of both tables' points."""
        sums = self.points[:, :, None] + other.points[:, None, :]
        return _BitTable(self.bits + other.bits, sums.reshape(len(sums), -1))


def add_score(features: FeatureTensors, cards: Sequence[Card], card: str) -> str:
    """Each row's score, as int32. `card` is the tensor of each row's position in `cards`."""
    graph, parts = features.graph, []
    tables = [_BitTable([], np.array([[own.base_points] for own in cards]))]
    for cells, points in _points_by_feature(features, cards):
        value = features.tensors[cells.feature.name]
        if cells.feature.is_number:
            table = _bit_table(graph, value, cells, points)
            # Several numbers share one table, and so one look-up, while its column fits a byte.
            if len(tables[-1].bits) + len(table.bits) <= _BYTE:
                table = tables.pop().joined(table)
            tables.append(table)
        else:
            by_code = [cells.listed[own] for own in (*cells.feature.categories, None, NEW_CATEGORY)]
            parts.append(_look_up(graph, points[:, by_code], card, graph.cast(value, np.int32)))
    for bits, points in tables:
        column = _as_integer(graph, bits) if bits else features.zeros()
        parts.append(_look_up(graph, points, card, column))
    return graph.chain("Add", parts)


def _points_by_feature(
    features: FeatureTensors, cards: Sequence[Card]
) -> Iterator[tuple[Cells, Points]]:
    """For each scored feature, its cells and its points, of shape [cards, cells]."""
    by_card = [{own.feature: own for own in card.characteristics} for card in cards]
    bins = [one for scored in by_card for own in scored.values() for one in own.bins]
    for name in dict.fromkeys(one.clause.feature for one in bins):
        cells = Cells.cut_by(features.by_name[name], (one.clause for one in bins))
        yield cells, np.array([_points_by_cell(scored.get(name), cells) for scored in by_card])


def _points_by_cell(characteristic: Characteristic | None, cells: Cells) -> list[int]:
    """The points of each cell. None stands for a card that does not score the feature."""
    if characteristic is None:
        return [0] * len(cells)
    points = [characteristic.unseen_points] * len(cells)
    for one in characteristic.bins:
        for cell in cells.holding(one.clause):
            points[cell] = one.points
    return points


def _bit_table(graph: Graph, value: str, cells: Cells, points: Points) -> _BitTable:
    """Find a number's column in a table of its points.

    Every row starts in column 0, and each test that it passes flips some bits of its column. The
    columns follow the Gray code, so passing a threshold flips just one. NaN is above no threshold,
    and a special code counts as the number that it is, so their own tests then move them on.
    """
    by_cell: list[list[int]] = points.T.tolist()
    kept = by_cell[: len(cells.ranges)]
    moves = {
        graph.op("Greater", value, graph.constant(threshold)): (below, below + 1)
        for below, threshold in enumerate(cells.thresholds)
    }
    for code in (None, *cells.feature.special_values):
        if code is None:
            test, start = graph.op("IsNaN", value), 0
        else:
            test = graph.op("Equal", value, graph.constant(code))
            start = bisect_left(cells.thresholds, code)
        own = by_cell[cells.listed[code]]
        if own not in kept:
            kept.append(own)
        if own != kept[start]:
            moves[test] = start, kept.index(own)

    width = (len(kept) - 1).bit_length()
    table = np.zeros((len(points), 2**width), np.int64)
    table[:, [*map(_gray_code, range(len(kept)))]] = np.transpose(kept)
    flipping = _tests_by_bit(moves, width)
    return _BitTable([graph.chain("Xor", flipping[bit]) for bit in reversed(range(width))], table)


def _tests_by_bit(moves: Mapping[str, tuple[int, int]], width: int) -> dict[int, list[str]]:
    """The tests that flip each bit. `moves` gives the places that each test leads from and to."""
    flipping = defaultdict(list)
    for test, (start, end) in moves.items():
        for bit in range(width):
            if (_gray_code(start) ^ _gray_code(end)) >> bit & 1:
                flipping[bit].append(test)
    return flipping


def _gray_code(place: int) -> int:
    return place ^ (place >> 1)


def _as_integer(graph: Graph, bits: Sequence[str]) -> str:
    """The int32 whose binary digits are these bool tensors, with the highest first."""
    higher, lowest = bits[:-_BYTE], bits[-_BYTE:]
    # One product of bytes takes less than half the time of casting and adding each digit.
    weights = graph.constant([[1 << place for place in reversed(range(len(lowest)))]], np.uint8)
    digits = graph.cast(graph.stacked(lowest), np.uint8)
    number = graph.flatten(graph.op("MatMulInteger", weights, digits))
    if not higher:
        return number
    shifted = graph.op("Mul", _as_integer(graph, higher), graph.constant(1 << _BYTE, np.int32))
    return graph.op("Add", shifted, number)


def _look_up(graph: Graph, points: Points, card: str, column: str) -> str:
    """Compute `points[card, column]`."""
    if len(points) > 1:
        row_start = graph.op("Mul", card, graph.constant(points.shape[1], np.int32))
        column = graph.op("Add", row_start, column)
    return graph.look_up_in_list(points.ravel(), column, np.int32)
