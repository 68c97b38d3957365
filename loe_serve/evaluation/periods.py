"""Splits rows into months, quarters or years."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from loe_serve.model.values import Indices

NO_DATE = "no date"

_MOST_PERIODS = 18


class PeriodLength(StrEnum):
    """How much of the calendar one period covers."""

    MONTH = "month"
    QUARTER = "quarter"
    YEAR = "year"


_MONTHS = {PeriodLength.MONTH: 1, PeriodLength.QUARTER: 3, PeriodLength.YEAR: 12}


@dataclass(frozen=True)
class Periods:
    """The periods that have rows, from the earliest. Rows with no date come last, as NO_DATE."""

    length: PeriodLength
    names: tuple[str, ...]
    positions: Indices
    """Each row's position in `names`."""


def split_periods(dates: NDArray[np.datetime64], length: PeriodLength | None = None) -> Periods:
    """Find each date's period. By default, use the shortest length that gives at most 18."""
    dated = ~np.isnat(dates)
    months = dates[dated].astype("datetime64[M]").astype(np.int64)
    if length is None:
        distinct = np.unique(months)
        short = (n for n in PeriodLength if len(np.unique(distinct // _MONTHS[n])) <= _MOST_PERIODS)
        length = next(short, PeriodLength.YEAR)
    numbers, found = np.unique(months // _MONTHS[length], return_inverse=True)
    positions = np.full(len(dates), len(numbers))
    positions[dated] = found
    names = tuple(_name(number * _MONTHS[length], length) for number in numbers.tolist())
    return Periods(length, names if dated.all() else (*names, NO_DATE), positions)


def _name(months_since_1970: int, length: PeriodLength) -> str:
    years, month = divmod(months_since_1970, 12)
    suffixes = {PeriodLength.MONTH: f"-{month + 1:02}", PeriodLength.QUARTER: f"-Q{month // 3 + 1}"}
    return f"{1970 + years}{suffixes.get(length, '')}"
