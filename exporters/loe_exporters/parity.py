"""The parity check, which refuses an export whose answers differ from the model's."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loe_exporters.input_probes import Table
from loe_serve.errors import ExportError

Answers = dict[str, NDArray[Any]]
"""Results by the name of their column or output. The first axis of each array is the rows."""

FLOAT64_TOLERANCE = 1e-9
"""How far a number may differ from the model's, if the export computes in double precision."""


def require_same(
    expected: Mapping[str, NDArray[Any]],
    actual: Mapping[str, NDArray[Any]],
    table: Table,
    tolerance: float = FLOAT64_TOLERANCE,
) -> None:
    """Raise an ExportError unless `actual` matches every column of `expected`.

    Floats match if |actual - expected| <= tolerance * (1 + |expected|), or if both are NaN. All
    other values must be equal. The error quotes the first row of `table` on which they differ.
    """
    for name, wanted in expected.items():
        if wanted.dtype.kind == "f":
            close = np.isclose(actual[name], wanted, rtol=tolerance, atol=tolerance, equal_nan=True)
            same = np.asarray(close.all(axis=tuple(range(1, close.ndim))))
        else:
            same = np.asarray(actual[name] == wanted)
        if not same.all():
            row = int(same.argmin())
            example = {input_name: column.item(row) for input_name, column in table.items()}
            raise ExportError(
                f"the export differs from the model in {name} on {(~same).sum():,} "
                f"rows, so it is not written; one is {example}"
            )
