"""Selects the records that are read from a log."""

from dataclasses import dataclass, replace
from datetime import datetime

from loe_serve.audit.chain import id_prefix
from loe_serve.audit.records import Record, cut_reference, index_key, microseconds
from loe_serve.v1.model_pb2 import Action

Conditions = dict[str, tuple[object, ...]]
"""SQL conditions that must all hold, each with the values of its placeholders."""

_SHORTEST_DIGEST = 8
# Written as a subquery so that the database uses the index on request_key. Otherwise it may scan
# the whole log, to get the records in the order of their IDs.
_BY_REQUEST = (
    "decision_id IN (SELECT decision_id FROM records WHERE request_key >= ? AND request_key < ?)"
)


@dataclass(frozen=True)
class Filter:
    """The conditions that a record must all meet. A field that is None sets no condition."""

    rule_id: str | None = None
    model: str | None = None
    """A model's name, or eight or more leading digits of its digest."""
    subject_ref: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    """Records at exactly this time are left out."""
    request_id: str | None = None
    """Selects the decisions made under this request ID. A caller has one, or one block."""
    action: Action.ValueType | None = None
    """Selects the decisions that were answered with this action, whatever was finally decided."""
    caller: str | None = None
    kinds: frozenset[str] | None = None
    """Selects the records whose `Record.kind` is one of these."""

    def conditions(self) -> Conditions:
        """The conditions as SQL. Those on fields that have no column are left to `keeps`."""
        conditions: Conditions = {}
        if self.rule_id is not None:
            conditions["rule_id = ?"] = (self.rule_id,)
        if self.subject_ref is not None:
            whole, cut = index_key(self.subject_ref), index_key(cut_reference(self.subject_ref))
            if whole == cut:
                conditions["subject_key = ?"] = (whole,)
            else:
                conditions["subject_key IN (?, ?)"] = (whole, cut)
        if self.since:
            conditions["decision_id >= ?"] = (_first_id_at(self.since),)
        if self.until:
            conditions["decision_id < ?"] = (_first_id_at(self.until),)
        if self.request_id is not None:
            # A request key is the ID, the byte FF and the caller. This range covers all callers.
            first = (index_key(self.request_id) or b"") + b"\xff"
            conditions[_BY_REQUEST] = (first, first + b"\xff")
        return conditions

    def chunk_conditions(self) -> Conditions:
        """The conditions that all the rows of a chunk meet or fail together, as SQL."""
        conditions = replace(self, rule_id=None, subject_ref=None).conditions()
        if bounds := conditions.pop(_BY_REQUEST, None):
            conditions[_BY_REQUEST.replace("decision_id", "block_id", 1)] = bounds
        return conditions

    def subject_keys(self) -> list[bytes] | None:
        """The keys that the subject may be recorded under, or None if any subject is selected."""
        if self.subject_ref is None:
            return None
        references = dict.fromkeys((self.subject_ref, cut_reference(self.subject_ref)))
        return [key for reference in references if (key := index_key(reference))]

    def keeps(self, record: Record) -> bool:
        """Whether a record meets the conditions that `conditions` cannot express."""
        name, header, subject = self.model, record.header, self.subject_ref
        # Only a refusal cuts a reference. Any other record under the cut one is somebody else's.
        is_long = subject is not None and subject != cut_reference(subject)
        is_cut = is_long and record.payload is not None and record.payload.subject_ref != subject
        if is_cut and not header.HasField("refusal"):
            return False
        if self.action is not None and header.outcome.action != self.action:
            return False
        if self.caller is not None and header.caller != self.caller:
            return False
        if self.kinds is not None and record.kind not in self.kinds:
            return False
        if name is None or name == header.model:
            return True
        return len(name) >= _SHORTEST_DIGEST and header.model_digest.startswith(name)


def _first_id_at(time: datetime) -> str:
    """The lowest decision ID at or after a time. An ID has 14 hex digits for the time."""
    return id_prefix(min(microseconds(time), 16**14 - 1))
