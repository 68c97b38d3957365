"""A record on its way into the log, as it is stored, and as it is read back."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from google.protobuf.struct_pb2 import Struct, Value

from loe_serve.errors import AuditError
from loe_serve.v1.audit_pb2 import RecordHeader, RecordPayload
from loe_serve.v1.decision_pb2 import ReasonBasis

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Event(NamedTuple):
    """The part of a header that many records share, serialised once."""

    header_part: bytes
    model_digest: str
    rule_id: str | None
    is_decision: bool

    @classmethod
    def of(cls, header: RecordHeader) -> "Event":
        rule_id = header.outcome.rule_id or None
        is_decision = header.HasField("outcome")
        return cls(header.SerializeToString(), header.model_digest, rule_id, is_decision)


class Entry(NamedTuple):
    """What a writer is asked to record."""

    event: Event
    request_id: str
    subject_ref: str
    payload: bytes
    unless_decided: bool = True
    """Whether an earlier decision under the request ID takes this entry's place."""
    caller: str = ""


class Rows(NamedTuple):
    """A sealed group: the values of its rows in each table, one row after another."""

    decision_ids: list[str]
    records: list[object]
    payloads: list[object]


class StoredRecord(NamedTuple):
    """A row of `records`, then what `payloads` and `erasures` hold for it."""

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

    def parse(self) -> "Record":
        try:
            header = RecordHeader.FromString(self.header)
            payload = None if self.payload is None else RecordPayload.FromString(self.payload)
        except DecodeError:
            raise AuditError(f"record {self.decision_id} is damaged") from None
        return Record(header, payload, self.erased_by)


@dataclass(frozen=True)
class Record:
    header: RecordHeader
    payload: RecordPayload | None
    erased_by: str | None = None
    """The ID of the erasure that took the payload."""

    @property
    def kind(self) -> str:
        """decision, refusal, erasure, hold or release."""
        field = self.header.WhichOneof("event")
        if field is None:
            raise AuditError(f"record {self.header.decision_id} is damaged")
        return "decision" if field == "outcome" else field

    @property
    def is_decision(self) -> bool:
        return self.header.HasField("outcome")

    @property
    def time_text(self) -> str:
        try:
            time = EPOCH + timedelta(microseconds=self.header.time_us)
        except OverflowError:
            raise AuditError(f"record {self.header.decision_id} is damaged") from None
        return time.strftime("%Y-%m-%dT%H:%M:%S.%fZ")

    def to_json(self) -> dict[str, Any]:
        """One flat object. The payload's keys are absent if the payload is."""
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
        event = header.outcome if self.is_decision else getattr(header, self.kind)
        form |= MessageToDict(event, preserving_proto_field_name=True)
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
        return form | {"chain": header.chain, "sequence": header.sequence}


def index_key(text: str) -> bytes | None:
    """A caller's text as a key. Bytes, because some databases refuse a NUL in text."""
    return text.encode(errors="surrogateescape") or None


def request_key(request_id: str, caller: str) -> bytes | None:
    """UTF-8 never holds the byte FF, so no two pairs share a key."""
    return b"%b\xff%b" % (request_id.encode(), caller.encode()) if request_id else None


def microseconds(time: datetime) -> int:
    """Since 1970, and never before it."""
    return max((time - EPOCH) // timedelta(microseconds=1), 0)


def struct_json(struct: Struct) -> dict[str, Any]:
    return {name: value_json(struct.fields[name]) for name in sorted(struct.fields)}


def value_json(value: Value) -> Any:
    """Any value that a caller can send, even one that JSON has no number for."""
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
