"""Reads each record of a log exactly once, over any number of exports.

A time cannot mark how far a log has been read: a record gets its time before it commits, so it can
appear behind records that were already read. Within one chain that never happens. A cursor
therefore holds the last record read of each chain. Chains have no gaps and records are never
deleted, so the log's size less the cursor's is exactly the number of records still to read.
"""

import fcntl
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from loe_serve.audit.chain import chain_of
from loe_serve.audit.filters import Filter
from loe_serve.audit.records import EPOCH, Record, microseconds
from loe_serve.audit.store import Store
from loe_serve.documents import parse_json_text
from loe_serve.errors import AuditError
from loe_serve.files import atomic_write

_FORMAT_KEY = "loe_audit_cursor"
_LARGEST_FILE_BYTES = 2**26
_START_AGAIN = "To export every record again, use a new cursor file"


class Position(NamedTuple):
    """The last record that was read of one chain."""

    decision_id: str
    sequence: int


_UNREAD = Position("", 0)


@dataclass
class Cursor:
    """How far a log has been read, and which of its records the reader selects."""

    only: Filter = field(default_factory=Filter)
    positions: dict[str, Position] = field(default_factory=dict)
    """The position in each chain, by the chain's name."""

    def __post_init__(self) -> None:
        only = self.only
        if only.until:
            raise AuditError("a cursor would pass over the records after --until for good")
        if only.subject_ref is not None or only.request_id is not None:
            raise AuditError("a cursor follows the whole log, not one --subject or --request-id")

    def advance(self, store: Store) -> Iterator[Record]:
        """Read the selected records that are new, oldest first, and move past each.

        It ends with the records that were committed when it was called. An AuditError is raised if
        the log lacks a record that the cursor has passed, or has a gap after it.
        """
        # Only IDs are read in the snapshot, so that a slow consumer cannot keep it open.
        with store.snapshot():
            first_id, last_ids = self._unread(store)
        return self._read(store, first_id, last_ids) if last_ids else iter(())

    def _unread(self, store: Store) -> tuple[str, dict[str, str]]:
        """The ID of the oldest unread record, and the last ID of each chain that has any."""
        passed = [position.decision_id for position in self.positions.values()]
        if absent := next(store.absent_ids(passed), None):
            raise AuditError(
                f"{store.name} lacks record {absent}, which the cursor has passed. It is another "
                f"log, or was restored from an earlier backup. {_START_AGAIN}"
            )
        left = store.count_records() - sum(own.sequence for own in self.positions.values())
        newest_passed = max(passed, default="")
        first_id, last_ids = "", dict[str, str]()
        for decision_id in store.record_ids():
            # Go further back than the cursor's newest record only while some are unaccounted for.
            if left <= 0 and decision_id <= newest_passed:
                break
            if decision_id > self._position(decision_id).decision_id:
                left, first_id = left - 1, decision_id
                last_ids.setdefault(chain_of(decision_id), decision_id)
        if left:
            raise AuditError(
                f"{store.name} no longer holds the records that the cursor has passed; run "
                f"`loe audit verify`. {_START_AGAIN}"
            )
        return first_id, last_ids

    def _read(self, store: Store, first_id: str, last_ids: dict[str, str]) -> Iterator[Record]:
        since = EPOCH + timedelta(microseconds=store.record(first_id).header.time_us)
        last_id = max(last_ids.values())
        for record in store.records(Filter(since=since)):
            decision_id, sequence = record.header.decision_id, record.header.sequence
            if decision_id > last_id:
                return
            chain, position = chain_of(decision_id), self._position(decision_id)
            if not position.decision_id < decision_id <= last_ids.get(chain, ""):
                continue
            if sequence != position.sequence + 1:
                raise AuditError(
                    f"record {decision_id} is number {sequence} of its chain, but number "
                    f"{position.sequence + 1} is next; run `loe audit verify`"
                )
            self.positions[chain] = Position(decision_id, sequence)
            if self._selects(record):
                yield record

    def _position(self, decision_id: str) -> Position:
        return self.positions.get(chain_of(decision_id), _UNREAD)

    def _selects(self, record: Record) -> bool:
        """Apply the filter here and not in SQL, because the cursor must count every record."""
        only, header = self.only, record.header
        if only.since and header.time_us < microseconds(only.since):
            return False
        return only.rule_id in (None, header.outcome.rule_id) and only.keeps(record)


@contextmanager
def cursor_file(path: Path, only: Filter) -> Iterator[Cursor]:
    """Yield the cursor in a file, and save it if the block ends without an error.

    An absent or empty file gives a cursor at the start of the log. The file is locked meanwhile.
    """
    cursor = Cursor(only)
    final = path.resolve()
    with final.with_name(f"{final.name}-lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise AuditError(f"another export is using the cursor {path}") from None
        if path.exists() and path.stat().st_size:
            cursor.positions = _load_positions(path, only)
        yield cursor
        form = {_FORMAT_KEY: 1, "filter": _filter_json(only), "last": [*cursor.positions.values()]}
        with atomic_write(path) as stream:
            stream.write(json.dumps(form).encode() + b"\n")


def _load_positions(path: Path, only: Filter) -> dict[str, Position]:
    """Read a cursor file. One that was used with another filter is refused."""
    not_a_cursor = AuditError(f"{path} is not a cursor file of this release")
    try:
        with path.open("rb") as stream:
            form = parse_json_text(stream.read(_LARGEST_FILE_BYTES))
    except ValueError:
        raise not_a_cursor from None
    if not isinstance(form, dict) or form.get(_FORMAT_KEY) != 1:
        raise not_a_cursor
    if not isinstance(form.get("last"), list):
        raise not_a_cursor
    positions = {}
    for item in form["last"]:
        match item:
            case [str(decision_id), int(sequence)] if decision_id.isalnum() and sequence > 0:
                positions[chain_of(decision_id)] = Position(decision_id, sequence)
            case _:
                raise not_a_cursor
    if form.get("filter") != _filter_json(only):
        raise AuditError(
            f"the cursor {path} was used with other filters, so it may have passed over records "
            "that these select; give the same filters, or a new cursor file"
        )
    return positions


def _filter_json(only: Filter) -> dict[str, object]:
    form = {
        "rule": only.rule_id,
        "model": only.model,
        "since_us": microseconds(only.since) if only.since else None,
        "action": only.action,
        "caller": only.caller,
        "events": None if only.kinds is None else sorted(only.kinds),
    }
    return {name: value for name, value in form.items() if value is not None}
