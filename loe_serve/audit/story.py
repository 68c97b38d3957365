"""Gathers all that the log says about one record: its release, what followed it, and any holds."""

from dataclasses import dataclass

from loe_serve.audit.filters import Filter
from loe_serve.audit.records import Record
from loe_serve.audit.releases import ModelRelease, find_releases, release_of
from loe_serve.audit.rule_pds import with_pds
from loe_serve.audit.store import Store


@dataclass(frozen=True)
class LegalHold:
    """The record that placed a legal hold, and the one that lifted it, if any."""

    placed: Record
    lifted: Record | None


@dataclass(frozen=True)
class Story:
    """A record and the records that concern it. Each list starts with the oldest."""

    record: Record
    release: ModelRelease | None
    """The release that made this decision, or that this record starts or ends."""
    final_decisions: list[Record]
    loan_outcomes: list[Record]
    holds: list[LegalHold]
    """The holds on the record's subject. Once the record is erased, its subject is unknown."""
    erasure: Record | None

    @property
    def is_replica_certain(self) -> bool:
        """Whether the record shares a chain with its release, and not only a model and a time."""
        events = (self.release.start, self.release.end) if self.release else ()
        return any(own and own.header.chain == self.record.header.chain for own in events)

    @property
    def final_decision(self) -> Record | None:
        """The final decision that holds. It supersedes the others."""
        return self.final_decisions[-1] if self.final_decisions else None


def read_story(store: Store, decision_id: str) -> Story:
    """Read a record's story from one snapshot, or raise an AuditError if there is no record."""
    with store.snapshot():
        (record,) = with_pds(store, [store.record(decision_id)])
        followers = list(store.events_about(decision_id))
        erasure = store.find(record.erased_by) if record.erased_by else None
        return Story(
            record=record,
            release=_release(store, record),
            final_decisions=[own for own in followers if own.kind == "final_decision"],
            loan_outcomes=[own for own in followers if own.kind == "loan_outcome"],
            holds=_holds(store, record.payload.subject_ref if record.payload else ""),
            erasure=erasure.parse() if erasure else None,
        )


def _release(store: Store, record: Record) -> ModelRelease | None:
    if record.is_decision:
        return release_of(store, record)
    if record.kind not in ("model_start", "model_end"):
        return None
    header = record.header
    start_id = header.model_end.start_id or header.decision_id
    releases = find_releases(store, Filter(model=header.model_digest))
    return next((own for own in releases if own.start.header.decision_id == start_id), None)


def _holds(store: Store, subject_ref: str) -> list[LegalHold]:
    if not subject_ref:
        return []
    only = Filter(subject_ref=subject_ref, kinds=frozenset({"hold", "release"}))
    found = list(store.records(only))
    lifted = {own.header.release.hold_id: own for own in found if own.kind == "release"}
    return [
        LegalHold(own, lifted.get(own.header.decision_id)) for own in found if own.kind == "hold"
    ]
