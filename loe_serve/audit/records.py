"""The forms of a record: an `Entry` to write, a `StoredRecord` row, and a parsed `Record`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from google.protobuf.struct_pb2 import Struct, Value

from loe_serve.errors import AuditError
from loe_serve.v1.audit_pb2 import Block, RecordHeader, RecordPayload, ShadowResult
from loe_serve.v1.decision_pb2 import ReasonBasis

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
INDEXED_KINDS = ("model_start", "model_end", "final_decision", "loan_outcome")
"""The kinds of record that have a row in the table `events`."""

SALT_BYTES = 16
CHUNK_SUFFIX = "c"
"""A chunk's ID, in `chunks` and in `payloads`, is its first row's ID and then this."""

_CUT_REFERENCE_CHARACTERS = 256


class Event(NamedTuple):
    """What happened: the model, and its outcome or some other kind of event.

    Many records share one event, such as all full matches of a rule, so it is serialised once and
    reused. The other fields repeat the parts of it that the writer needs.
    """

    header_part: bytes
    model_digest: str
    rule_id: str | None
    is_decision: bool
    events_row: tuple[str, str | None] | None
    """The event's kind and the record that it is about, if it has a row in `events`."""

    @classmethod
    def of(cls, header: RecordHeader) -> "Event":
        """Make an event from a header in which only the model and the event are set."""
        rule_id = header.outcome.rule_id or None
        is_decision = holds_request_id(header)
        serialised = header.SerializeToString()
        return cls(serialised, header.model_digest, rule_id, is_decision, event_index(header))


def holds_request_id(header: RecordHeader) -> bool:
    """Whether a record keeps its request ID from being decided again."""
    return header.WhichOneof("event") in ("outcome", "block")


def event_index(header: RecordHeader) -> tuple[str, str | None] | None:
    """The `kind` and `about` of a record's row in `events`, or None if it has no such row."""
    kind = header.WhichOneof("event")
    if kind is None or kind not in INDEXED_KINDS:
        return None
    about = (
        header.model_end.start_id
        or header.final_decision.decision_id
        or header.loan_outcome.decision_id
    )
    return kind, about or None


class SealedChunk(NamedTuple):
    """Some rows of a block, ready to be stored."""

    rows: int
    header: bytes
    subject_key: bytes
    payload: bytes


def chunk_id(prefix: str, position: int) -> str:
    """The ID of the chunk whose first row has this position among the records of one commit."""
    return f"{prefix}{position:06x}{CHUNK_SUFFIX}"


class Entry(NamedTuple):
    """A record to be written. The writer adds its ID, its time and its hashes."""

    event: Event
    request_id: str
    subject_ref: str
    payload: bytes
    unless_decided: bool = True
    """If true, the entry is not written when its request ID already has a decision."""
    caller: str = ""
    chunks: Sequence[SealedChunk] = ()
    """The rows of a block, as `blocks.block_entry` prepares them."""


class Rows(NamedTuple):
    """The rows to insert for one group of entries.

    `records`, `payloads` and `chunks` are flat lists for the tables of those names: all the values
    of the first row, then all those of the second, and so on.
    """

    decision_ids: list[str]
    records: list[object]
    payloads: list[object]
    events: list[tuple[str, str, str | None]]
    chunks: list[object]


class StoredRecord(NamedTuple):
    """One row of the `records` table, unparsed, with its rows of `payloads` and `erasures`."""

    decision_id: str
    model_digest: str
    rule_id: str | None
    request_key: bytes | None
    header: bytes
    link: bytes
    subject_key: bytes | None
    salt: bytes | None
    payload: bytes | None
    erased_by: str | None

    def block(self) -> Block | None:
        """The block that this record stands for, or None if it is an ordinary record."""
        if self.salt is not None:  # a block has no payload of its own
            return None
        try:
            header = RecordHeader.FromString(self.header)
        except DecodeError:
            return None
        return header.block if header.HasField("block") else None

    def parse(self) -> "Record":
        """Decode the header and the payload, or raise an AuditError if either is damaged."""
        try:
            header = RecordHeader.FromString(self.header)
            payload = None if self.payload is None else RecordPayload.FromString(self.payload)
        except DecodeError:
            raise AuditError(f"record {self.decision_id} is damaged") from None
        if payload is None and header.HasField("block"):  # its first row should have been read
            raise AuditError(f"record {self.decision_id} is damaged")
        return Record(header, payload, self.erased_by)


@dataclass(frozen=True)
class Record:
    """A record that was read from the log. Its payload is None if it is erased or missing."""

    header: RecordHeader
    payload: RecordPayload | None
    erased_by: str | None = None
    """The ID of the erasure record that deleted the payload."""

    @property
    def kind(self) -> str:
        """What the record is: "decision", or else the name of its event in audit.proto."""
        field = self.header.WhichOneof("event")
        if field is None:
            raise AuditError(f"record {self.header.decision_id} is damaged")
        return "decision" if field == "outcome" else field

    @property
    def is_decision(self) -> bool:
        return self.header.HasField("outcome")

    @property
    def time_text(self) -> str:
        """The record's time in ISO 8601, in UTC and to the microsecond."""
        try:
            time = EPOCH + timedelta(microseconds=self.header.time_us)
        except OverflowError:
            raise AuditError(f"record {self.header.decision_id} is damaged") from None
        return time.strftime("%Y-%m-%dT%H:%M:%S.%fZ")

    def to_json(self) -> dict[str, Any]:
        """The record as one flat JSON object. Without a payload, the payload's keys are absent."""
        header, payload = self.header, self.payload
        form: dict[str, Any] = {
            "decision_id": header.decision_id,
            "time": self.time_text,
            "event": self.kind,
            "request_id": header.request_id,
            "caller": header.caller,
            "model": header.model,
            "model_digest": header.model_digest,
        }
        form |= self._event_json()
        if header.HasField("operator"):
            form |= {"operator": header.operator.name, "operator_reason": header.operator.reason}
        if payload is None:
            form["payload"] = "erased" if self.erased_by else "missing"
        else:
            form["subject_ref"] = payload.subject_ref
        if self.erased_by:
            form["erased_by"] = self.erased_by
        if payload is not None and self.kind in ("decision", "refusal"):
            form["inputs"] = struct_json(payload.inputs)
            form["warnings"] = [{"feature": w.feature, "text": w.text} for w in payload.warnings]
            if payload.reasons:
                form["reasons"] = [MessageToDict(reason) for reason in payload.reasons]
                form["reason_basis"] = ReasonBasis.Name(payload.reason_basis)
            if payload.error:
                form["error"] = payload.error
            if payload.shadows:
                form["shadows"] = [_shadow_json(shadow) for shadow in payload.shadows]
        if payload is not None and self.kind == "final_decision":
            form["underwriter"] = payload.underwriter
            form["underwriter_reason"] = payload.underwriter_reason
        if payload is not None and self.kind == "loan_outcome":
            form["loan_status"] = payload.loan_status
        form |= {"chain": header.chain, "sequence": header.sequence}
        if header.block_id:
            form["block_id"] = header.block_id
        return form | {"trace_id": header.trace_id} if header.trace_id else form

    def _event_json(self) -> dict[str, Any]:
        """The keys of the header's event. `decision_id` and `action` keep their one meaning."""
        event = self.header.outcome if self.is_decision else getattr(self.header, self.kind)
        fields = MessageToDict(event, preserving_proto_field_name=True)
        if self.kind not in ("final_decision", "loan_outcome"):
            return fields
        renamed = {"decision_id": "about", "action": "final_action"}
        return {renamed.get(name, name): value for name, value in fields.items()}


def _shadow_json(shadow: ShadowResult) -> dict[str, Any]:
    """A shadow's result, with the keys of a decision or else with `error`."""
    form: dict[str, Any] = {"model": shadow.model, "model_digest": shadow.model_digest}
    if shadow.HasField("outcome"):
        form |= MessageToDict(shadow.outcome, preserving_proto_field_name=True)
    else:
        form["error"] = shadow.error
    return form | {"inputs": struct_json(shadow.inputs)}


def index_key(text: str) -> bytes | None:
    """Encode a caller's text for an indexed column. Empty text gives None.

    The column holds bytes, because PostgreSQL refuses the NUL character in text.
    """
    return text.encode(errors="surrogateescape") or None


def cut_reference(subject_ref: str) -> str:
    """The part of a subject's reference that release 0.1.0 keeps in the record of a refusal."""
    return subject_ref[:_CUT_REFERENCE_CHARACTERS]


def request_key(request_id: str, caller: str) -> bytes | None:
    """The key that makes a request ID unique for each caller, or None if there is no request ID.

    The byte FF separates the two parts. It never occurs in UTF-8, so no two pairs share a key.
    """
    return b"%b\xff%b" % (request_id.encode(), caller.encode()) if request_id else None


def microseconds(time: datetime) -> int:
    """The microseconds from 1970 to a time. An earlier time gives 0."""
    return max((time - EPOCH) // timedelta(microseconds=1), 0)


def struct_json(struct: Struct) -> dict[str, Any]:
    """Convert a protobuf Struct to a JSON object with sorted keys."""
    return {name: value_json(struct.fields[name]) for name in sorted(struct.fields)}


def value_json(value: Value) -> Any:
    """Convert a protobuf Value to JSON. NaN and infinities, which JSON lacks, become text."""
    match value.WhichOneof("kind"):
        case "number_value":
            return _number_json(value.number_value)
        case "string_value":
            return value.string_value
        case "bool_value":
            return value.bool_value
        case "list_value":
            return [value_json(item) for item in value.list_value.values]
        case "struct_value":
            return struct_json(value.struct_value)
        case _:
            return None


def _number_json(number: float) -> float | str:
    if math.isnan(number):
        return "NaN"
    if math.isinf(number):
        return "Infinity" if number > 0 else "-Infinity"
    return int(number) if number.is_integer() and abs(number) < 2**53 else number
