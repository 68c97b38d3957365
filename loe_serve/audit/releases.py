"""Releases: the time for which one replica answered with one model, between two records."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Literal

from loe_serve.audit.chain import chain_of
from loe_serve.audit.filters import Filter
from loe_serve.audit.records import Entry, Event, Record, microseconds
from loe_serve.audit.store import Store
from loe_serve.v1.audit_pb2 import ModelEnd, ModelStart, RecordHeader

EndCause = Literal["replaced", "removed", "stopped"]

# Few enough that a query ends well within PostgreSQL's time limit.
_IDS_PER_QUERY = 50_000


@dataclass(frozen=True)
class ModelRelease:
    """One model on one replica, from its start record to its end record."""

    start: Record
    end: Record | None = None
    """None while the model is served, and for good if its replica was killed."""
    last_seen: Record | None = None
    """The latest record known to come from the replica, if the release has no end."""

    def may_overlap(self, since: datetime | None, until: datetime | None) -> bool:
        """Whether the model may have been live in a period. Without an end, it may still be."""
        if until and self.start.header.time_us >= microseconds(until):
            return False
        return not (since and self.end and self.end.header.time_us < microseconds(since))

    def is_known_live_from(self, since: datetime | None) -> bool:
        """Whether the log shows that the release lasted until `since` or longer."""
        last = self.end or self.last_seen or self.start
        return since is None or last.header.time_us >= microseconds(since)

    def covers(self, decision: Record) -> bool:
        """Whether a record is of this model, and lies between the start and any end."""
        started, header = self.start.header, decision.header
        return (
            (header.model, header.model_digest) == (started.model, started.model_digest)
            and started.time_us <= header.time_us
            and (self.end is None or header.time_us <= self.end.header.time_us)
        )


def start_entry(name: str, digest: str, start: ModelStart) -> Entry:
    """The entry that starts a release."""
    return _entry(RecordHeader(model=name, model_digest=digest, model_start=start))


def end_entry(name: str, digest: str, start_id: str, cause: EndCause) -> Entry:
    """The entry that ends the release which the record `start_id` started."""
    end = ModelEnd(start_id=start_id, cause=cause)
    return _entry(RecordHeader(model=name, model_digest=digest, model_end=end))


def source_text(source: Path) -> str:
    """A served file or folder as start records name it."""
    return os.fsencode(source.absolute()).decode(errors="backslashreplace")


def read_releases(store: Store) -> list[ModelRelease]:
    """Every release, in the order of the starts. `last_seen` is left unset."""
    starts, ends = [], dict[str, Record]()
    for record in store.events("model_start", "model_end"):
        if record.kind == "model_start":
            starts.append(record)
        else:
            # An end is written again if it is unknown whether its commit succeeded.
            ends.setdefault(record.header.model_end.start_id, record)
    return [ModelRelease(start, ends.get(start.header.decision_id)) for start in starts]


def find_releases(store: Store, only: Filter) -> list[ModelRelease]:
    """The releases of the filter's model that may have been live in its period."""
    of_model = Filter(model=only.model)
    found = [
        release
        for release in read_releases(store)
        if of_model.keeps(release.start) and release.may_overlap(only.since, only.until)
    ]
    return list(_with_last_seen(store, found))


def release_of(store: Store, decision: Record) -> ModelRelease | None:
    """The release within which a decision was made, or None if release 0.1.0 made it.

    A decision names its chain, and not its replica. If a failed commit has made the replica start
    a new chain, the answer is the latest release of the same model that covers the decision.
    """
    covering = [release for release in read_releases(store) if release.covers(decision)]
    chain = decision.header.chain
    own = [r for r in covering if chain in (r.start.header.chain, (r.end or r.start).header.chain)]
    return (own or covering)[-1] if covering else None


def last_served(store: Store, source: Path) -> dict[str, Record]:
    """The start record of each model that was last served from a file or folder, by its name.

    These are the models of the replica that last started or removed one.
    """
    wanted = source_text(source)
    by_replica: dict[str, dict[str, Record]] = {}
    replica_of: dict[str, str] = {}
    latest: dict[str, Record] = {}
    for record in store.events("model_start", "model_end"):
        header = record.header
        if header.model_start.source == wanted:
            replica_of[header.decision_id] = replica = header.model_start.replica
            latest = by_replica.setdefault(replica, {})
            latest[header.model] = record
        elif header.model_end.cause == "removed" and header.model_end.start_id in replica_of:
            latest = by_replica[replica_of[header.model_end.start_id]]
            started = latest.get(header.model)
            if started and started.header.decision_id == header.model_end.start_id:
                del latest[header.model]
    return latest


def _with_last_seen(store: Store, releases: list[ModelRelease]) -> Iterator[ModelRelease]:
    unended = [release.start.header.decision_id for release in releases if release.end is None]
    last_ids = _last_of_chains(store, min(unended)) if unended else {}
    for release in releases:
        last = None if release.end else last_ids.get(release.start.header.chain)
        yield replace(release, last_seen=store.record(last)) if last else release


def _last_of_chains(store: Store, after: str) -> dict[str, str]:
    """The last ID of each chain that has a record after this ID, by the chain's name."""
    sql = (
        "SELECT max(decision_id) FROM (SELECT decision_id FROM records WHERE decision_id > ?"
        f" ORDER BY decision_id LIMIT {_IDS_PER_QUERY}) AS page"
        " GROUP BY substr(decision_id, 15, 12)"
    )
    last_ids: dict[str, str] = {}
    while page := store.query(sql, (after,)):
        last_ids |= {chain_of(last): last for (last,) in page}
        (after,) = max(page)
    return last_ids


def _entry(header: RecordHeader) -> Entry:
    return Entry(Event.of(header), request_id="", subject_ref="", payload=b"")
