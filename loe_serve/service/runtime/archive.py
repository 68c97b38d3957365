"""Works out past decisions again, from their records and the models archived in the log."""

import asyncio
from random import Random

from google.protobuf.struct_pb2 import Struct

from loe_serve.audit.records import Record
from loe_serve.audit.replay import NotStoredError, is_same_outcome
from loe_serve.audit.store import Store
from loe_serve.errors import AuditError, DataError, ServiceError
from loe_serve.service.runtime.answers import ServedModel
from loe_serve.service.runtime.inputs import comparable_inputs
from loe_serve.v1.audit_pb2 import Outcome, RecordPayload
from loe_serve.v1.decision_pb2 import DecideResponse

_CACHED_MODELS = 64


class Archive:
    """Decides a record again with the model that first decided it, for retries and for replay."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._models: dict[tuple[str, str], ServedModel] = {}
        self._random = Random(0)
        self._loading = asyncio.Lock()

    async def load_model_of(self, record: Record) -> ServedModel:
        """Give the model that decided a record. It is loaded on another thread if need be."""
        if served := self._models.get((record.header.model, record.header.model_digest)):
            return served
        async with self._loading:
            return await asyncio.to_thread(self._model_of, record)

    def outcome(self, record: Record) -> Outcome:
        """Decide the record's inputs again, and return the outcome."""
        served = self._model_of(record)
        return served.outcome(served.decide(_payload_of(record).inputs))

    def payload(self, record: Record) -> RecordPayload:
        """Decide the record's inputs again, and return the payload with its reasons and shadows."""
        stored = _payload_of(record)
        answer = self._model_of(record).answer(stored.inputs, stored.subject_ref, trace=False)
        payload = RecordPayload.FromString(answer.payload)
        if record.header.block_id and not stored.reason_basis:  # the batch asked for no reasons
            payload.ClearField("reasons")
            payload.ClearField("reason_basis")
        payload.shadows.extend(stored.shadows)
        for shadow in payload.shadows:
            if shadow.HasField("outcome"):
                served = self._model(shadow.model, shadow.model_digest)
                shadow.outcome.CopyFrom(served.outcome(served.decide(_all_inputs(stored))))
        return payload

    def response(self, record: Record, *, trace: bool = True) -> DecideResponse:
        """Rebuild the answer that the caller was given.

        An AuditError is raised if deciding again does not give the recorded outcome.
        """
        try:
            return recorded_response(self._model_of(record), record, trace=trace)
        except (DataError, ServiceError):
            raise _does_not_follow(record) from None

    def _model_of(self, record: Record) -> ServedModel:
        return self._model(record.header.model, record.header.model_digest)

    def _model(self, name: str, digest: str) -> ServedModel:
        key = name, digest
        if served := self._models.get(key):
            return served
        served = ServedModel(name, self._store.model(digest), archived=True)
        if len(self._models) >= _CACHED_MODELS:
            # Dropping the least recently used would miss every time in a cycle of one model more.
            self._models.pop(self._random.choice(list(self._models)), None)
        self._models[key] = served
        return served


def recorded_response(served: ServedModel, record: Record, *, trace: bool) -> DecideResponse:
    """Rebuild a record's answer with the model that decided it. The reasons are the recorded ones.

    An AuditError is raised if deciding again does not give the recorded outcome.
    """
    payload = _payload_of(record)
    decision = served.decide(payload.inputs)
    if not is_same_outcome(record.header.outcome, served.outcome(decision)):
        raise _does_not_follow(record)
    response = served.repeat(decision, payload, trace=trace)
    response.decision_id = record.header.decision_id
    return response


def is_same_request(
    served: ServedModel, record: Record, model: str, subject_ref: str, inputs: Struct
) -> bool:
    """Whether a request has the model, subject and inputs of a record that `served` decided.

    The inputs are compared as that model reads them, so names that it ignores may differ, and so
    may spellings that it forgives.
    """
    header, payload = record.header, record.payload
    if payload is None or payload.subject_ref != subject_ref:
        return False
    if model not in ("", header.model, header.model_digest, header.outcome.champion):
        return False
    try:
        sent, first = (comparable_inputs(served.model, own) for own in (inputs, payload.inputs))
    except (DataError, ServiceError):
        return False
    return sent == first


def outcome_by(other: ServedModel, record: Record) -> Outcome:
    """Decide the record's inputs with another model, and return the outcome."""
    inputs = _all_inputs(_payload_of(record))
    if absent := [f.name for f in other.model.inputs.required if f.name not in inputs.fields]:
        raise NotStoredError(f"not stored: {', '.join(absent)}")
    return other.outcome(other.decide(inputs))


def _all_inputs(payload: RecordPayload) -> Struct:
    """The inputs that the answering model knew, and those that only a shadow knew."""
    if not payload.shadows:
        return payload.inputs
    inputs = Struct()
    for part in (payload.inputs, *(shadow.inputs for shadow in payload.shadows)):
        inputs.MergeFrom(part)
    return inputs


def _does_not_follow(record: Record) -> AuditError:
    decision_id = record.header.decision_id
    return AuditError(f"record {decision_id} does not follow from its inputs and its model")


def _payload_of(record: Record) -> RecordPayload:
    if record.payload is None:
        fate = "was erased" if record.erased_by else "is missing"
        raise AuditError(f"the payload of record {record.header.decision_id} {fate}")
    return record.payload
