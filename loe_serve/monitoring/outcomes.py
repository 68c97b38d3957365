"""Joins outcomes to decisions in a temporary database, so that neither has to fit in memory."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

from loe_serve.errors import AuditError, DataError
from loe_serve.model.target import Target
from loe_serve.model.values import is_missing
from loe_serve.monitoring.performance import CountedDecision, Observation, ObservedOutcomes

OutcomeRows = Iterable[tuple[str, str | float | None]]
"""Pairs of a decision ID and its outcome, which is a label, a number, or None if it is blank."""


@dataclass(frozen=True)
class OutcomeSource:
    """Where the outcomes come from, and how to interpret them."""

    read: Callable[[str, Sequence[str]], OutcomeRows]
    """Reads the rows, given the outcome column's name and the labels (none for a regression)."""
    column: str | None = None
    """The name of the outcome column, if it is not that of the models' target."""
    bad_label: str | None = None
    """The label that counts as bad, if it is not each model's own bad class."""

    def column_for(self, targets: Sequence[Target]) -> str:
        """The one outcome column that serves all these targets, or a DataError if none does."""
        if len({bool(target.classes) for target in targets}) > 1:
            raise DataError("the log has both classes and regressions; choose one with --model")
        if self.column is not None:
            return self.column
        first, *others = sorted({name for target in targets for name in target.names})
        if others:
            raise DataError(f"both {first!r} and {others[0]!r} are targets; choose with --target")
        return first


@dataclass
class OutcomeRowCounts:
    """What became of the rows of outcomes. Each row is in exactly one count."""

    used: int = 0
    repeated: int = 0
    """The row has the same decision and the same outcome as an earlier row."""
    blank: int = 0
    """The row names a monitored decision, but has no outcome."""
    unmatched: int = 0
    """The row names none of the monitored decisions."""
    unresolved: int = 0
    """The row has a status that its model leaves out, because the outcome is not yet known."""


class OutcomeJoin:
    """Remembers each decision's model and segment, and then matches outcomes to them by ID."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database
        self._run = database.execute
        self._run(
            "CREATE TABLE decisions (id TEXT PRIMARY KEY, digest, segment, period, pd, outcome) "
            "WITHOUT ROWID"
        )

    def add_decision(self, decision_id: str, digest: str, decision: CountedDecision) -> None:
        """Remember a decision, so that its outcome can be matched later."""
        sql = "INSERT OR IGNORE INTO decisions VALUES (?, ?, ?, ?, ?, NULL)"
        self._run(sql, (decision_id, digest, *decision))

    def add_outcomes(
        self, rows: OutcomeRows, by_digest: Mapping[str, ObservedOutcomes]
    ) -> OutcomeRowCounts:
        """Add each decision's outcome, once, to the observed outcomes of its model.

        A DataError is raised if two rows give one decision different outcomes.
        """
        counts = OutcomeRowCounts()
        for given_id, outcome in rows:
            # The lender's database may have stored the ID as a UUID, with capitals and hyphens.
            decision_id = given_id.lower().replace("-", "")
            sql = "SELECT digest, segment, period, pd, outcome FROM decisions WHERE id = ?"
            found = self._run(sql, (decision_id,)).fetchone()
            if found is None:
                counts.unmatched += 1
                continue
            digest, *decision, earlier = found
            if outcome is None or is_missing(outcome):
                counts.blank += 1
            elif (counted := by_digest[digest].counted_as(outcome)) is None:
                counts.unresolved += 1
            elif earlier is None:
                by_digest[digest].add(decision_id, CountedDecision(*decision), counted)
                self._run("UPDATE decisions SET outcome = ? WHERE id = ?", (outcome, decision_id))
                counts.used += 1
            elif by_digest[digest].counted_as(earlier) == counted:
                counts.repeated += 1
            else:
                raise DataError(
                    f"decision {decision_id} has two outcomes, {earlier!r} and {outcome!r}; "
                    "keep one row for it"
                )
        return counts

    def observation(
        self, by_digest: Mapping[str, ObservedOutcomes], decision_id: str
    ) -> Observation | None:
        """The outcome that `add_outcomes` used for a decision, if it used one."""
        sql = "SELECT digest, outcome FROM decisions WHERE id = ? AND outcome IS NOT NULL"
        for digest, outcome in self._run(sql, (decision_id,)):
            if (counted := by_digest[digest].counted_as(outcome)) is not None:
                return by_digest[digest].observation(counted)
        return None


@contextmanager
def temporary_join() -> Iterator[OutcomeJoin]:
    """Open an empty join, and delete its file afterwards."""
    try:
        # Given an empty name, SQLite uses a private temporary file and deletes it on closing.
        with closing(sqlite3.connect("")) as database:
            yield OutcomeJoin(database)
    except sqlite3.Error as error:
        raise AuditError(f"cannot keep the outcomes in a temporary file: {error}") from None
