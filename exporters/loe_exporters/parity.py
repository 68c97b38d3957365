"""The parity check, which refuses an export whose answers differ from the model's."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loe_exporters.input_probes import Table
from loe_serve.errors import ExportError
from loe_serve.model.model import Model
from loe_serve.model.results import ResultColumns

Answers = dict[str, NDArray[Any]]
"""Results by the name of their column or output. The first axis of each array is the rows."""

FLOAT64_TOLERANCE = 1e-9
"""How far a number may differ from the model's, if the export computes in double precision."""


def expected_columns(model: Model, table: Table) -> Answers:
    """The columns that SQL and PMML must give for a table. They are those of `loe predict`."""
    return ResultColumns(model, model.read(table)).as_dict()


def require_same(
    expected: Mapping[str, NDArray[Any]],
    actual: Mapping[str, NDArray[Any]],
    table: Table,
    tolerance: float = FLOAT64_TOLERANCE,
    *,
    rows_before: int | None = None,
) -> None:
    """Raise an ExportError unless `actual` matches every column of `expected`.

    Floats match if |actual - expected| <= tolerance * (1 + |expected|), or if both are NaN. All
    other values must be equal. The error quotes the first row of `table` on which they differ.
    If `table` is part of a user's file, give `rows_before`, and the error also numbers that row.
    """
    for name, wanted in expected.items():
        given = actual[name]
        if len(given) != len(wanted):
            raise ExportError(
                f"the export gives {len(given):,} rows where the model gives {len(wanted):,}, "
                "so it is not written"
            )
        if wanted.dtype.kind == "f":
            close = np.isclose(given, wanted, rtol=tolerance, atol=tolerance, equal_nan=True)
            same = np.asarray(close.all(axis=tuple(range(1, close.ndim))))
        else:
            # A masked value is an engine's NULL, and numpy would leave it out of `all`.
            same = np.ma.filled(given == wanted, False)
        if not same.all():
            row = int(same.argmin())
            example = {input_name: column.item(row) for input_name, column in table.items()}
            place = "" if rows_before is None else f"data row {rows_before + row + 1:,}, "
            raise ExportError(
                f"the export differs from the model in {name} on {(~same).sum():,} of "
                f"{len(same):,} rows, so it is not written; it gives {_cell(given, row)!r} in "
                f"place of {_cell(wanted, row)!r} for {place}{example}"
            )


def _cell(column: NDArray[Any], row: int) -> object:
    return column[row : row + 1].tolist()[0]
