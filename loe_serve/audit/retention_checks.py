"""Holds the `erasures` and `holds` tables to the chained events that they point at."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from google.protobuf.message import DecodeError

from loe_serve.audit.records import StoredRecord
from loe_serve.audit.store import ROWS_PER_PAGE, Store
from loe_serve.v1.audit_pb2 import RecordHeader

_CACHED_ERASURES = 64


class RetentionChecks:
    """An event that is looked up here is itself checked when the scan reaches it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._erased_by = lru_cache(_CACHED_ERASURES)(
            lambda event_id: frozenset(self._header(event_id).erasure.decision_ids)
        )

    def check(self, stored: StoredRecord, header: RecordHeader) -> Iterator[str]:
        if (event_id := stored.erased_by) is not None:
            if stored.decision_id not in self._erased_by(event_id):
                yield f"it is marked as erased, but no erasure {event_id} lists it"
            elif stored.payload is not None:
                yield f"it was erased by {event_id}, but has a payload"
        match header.WhichOneof("event"):
            case "erasure":
                yield from self._check_erasure(header.erasure.decision_ids[:ROWS_PER_PAGE])
            case "hold":
                yield from self._check_hold(stored.decision_id)
            case "release":
                if self._releases(header.release.hold_id) != [stored.decision_id]:
                    yield f"the holds table does not show it releasing {header.release.hold_id}"

    def _check_erasure(self, ids: list[str]) -> Iterator[str]:
        listed, values = self._store.one_of("decision_id", ids)
        sql = f"SELECT decision_id FROM erasures JOIN records USING (decision_id) WHERE {listed}"
        marked = {decision_id for (decision_id,) in self._store.query(sql, values)}
        for decision_id in ids:
            if decision_id not in marked:
                yield f"it erased record {decision_id}, which is missing or not marked as erased"

    def _check_hold(self, hold_id: str) -> Iterator[str]:
        releases = self._releases(hold_id)
        if not releases:
            yield "its hold is missing from the holds table"
        elif releases[0] is not None and self._header(releases[0]).release.hold_id != hold_id:
            yield f"it is marked as released, but no release {releases[0]} names it"

    def _releases(self, hold_id: str) -> list[str | None]:
        rows = self._store.query("SELECT released_by FROM holds WHERE decision_id = ?", (hold_id,))
        return [released_by for (released_by,) in rows]

    def _header(self, event_id: str) -> RecordHeader:
        """Empty if there is no readable record."""
        if stored := self._store.find(event_id):
            with suppress(DecodeError):
                return RecordHeader.FromString(stored.header)
        return RecordHeader()
