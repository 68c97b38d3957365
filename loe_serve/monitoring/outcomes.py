"""Joins outcomes to decisions on disk, so that neither has to fit in memory."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

from loe_serve.errors import AuditError, DataError
from loe_serve.model.target import Target
from loe_serve.model.values import is_missing
from loe_serve.monitoring.performance import Scorecard

OutcomeRows = Iterable[tuple[str, str | float | None]]
"""Decision IDs, each with a label or a number."""


@dataclass(frozen=True)
class OutcomeSource:
    read: Callable[[str, Sequence[str]], OutcomeRows]
    """Takes the outcome's column and its labels, of which a regression has none."""
    column: str | None = None
    bad_label: str | None = None

    def column_for(self, targets: Sequence[Target]) -> str:
        if len({bool(target.classes) for target in targets}) > 1:
            raise DataError("the log has both classes and regressions; choose one with --model")
        if self.column is not None:
            return self.column
        first, *others = sorted({name for target in targets for name in target.names})
        if others:
            raise DataError(f"both {first!r} and {others[0]!r} are targets; choose with --target")
        return first


@dataclass
class OutcomeCounts:
    """Every row of the file is in one of these."""

    used: int = 0
    repeated: int = 0
    blank: int = 0
    unmatched: int = 0


class Ledger:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._run = database.execute
        self._run(
            "CREATE TABLE decisions (id TEXT PRIMARY KEY, digest, source, outcome) WITHOUT ROWID"
        )

    def note(self, decision_id: str, digest: str, source: int) -> None:
        sql = "INSERT OR IGNORE INTO decisions VALUES (?, ?, ?, NULL)"
        self._run(sql, (decision_id, digest, source))

    def join(self, rows: OutcomeRows, scorecards: Mapping[str, Scorecard]) -> OutcomeCounts:
        """Adds each decision's outcome, once, to the scorecard under its model's digest."""
        counts = OutcomeCounts()
        for given_id, outcome in rows:
            decision_id = given_id.lower().replace("-", "")  # a database may show it as a UUID
            sql = "SELECT digest, source, outcome FROM decisions WHERE id = ?"
            found = self._run(sql, (decision_id,)).fetchone()
            if found is None:
                counts.unmatched += 1
                continue
            digest, source, earlier = found
            if outcome is None or is_missing(outcome):
                counts.blank += 1
            elif earlier is None:
                scorecards[digest].add(decision_id, source, outcome)
                self._run("UPDATE decisions SET outcome = ? WHERE id = ?", (outcome, decision_id))
                counts.used += 1
            elif earlier == outcome:
                counts.repeated += 1
            else:
                raise DataError(
                    f"decision {decision_id} has two outcomes, {earlier!r} and {outcome!r}; "
                    "keep one row for it"
                )
        return counts


@contextmanager
def temporary_ledger() -> Iterator[Ledger]:
    try:
        # With an empty name, SQLite spills to a private file and deletes it on closing.
        with closing(sqlite3.connect("")) as database:
            yield Ledger(database)
    except sqlite3.Error as error:
        raise AuditError(f"cannot keep the outcomes in a temporary file: {error}") from None
