"""Past decisions, worked out again from their records and the models archived beside them."""

from functools import lru_cache

from google.protobuf.struct_pb2 import Struct

from loe_serve.audit.records import Record
from loe_serve.audit.store import Store
from loe_serve.errors import AuditError, DataError
from loe_serve.service.answers import ServedModel
from loe_serve.service.inputs import read_inputs
from loe_serve.service.refusals import ServiceError
from loe_serve.v1.audit_pb2 import Outcome, RecordPayload
from loe_serve.v1.decision_pb2 import DecideResponse

_CACHED_MODELS = 16


class Archive:
    def __init__(self, store: Store) -> None:
        self._load = lru_cache(_CACHED_MODELS)(
            lambda name, digest: ServedModel(name, store.model(digest))
        )

    def outcome(self, record: Record) -> Outcome:
        """What the record's model makes of the record's inputs."""
        served = self._model_of(record)
        return served.outcome(served.decide(_payload_of(record).inputs))

    def response(self, record: Record, *, trace: bool = True) -> DecideResponse:
        """The answer that the caller was given."""
        decision_id = record.header.decision_id
        try:
            repeats = self.outcome(record) == record.header.outcome
        except (DataError, ServiceError):
            repeats = False
        if not repeats:
            raise AuditError(f"record {decision_id} does not follow from its inputs and its model")
        inputs = _payload_of(record).inputs
        response = self._model_of(record).answer(inputs, "", trace=trace).response
        response.decision_id = decision_id
        return response

    def is_same_request(self, record: Record, model: str, subject_ref: str, inputs: Struct) -> bool:
        """Inputs are compared as the record's model reads them."""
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


def _payload_of(record: Record) -> RecordPayload:
    if record.payload is None:
        raise AuditError(f"the payload of record {record.header.decision_id} is missing")
    return record.payload
