"""Which records a reader wants."""

from dataclasses import dataclass
from datetime import datetime

from loe_serve.audit.chain import id_prefix
from loe_serve.audit.records import Record, index_key, microseconds

Conditions = dict[str, tuple[object, ...]]
"""SQL conditions that must all hold, each with the values of its placeholders."""

_SHORTEST_DIGEST = 8
# As a subquery, so that no planner walks the whole log in order instead of using the index.
_BY_REQUEST = (
    "decision_id IN (SELECT decision_id FROM records WHERE request_key >= ? AND request_key < ?)"
)


@dataclass(frozen=True)
class Filter:
    rule_id: str | None = None
    model: str | None = None
    """A name, or eight or more leading digits of a digest."""
    subject_ref: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    """Exclusive."""
    request_id: str | None = None
    """The decisions that claimed it: one for each caller at most."""

    def conditions(self) -> Conditions:
        """All but the model, which `keeps` tests."""
        conditions: Conditions = {}
        if self.rule_id is not None:
            conditions["rule_id = ?"] = (self.rule_id,)
        if self.subject_ref is not None:
            conditions["subject_key = ?"] = (index_key(self.subject_ref),)
        if self.since:
            conditions["decision_id >= ?"] = (_first_id_at(self.since),)
        if self.until:
            conditions["decision_id < ?"] = (_first_id_at(self.until),)
        if self.request_id is not None:
            first = (index_key(self.request_id) or b"") + b"\xff"
            conditions[_BY_REQUEST] = (first, first + b"\xff")
        return conditions

    def keeps(self, record: Record) -> bool:
        name, header = self.model, record.header
        if name is None or name == header.model:
            return True
        return len(name) >= _SHORTEST_DIGEST and header.model_digest.startswith(name)


def _first_id_at(time: datetime) -> str:
    return id_prefix(min(microseconds(time), 16**14 - 1))
