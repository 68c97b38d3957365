"""Monitors an audit log, with the outcomes from a user's file if there is one."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from loe_serve.audit.filters import Filter
from loe_serve.audit.locations import open_store
from loe_serve.errors import DataError
from loe_serve.monitoring.limits import MonitoringLimits
from loe_serve.monitoring.outcomes import OutcomeRows, OutcomeSource
from loe_serve.monitoring.rates import Period
from loe_serve.monitoring.report import MonitoringReport, monitor_log
from loe_serve.tables.options import ReadOptions

_ID_COLUMN = "decision_id"


@dataclass(frozen=True)
class OutcomeFile:
    """A data file with a `decision_id` column and a column of outcomes."""

    path: Path
    reading: ReadOptions
    column: str | None = None
    """The name of the outcome column, if it is not that of the models' target."""
    bad_label: str | None = None
    """The label that counts as bad, if it is not each model's own bad class."""


def monitor_decisions(
    location: str | os.PathLike[str],
    only: Filter,
    period: Period,
    limits: MonitoringLimits,
    outcomes: OutcomeFile | None = None,
    stored_bad_label: str | None = None,
) -> MonitoringReport:
    """Open the log at `location`, and check the decisions that `only` selects against training.

    A DataError is raised if no ID in the file of `outcomes` is that of a selected decision.
    Without a file, the log's own outcomes are used, and `stored_bad_label` may name the bad one.
    """
    source = outcome_source(outcomes) if outcomes else None
    with open_store(location) as store:
        report = monitor_log(store, only, period, limits, source, stored_bad_label)
    if outcomes and not report.models:
        raise DataError(f"no decision is selected, so no ID in {outcomes.path} can match")
    if outcomes and (rows := report.outcomes) and not rows.used + rows.blank + rows.unresolved:
        raise DataError(
            f"no {_ID_COLUMN} in {outcomes.path} is that of a selected decision; "
            "check the column, the log, and --model, --since and --until"
        )
    return report


def outcome_source(
    file: OutcomeFile, id_column: str = _ID_COLUMN, command: str = "loe monitor"
) -> OutcomeSource:
    """Prepare to read the outcomes. A file without IDs is refused now, before the log is read."""
    # The table readers are slow to import, and monitoring without outcomes does not need them.
    from loe_serve.tables.scoring import read_chunks
    from loe_serve.tables.table import TableFile

    table = TableFile(file.path, file.reading)
    id_position = table.position(id_column, command)

    def read(column: str, labels: Sequence[str]) -> OutcomeRows:
        if table.position(column, command) == id_position:
            raise DataError(f"--target cannot be {id_column}")
        for chunk in read_chunks(
            file.path,
            file.reading,
            numbers=[] if labels else [column],
            categories={column: labels} if labels else {},
            carry=[id_column],
        ):
            yield from zip(chunk[id_column].tolist(), chunk[column].tolist(), strict=True)

    return OutcomeSource(read, file.column, file.bad_label)
