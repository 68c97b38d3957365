"""Reads the file of `loe monitor --outcomes`."""

from collections.abc import Sequence
from pathlib import Path

from loe_serve.errors import DataError
from loe_serve.monitoring.outcomes import OutcomeRows, OutcomeSource
from loe_serve.tables.options import ReadOptions
from loe_serve.tables.scoring import read_chunks
from loe_serve.tables.table import Table

_ID_COLUMN = "decision_id"


def outcome_source(
    path: Path, reading: ReadOptions, target: str | None, bad_label: str | None
) -> OutcomeSource:
    """A file with no IDs is refused here, before the long pass over the log."""
    table = Table(path, reading)
    id_position = table.position(_ID_COLUMN, "loe monitor")

    def rows(column: str, labels: Sequence[str]) -> OutcomeRows:
        if table.position(column, "loe monitor") == id_position:
            raise DataError(f"--target cannot be {_ID_COLUMN}")
        for chunk in read_chunks(
            path,
            reading,
            numbers=[] if labels else [column],
            categories={column: labels} if labels else {},
            carry=[_ID_COLUMN],
        ):
            yield from zip(chunk[_ID_COLUMN].tolist(), chunk[column].tolist(), strict=True)

    return OutcomeSource(rows, target, bad_label)
