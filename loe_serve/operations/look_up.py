"""Finds decisions in an audit log, and reads all that it says of one. Nothing is written."""

import heapq
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, islice

from loe_serve.audit.filters import Filter
from loe_serve.audit.locations import open_store
from loe_serve.audit.records import Record
from loe_serve.audit.replay import ExplainedRecord, explain
from loe_serve.audit.rule_pds import with_pds
from loe_serve.audit.store import Store
from loe_serve.audit.story import Story, read_story
from loe_serve.errors import AuditError
from loe_serve.service.runtime.archive import Archive

_ANSWERS = frozenset({"decision", "refusal"})
_RECORD_ID = re.compile("[0-9a-f]{32}")


@dataclass(frozen=True)
class FoundDecision:
    """The record of a decision or of a refused request, and the final decision that holds."""

    record: Record
    final_decision: Record | None


@dataclass(frozen=True)
class FoundDecisions:
    """Some of the decisions that match a search, the latest first."""

    decisions: tuple[FoundDecision, ...]
    has_more: bool
    log_name: str
    """Where the log is, without any user name or password."""


def find_decisions(location: str, text: str, *, skip: int = 0, most: int = 20) -> FoundDecisions:
    """Find the decisions whose subject, request ID or own ID is `text`. Empty text finds all.

    The ID of a final decision or of a loan's outcome finds the decision that it is about. An erased
    record has lost its subject, so only its IDs find it.
    """
    with open_store(location) as store, store.snapshot():
        found = list(islice(_matches(store, text), skip, skip + most + 1))
        records = list(with_pds(store, found[:most]))
        later = store.events_about(*map(_id_of, records)) if records else ()
        finals = {own.header.final_decision.decision_id: own for own in later}
    decisions = (FoundDecision(record, finals.get(_id_of(record))) for record in records)
    return FoundDecisions(tuple(decisions), len(found) > most, store.name)


def explain_record(location: str, record_id: str) -> tuple[Story, ExplainedRecord]:
    """Read a record's story, and work out its trace with the model that the log archived."""
    with open_store(location) as store:
        story = read_story(store, record_id)
        return story, explain(story.record, Archive(store).response)


def explain_decision(location: str, decision_id: str) -> tuple[Story, ExplainedRecord]:
    """Do what `explain_record` does, but refuse any record other than a decision or a refusal."""
    if not _RECORD_ID.fullmatch(decision_id):
        raise AuditError("a decision ID is 32 hexadecimal digits")
    story, explained = explain_record(location, decision_id)
    if story.record.kind not in _ANSWERS:
        raise AuditError(f"record {decision_id} is not a decision; `loe audit show` prints it")
    return story, explained


def _matches(store: Store, text: str) -> Iterator[Record]:
    """Each matching record once, the latest first."""
    if not text.strip():
        return store.records(Filter(kinds=_ANSWERS), newest_first=True)
    sources = [_by_id(store, text.strip().lower())]
    # Pasted text often brings spaces along, but a caller's reference may really have them.
    for wanted in {text, text.strip()}:
        for only in (Filter(subject_ref=wanted, kinds=_ANSWERS), Filter(request_id=wanted)):
            sources.append(store.records(only, newest_first=True))
    merged = heapq.merge(*sources, key=_id_of, reverse=True)
    return (next(same) for _, same in groupby(merged, _id_of))


def _by_id(store: Store, record_id: str) -> Iterator[Record]:
    if not _RECORD_ID.fullmatch(record_id) or not (stored := store.find(record_id)):
        return
    record = stored.parse()
    about = record.header.final_decision.decision_id or record.header.loan_outcome.decision_id
    if about and (stored := store.find(about)):
        record = stored.parse()
    if record.kind in _ANSWERS:
        yield record


def _id_of(record: Record) -> str:
    return record.header.decision_id
