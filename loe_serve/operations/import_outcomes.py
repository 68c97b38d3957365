"""Imports a file of loans' outcomes into an audit log."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass

from loe_serve.audit.follow_ups import FollowUp, FollowUps, decisions_by_id, decisions_by_request
from loe_serve.audit.locations import open_store
from loe_serve.audit.store import Store
from loe_serve.errors import AuditError, DataError
from loe_serve.model.target import Target
from loe_serve.model.values import is_missing
from loe_serve.operations.monitor import OutcomeFile, outcome_source
from loe_serve.tables.scoring import read_chunks
from loe_serve.tables.table import TableFile
from loe_serve.v1.audit_pb2 import Attribution

# Short commits with pauses between them, so that a server that shares the log can go on writing.
_ROWS_AT_ONCE = 200
_PAUSE_SECONDS = 0.002


@dataclass
class ImportCounts:
    """What became of the rows of a file of outcomes. Each row is in exactly one count."""

    added: int = 0
    """The decision had no outcome."""
    superseded: int = 0
    """The decision had another outcome, which this one supersedes."""
    repeated: int = 0
    """The log, or an earlier row, already has this outcome."""
    blank: int = 0
    erased: int = 0
    """The decision's data was erased, so nothing is stored."""
    unknown: int = 0
    """The log has no such decision."""


@dataclass(frozen=True, slots=True)
class _Decided:
    """What an import needs to know of a row's decision."""

    decision_id: str
    model_digest: str
    is_erased: bool


def import_outcomes(
    location: str | os.PathLike[str],
    file: OutcomeFile,
    operator: Attribution,
    *,
    caller: str | None = None,
    skip_unknown: bool = False,
    dry_run: bool = False,
) -> ImportCounts:
    """Check every row of a file, and then record the outcomes that the log does not have yet.

    Rows name their decisions in a column `decision_id` or else `request_id`. If any row is at
    fault, a DataError is raised and nothing is recorded. An import that was cut short can be run
    again.
    """
    table = TableFile(file.path, file.reading)
    by_request = "request_id" in table and "decision_id" not in table
    if caller is not None and not by_request:
        raise DataError("--caller is for a file that has a request_id column and no decision_id")
    id_column = "request_id" if by_request else "decision_id"
    source = outcome_source(file, id_column, "loe audit import-outcomes")
    counts = ImportCounts()
    with open_store(location, write=not dry_run, create=False) as store:
        follow_ups = FollowUps(store)
        decisions = list(_find_decisions(store, file, id_column, caller, skip_unknown))
        targets = [follow_ups.target_of(d) for d in {one.model_digest for one in decisions if one}]
        if not targets:
            raise DataError(f"no {id_column} in {file.path} is that of a decision in the log")
        column = file.column or _outcome_column(table, targets)
        # A file with both labels and numbers is read as text, which a regression's check parses.
        labels = sorted({label for target in targets for label in target.known_labels})
        checked: dict[str, FollowUp] = {}
        for decided, (given_id, outcome) in zip(
            decisions, source.read(column, labels), strict=True
        ):
            if decided is None:
                counts.unknown += 1
            elif is_missing(outcome):
                counts.blank += 1
            elif decided.is_erased:
                counts.erased += 1
            else:
                try:
                    counts.repeated += _check_row(follow_ups, decided, str(outcome), checked)
                except DataError as error:
                    raise DataError(
                        f"{id_column} {given_id!r}: {error}. Nothing was imported"
                    ) from None
        if dry_run:
            _count_changes(follow_ups, list(checked.values()), counts)
        else:
            _record(follow_ups, list(checked.values()), operator, counts)
    return counts


def _find_decisions(
    store: Store, file: OutcomeFile, id_column: str, caller: str | None, skip_unknown: bool
) -> Iterator[_Decided | None]:
    """Each row's decision, or None for an unknown one if `skip_unknown` allows that."""
    for chunk in read_chunks(file.path, file.reading, numbers=[], categories={}, carry=[id_column]):
        for start in range(0, len(chunk[id_column]), _ROWS_AT_ONCE):
            ids = [given or "" for given in chunk[id_column][start : start + _ROWS_AT_ONCE]]
            if id_column == "request_id":
                records = decisions_by_request(store, ids, caller)
            else:
                records = decisions_by_id(store, ids)
            for given_id, record in zip(ids, records, strict=True):
                if record:
                    header = record.header
                    yield _Decided(header.decision_id, header.model_digest, record.payload is None)
                elif skip_unknown:
                    yield None
                else:
                    raise DataError(
                        f"the log has no decision with the {id_column} {given_id[:80]!r}. "
                        "Nothing was imported; --skip-unknown leaves such rows out"
                    )


def _outcome_column(table: TableFile, targets: list[Target]) -> str:
    """The column that is named after the models' target, or else `outcome`."""
    names = sorted({name for target in targets for name in target.names[:1] if name in table})
    if names[1:]:
        raise DataError(f"both {names[0]!r} and {names[1]!r} are targets; choose with --target")
    if not names and "outcome" not in table:
        raise DataError(
            "the file has no column 'outcome', and none that is named after the model's target; "
            "name it with --target"
        )
    return names[0] if names else "outcome"


def _check_row(
    follow_ups: FollowUps, decided: _Decided, outcome: str, checked: dict[str, FollowUp]
) -> bool:
    """Add a row's outcome to `checked`, and return whether an earlier row said the same."""
    follow_up = follow_ups.outcome(decided.decision_id, decided.model_digest, outcome)
    earlier = checked.setdefault(decided.decision_id, follow_up)
    if earlier != follow_up:
        raise DataError(f"it has two outcomes, {earlier.outcome!r} and {follow_up.outcome!r}")
    return earlier is not follow_up


def _count_changes(follow_ups: FollowUps, checked: list[FollowUp], counts: ImportCounts) -> None:
    for start in range(0, len(checked), _ROWS_AT_ONCE):
        page = checked[start : start + _ROWS_AT_ONCE]
        for follow_up, latest in zip(page, follow_ups.latest(page), strict=True):
            if latest is None:
                counts.added += 1
            elif follow_up.is_stated_by(latest):
                counts.repeated += 1
            else:
                counts.superseded += 1


def _record(
    follow_ups: FollowUps, checked: list[FollowUp], operator: Attribution, counts: ImportCounts
) -> None:
    for start in range(0, len(checked), _ROWS_AT_ONCE):
        try:
            receipts = follow_ups.record_all(checked[start : start + _ROWS_AT_ONCE], operator)
        except AuditError as error:
            raise AuditError(
                f"{error}. Outcomes imported so far: {start:,} of {len(checked):,}; "
                "run the command again"
            ) from None
        for receipt in receipts:
            if receipt is None:
                counts.erased += 1
            elif receipt.repeated:
                counts.repeated += 1
            elif receipt.superseded_id:
                counts.superseded += 1
            else:
                counts.added += 1
        time.sleep(_PAUSE_SECONDS)
