"""The Decisions page: finds a decision in the audit log, and shows all that is known of it."""

from urllib.parse import urlencode

from google.protobuf.struct_pb2 import Value

from loe_serve.approvals.signatures import signed_at
from loe_serve.audit.headlines import action_text, headline
from loe_serve.audit.records import Record, value_json
from loe_serve.errors import AuditError, DataError
from loe_serve.operations.look_up import explain_decision, find_decisions
from loe_serve.v1 import decision_pb2
from loe_serve.workbench.formats import value_text
from loe_serve.workbench.page import Context, Page, Visit

_PAGE_SIZE = 12
_MOST_SKIPPED = 12_000


def _view(visit: Visit) -> Context:
    log, query = visit.workbench.audit, visit.query
    assert log is not None
    text = query.text("find")
    skip = query.integer("skip", "the number to skip") if "skip" in query else 0
    if not 0 <= skip <= _MOST_SKIPPED:
        raise DataError(f"the list ends at {_MOST_SKIPPED:,} decisions; search for an older one")

    def address(**fields: object) -> str:
        return "?" + urlencode({"find": text, "skip": skip} | fields)

    found = story = explained = fault = None
    try:
        found = find_decisions(log, text, skip=skip, most=_PAGE_SIZE)
        first = found.decisions[0].record.header.decision_id if found.decisions else ""
        if chosen := query.text("record") or first:
            story, explained = explain_decision(log, chosen)
    except AuditError as error:
        # Shown on the page, so that the search stays at hand while a database is away.
        fault = str(error)
    return {
        "found": found,
        "story": story,
        "explained": explained,
        "fault": fault,
        "address": address,
        "newer": address(skip=max(skip - _PAGE_SIZE, 0)) if skip else None,
        "older": address(skip=skip + _PAGE_SIZE) if found and found.has_more else None,
        **_WORDING,
    }


def _when(record: Record) -> str:
    return record.time_text[:19].replace("T", " ")


def _observed(value: Value) -> str:
    return value_text(value_json(value))


_WORDING = {
    "action_text": lambda action: action_text(action) if action else "",
    "headline": headline,
    "observed": _observed,
    "signed_at": signed_at,
    "when": _when,
    "pb": decision_pb2,
}

page = Page("decisions", "Decisions", view=_view, shown=lambda bench: bench.audit is not None)
