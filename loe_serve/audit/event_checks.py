"""Checks that the `events` table agrees with the records in the chain."""

from collections.abc import Iterator

from loe_serve.audit.faults import Damage, DamagedRecord, LogFault
from loe_serve.audit.records import event_index
from loe_serve.audit.store import Store
from loe_serve.v1.audit_pb2 import RecordHeader


class EventChecks:
    """Reads the `events` table in step with the records, which must come in the order of their IDs.

    Create it inside the snapshot that the records are read from.
    """

    def __init__(self, store: Store) -> None:
        select = "SELECT decision_id, kind, about FROM events"
        self._rows = store.scan(select, {}) if store.has_events() else iter(())
        self._row = next(self._rows, None)

    def check(self, decision_id: str, header: RecordHeader) -> Iterator[LogFault]:
        """Compare a record with its row, and report the earlier rows that matched no record."""
        listed = None
        while self._row and (row_id := str(self._row[0])) <= str(decision_id):
            if row_id == decision_id:
                listed = tuple(self._row[1:])
            else:
                yield DamagedRecord(row_id, Damage.FALSE_EVENT)
            self._row = next(self._rows, None)
        if listed != event_index(header):
            yield DamagedRecord(
                decision_id, Damage.FALSE_EVENT if listed else Damage.UNLISTED_EVENT
            )

    def check_rest(self) -> Iterator[LogFault]:
        """Report the rows that come after the last record."""
        while self._row:
            yield DamagedRecord(str(self._row[0]), Damage.FALSE_EVENT)
            self._row = next(self._rows, None)
