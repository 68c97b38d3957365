"""The bins in which monitoring and the report count the values of one feature."""

from itertools import pairwise

import numpy as np

from loe_serve.model.cells import Cells
from loe_serve.model.columns import Column
from loe_serve.model.features import Feature, Profile
from loe_serve.model.values import Value, number_text

_MOST_RANGES = 10


class FeatureBins:
    """A feature's cells, cut near training's deciles, named, and in the order of the report.

    The order is: missing, each special code or category, and then a number's ranges or a
    category's "new category".
    """

    def __init__(self, feature: Feature) -> None:
        self.feature = feature
        self._cells = cells = Cells(feature, _decile_marks(feature.profile))
        order = [*cells.listed.values(), *range(len(cells.ranges))]
        self._bin_of_cell = {cell: position for position, cell in enumerate(order)}
        self.training_rows = [cells.training_rows[cell] for cell in order]
        if feature.is_number:
            codes = [f"code {number_text(code)}" for code in feature.special_values]
            exact = [number_text(threshold) for threshold in cells.thresholds]
            edges = _rounded_texts(cells.thresholds) if feature.expression else exact
            self.names = ["missing", *codes, *_range_names(edges)]
        else:
            # Categories are quoted, so that one called "missing" differs from the missing bin.
            self.names = ["missing", *map(repr, feature.categories), "new category"]

    def index(self, value: Value) -> int:
        """The position of the bin that holds a value."""
        return self._bin_of_cell[self._cells.index(value)]

    def count(self, column: Column) -> list[int]:
        """The rows in each bin, for a column of `Columns`."""
        by_cell = np.bincount(self._cells.indices(column), minlength=len(self._cells))
        return [int(by_cell[cell]) for cell in self._bin_of_cell]


def _decile_marks(profile: Profile) -> set[float]:
    """For each decile of the training rows, the profile's mark that lies nearest to it.

    Taking the nearest mark, whether above or below, gives a very common value a bin of its own.
    """
    rows = profile.rows_at_most
    # The last mark is left out, because a bin above it would hold no training rows.
    candidates = range(len(rows) - 1)
    if not candidates:
        return set()

    def nearest(share: float) -> int:
        return min(candidates, key=lambda mark: abs(rows[mark] - share * rows[-1]))

    return {profile.marks[nearest(step / _MOST_RANGES)] for step in range(1, _MOST_RANGES)}


def _rounded_texts(thresholds: list[float]) -> list[str]:
    """The thresholds to four significant digits, or to as many as it takes to tell them apart.

    A ratio's values have 16 digits, which would make the names of its bins hard to read.
    """
    for digits in range(4, 18):
        rounded = [float(f"{threshold:.{digits}g}") for threshold in thresholds]
        if len(set(rounded)) == len(rounded):
            break
    return [number_text(threshold) for threshold in rounded]


def _range_names(texts: list[str]) -> list[str]:
    if not texts:
        return ["any number"]
    between = [f"({low}, {high}]" for low, high in pairwise(texts)]
    return [f"<= {texts[0]}", *between, f"> {texts[-1]}"]
