"""Finds the final decision and the outcome that the log holds for each monitored decision."""

import sqlite3
from collections.abc import Iterator, Mapping

from loe_serve.audit.store import Store
from loe_serve.model.target import Target
from loe_serve.v1.model_pb2 import Action


class StoredFollowUps:
    """The latest final action and outcome of each decision, in a temporary database.

    An erased outcome is gone. An erased final decision keeps its action, which is in its header.
    """

    def __init__(self, store: Store, database: sqlite3.Connection) -> None:
        self.has_outcomes = False
        self.has_final_decisions = False
        self._run = database.execute
        self._run("CREATE TABLE finals (id TEXT PRIMARY KEY, action) WITHOUT ROWID")
        self._run("CREATE TABLE statuses (id TEXT PRIMARY KEY, status) WITHOUT ROWID")
        # Oldest first, so that a correction replaces what it supersedes.
        for record in store.events("final_decision", "loan_outcome"):
            header = record.header
            if header.HasField("final_decision"):
                final = (header.final_decision.decision_id, header.final_decision.action)
                self._run("INSERT OR REPLACE INTO finals VALUES (?, ?)", final)
                self.has_final_decisions = True
            elif record.payload is None:
                self._run("DELETE FROM statuses WHERE id = ?", (header.loan_outcome.decision_id,))
            else:
                outcome = (header.loan_outcome.decision_id, record.payload.loan_status)
                self._run("INSERT OR REPLACE INTO statuses VALUES (?, ?)", outcome)
                self.has_outcomes = True

    def final_action(self, decision_id: str) -> Action.ValueType | None:
        """What the lender finally did, or None if the log does not say."""
        if not self.has_final_decisions:
            return None
        found = self._run("SELECT action FROM finals WHERE id = ?", (decision_id,)).fetchone()
        return found[0] if found else None

    def digests_with_outcomes(self) -> set[str]:
        """The models that have an outcome for some decision in the database's `OutcomeJoin`."""
        sql = "SELECT DISTINCT digest FROM statuses JOIN decisions USING (id)"
        return {digest for (digest,) in self._run(sql)}

    def outcome_rows(self, targets: Mapping[str, Target]) -> Iterator[tuple[str, str | float]]:
        """The outcomes of the joined decisions of some models, given their targets by digest."""
        sql = "SELECT id, digest, status FROM statuses CROSS JOIN decisions USING (id)"
        for decision_id, digest, status in self._run(sql):
            if digest in targets:
                yield decision_id, status if targets[digest].classes else float(status)
