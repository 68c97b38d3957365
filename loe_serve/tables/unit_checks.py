"""Requires that the numbers of a column are all in one unit, and that it is the model's unit.

In each function, `written` holds the unit in each row's text, or is None if no row has one.
"""

import warnings

import numpy as np

from loe_serve.model.features import Feature
from loe_serve.model.notation import PERCENT
from loe_serve.tables.raw import RawColumn
from loe_serve.tables.units import FRACTION, as_percentages

# A feature whose median in training was above this is not a fraction such as 0.1575.
_LARGEST_USUAL_FRACTION = 2
# So few values may all be below 1% by chance.
_FEW_ROWS = 10


def learn_unit(column: RawColumn, values: np.ndarray, written: np.ndarray | None) -> str:
    """The one unit that a training column shows, or an empty string if it shows none."""
    units = _shown_units(column, values, written)
    if units is None:
        return ""
    unit = str(units[units.astype(bool).argmax()])
    _require_unit(column, values, units, unit, "the column also has")
    return unit


def check_known_unit(
    column: RawColumn,
    values: np.ndarray,
    written: np.ndarray | None,
    feature: Feature | None,
    found: dict[str, str],
) -> None:
    """Raise a DataError if a column's units do not suit the `feature`, or a target or weight.

    `found` remembers, from one chunk to the next, the currency of each column that has no unit
    in the model.
    """
    if feature and feature.unit:
        if (units := _shown_units(column, values, written)) is not None:
            _require_unit(column, values, units, feature.unit, "the model was trained on")
        elif feature.unit == PERCENT:
            _warn_of_fractions(column, values, feature)
        return
    if feature and feature.forgiving and column.formats is not None:
        _check_percent_cells(column, column.formats == FRACTION, feature)
    if written is None:
        return
    if (is_percent := written == PERCENT).any():
        cause = 'a target, a weight or a written feature without "unit": "%" cannot have'
        if feature and feature.profile.marks:
            cause = "the model was trained without"
        raise column.error(
            int(is_percent.argmax()),
            f"has a % sign, which {cause}; 15% could mean 15 or 0.15, so write plain numbers",
        )
    unit = found.setdefault(column.name, written[written.astype(bool).argmax()])
    _require_unit(column, values, written, unit, "the column also has")


def scaled(column: RawColumn, values: np.ndarray) -> np.ndarray:
    """The values, with a workbook's percent cells as they are shown: 0.1575 becomes 15.75."""
    if column.formats is not None:
        is_fraction = (column.formats == FRACTION) & ~np.isnan(values)
        values[is_fraction] = as_percentages(values[is_fraction])
    return values


def _shown_units(
    column: RawColumn, values: np.ndarray, written: np.ndarray | None
) -> np.ndarray | None:
    """The unit that each row shows in its text or by its format, or None if no row shows one."""
    if column.formats is None:
        return written
    units = np.where(column.formats == FRACTION, PERCENT, column.formats)
    units[np.isnan(values)] = ""
    if written is not None:
        units = np.where(written.astype(bool), written, units)
    return units if units.astype(bool).any() else None


def _require_unit(
    column: RawColumn, values: np.ndarray, units: np.ndarray, unit: str, source: str
) -> None:
    """Refuse any unit but `unit`, which `source` accounts for, and fractions among percentages."""
    is_bare = units == ""
    if (is_other := ~is_bare & (units != unit)).any():
        index = int(is_other.argmax())
        raise column.error(
            index, f"is in {units[index]}, but {source} {unit}; convert the column to one unit"
        )
    if unit == PERCENT and (is_fraction := is_bare & (values != 0) & (np.abs(values) < 1)).any():
        raise column.error(
            int(is_fraction.argmax()),
            "has no % sign, unlike other cells, so it may be a fraction; write it as a percentage",
        )


def _check_percent_cells(column: RawColumn, is_percent: np.ndarray, feature: Feature) -> None:
    """Refuse or point out a workbook's percent cells, for a feature that was trained without %."""
    if not is_percent.any():
        return
    if _is_above_fractions(feature):
        raise column.error(
            int(is_percent.argmax()),
            "is stored in a percent cell, but the model was trained on larger numbers with no % "
            "sign; write plain numbers on the scale of the training file",
        )
    warnings.warn(
        f"column {column.name!r} has percent cells, but the model was trained without a % sign, "
        "so a cell shown as 15% is read as 0.15",
        stacklevel=1,
    )


def _warn_of_fractions(column: RawColumn, values: np.ndarray, feature: Feature) -> None:
    """Warn if a column of percentages seems to have been saved as fractions."""
    sizes = np.abs(values[feature.ordinary(values)])
    if np.count_nonzero(sizes) > _FEW_ROWS and sizes.max() <= 1 and _is_above_fractions(feature):
        warnings.warn(
            f"column {column.name!r} seems to hold fractions, but the model takes percentages: "
            "0.15 is read as 0.15%, so write 15% as 15",
            stacklevel=1,
        )


def _is_above_fractions(feature: Feature) -> bool:
    marks, rows = feature.profile.marks, feature.profile.rows_at_most
    if not marks:
        return False
    return abs(marks[int(np.searchsorted(rows, rows[-1] / 2))]) > _LARGEST_USUAL_FRACTION
