"""Recognises percentages and money that a DataFrame holds as text, as the file reader would."""

import warnings
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loe_serve.errors import DataError
from loe_serve.model.notation import Notation
from loe_serve.tables.numeric import NumberParser
from loe_serve.tables.options import ReadOptions
from loe_serve.tables.raw import RawColumn
from loe_serve.tables.units import split_units


def find_notation(name: str, values: Sequence[object]) -> Notation | None:
    """How a column's texts write numbers with a unit, or None if they do not.

    A warning says how the column is read, or that its amounts cannot be read as numbers.
    """
    texts = pa.array([value for value in values if isinstance(value, str)], pa.large_string())
    if not split_units(pc.utf8_trim_whitespace(texts))[1].astype(bool).any():
        return None
    column = RawColumn(name, texts, np.arange(len(texts)))
    parser = NumberParser(ReadOptions(), None, [column])
    try:
        parser.learn(column)
    except DataError:
        warnings.warn(
            f"column {name!r} has percentages or money, but not all of its text is a number in one "
            "clear notation; convert it to numbers, or list it in `categorical`",
            stacklevel=2,
        )
        return None
    if notation := parser.notations.get(name):
        warnings.warn(notation.reading_of(name), stacklevel=2)
    return notation
