"""Works out past decisions again, from their records and the models archived in the log."""

from functools import lru_cache

from google.protobuf.struct_pb2 import Struct

from loe_serve.audit.records import Record
from loe_serve.audit.replay import NotStoredError, is_same_outcome
from loe_serve.audit.store import Store
from loe_serve.errors import AuditError, DataError, ServiceError
from loe_serve.service.runtime.answers import ServedModel
from loe_serve.service.runtime.inputs import read_inputs
from loe_serve.v1.audit_pb2 import Outcome, RecordPayload
from loe_serve.v1.decision_pb2 import DecideResponse

_CACHED_MODELS = 16


class Archive:
    """Decides a record again with the model that first decided it, for retries and for replay."""

    def __init__(self, store: Store) -> None:
        self._load = lru_cache(_CACHED_MODELS)(
            lambda name, digest: ServedModel(name, store.model(digest))
        )

    def outcome(self, record: Record) -> Outcome:
        """Decide the record's inputs again, and return the outcome."""
        served = self._model_of(record)
        return served.outcome(served.decide(_payload_of(record).inputs))

    def payload(self, record: Record) -> RecordPayload:
        """Decide the record's inputs again, and return the payload, which has the reasons."""
        stored = _payload_of(record)
        answer = self._model_of(record).answer(stored.inputs, stored.subject_ref, trace=False)
        return RecordPayload.FromString(answer.payload)

    def response(self, record: Record, *, trace: bool = True) -> DecideResponse:
        """Rebuild the answer that the caller was given.

        An AuditError is raised if deciding again does not give the recorded outcome.
        """
        decision_id = record.header.decision_id
        try:
            repeats = is_same_outcome(record.header.outcome, self.outcome(record))
        except (DataError, ServiceError):
            repeats = False
        if not repeats:
            raise AuditError(f"record {decision_id} does not follow from its inputs and its model")
        inputs = _payload_of(record).inputs
        response = self._model_of(record).answer(inputs, "", trace=trace).response
        response.decision_id = decision_id
        return response

    def is_same_request(self, record: Record, model: str, subject_ref: str, inputs: Struct) -> bool:
        """Whether a request has the record's model, subject and inputs.

        The inputs are compared as the record's model reads them, so names that it ignores may
        differ. An erased record matches no request.
        """
        header, payload = record.header, record.payload
        if payload is None or payload.subject_ref != subject_ref:
            return False
        if model not in ("", header.model, header.model_digest):
            return False
        reader = self._model_of(record).model
        try:
            return read_inputs(reader, inputs) == read_inputs(reader, payload.inputs)
        except (DataError, ServiceError):
            return False

    def _model_of(self, record: Record) -> ServedModel:
        return self._load(record.header.model, record.header.model_digest)


def outcome_by(other: ServedModel, record: Record) -> Outcome:
    """Decide the record's inputs with another model, and return the outcome."""
    inputs = _payload_of(record).inputs
    if absent := [f.name for f in other.model.inputs.required if f.name not in inputs.fields]:
        raise NotStoredError(f"not stored: {', '.join(absent)}")
    return other.outcome(other.decide(inputs))


def _payload_of(record: Record) -> RecordPayload:
    if record.payload is None:
        fate = "was erased" if record.erased_by else "is missing"
        raise AuditError(f"the payload of record {record.header.decision_id} {fate}")
    return record.payload
