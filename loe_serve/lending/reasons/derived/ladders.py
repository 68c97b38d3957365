"""Lists the round values that a number may be asked to take, and measures a move to them."""

import math

import numpy as np

from loe_serve.model.cells import Cells
from loe_serve.model.features import Feature
from loe_serve.model.values import Floats

_DIGITS = 3
# A profile has a mark at each percentile. If every mark stands for more rows than this share, the
# feature takes only a few values, as a term of 36 or 60 months does.
_SHARE_OF_A_LISTED_VALUE = 0.02
_MOST_DECADES = 12


def ladder(cells: Cells) -> Floats:
    """Round numbers across the range that training saw, in rising order.

    They have three significant digits, or more if the range is narrow, and are never finer than
    the training values. Training values stand in for both ends of the range, and in any of the
    `cells` that holds no round number.
    """
    feature = cells.feature
    marks, running = np.array(feature.profile.marks), feature.profile.rows_at_most
    if len(marks) < 2 or np.diff([0, *running]).min() > _SHARE_OF_A_LISTED_VALUE * running[-1]:
        return marks
    values = _round_numbers(marks)
    values = values[(marks[0] <= values) & (values <= marks[-1]) & feature.ordinary(values)]
    is_alone = ~np.isin(cells.indices(marks), cells.indices(values))
    rungs: Floats = np.unique(np.r_[values, marks[is_alone], marks[0], marks[-1]])
    return rungs + 0.0  # adding zero turns -0.0 into 0.0


def percentiles(feature: Feature, values: Floats) -> Floats:
    """The training percentile of each value, on a straight line between the profile's marks."""
    running = np.array(feature.profile.rows_at_most)
    places: Floats = np.interp(values, feature.profile.marks, 100 * running / running[-1])
    return places


def _round_numbers(marks: Floats) -> Floats:
    sizes = np.abs(marks[marks != 0])
    largest = _exponent(sizes.max())
    # Near zero, three digits would be far finer than matters for values of the usual size.
    finest = max(_exponent(float(np.median(sizes))) - _DIGITS, largest - _MOST_DECADES, -300)
    while finest < largest and all(round(mark, -finest - 1) == mark for mark in marks.tolist()):
        finest += 1
    narrow = max(finest, _exponent(marks[-1] / 2 - marks[0] / 2) - 2, largest - _MOST_DECADES)
    steps = {own: range(-(10**_DIGITS), 10**_DIGITS + 1) for own in range(finest, largest + 1)}
    unit = 10.0**narrow
    if narrow <= largest - _DIGITS:
        steps[narrow] = range(math.floor(marks[0] / unit), math.ceil(marks[-1] / unit) + 1)
    # Reading the text gives the very double that a person would type.
    return np.array([float(f"{count}e{own}") for own, counts in steps.items() for count in counts])


def _exponent(size: float) -> int:
    return math.floor(math.log10(max(size, 1e-300)))
