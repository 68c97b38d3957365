"""Decides a request with a shadow model, for the audit log alone."""

import logging

from google.protobuf.struct_pb2 import Struct

from loe_serve.errors import LoeError
from loe_serve.model.decisions import Decision
from loe_serve.model.features import Feature
from loe_serve.model.values import Row
from loe_serve.service.runtime.answers import ServedModel
from loe_serve.service.runtime.inputs import check_text_lengths, read_value
from loe_serve.service.runtime.logs import log
from loe_serve.service.runtime.metrics import ShadowLabels
from loe_serve.v1.audit_pb2 import RecordPayload, ShadowResult

_CACHED_RESULTS = 8192

ShadowPart = tuple[bytes, ShadowLabels]
"""A serialised RecordPayload that holds one shadow's result, and what it is counted under."""


class Shadow:
    """A shadow model, prepared to follow the one model that answers the caller.

    It reuses the values that the answering model has read, wherever it would read them alike.
    """

    def __init__(self, shadow: ServedModel, answering: ServedModel, max_text: int) -> None:
        self._served = shadow
        self._max_text = max_text
        known, accepted = answering.model.inputs.by_name, shadow.model.inputs.accepted
        self._to_read = [one for one in accepted if not _reads_alike(known.get(one.name), one)]
        self._own_names = [one.name for one in accepted if one.name not in known]
        self._failed = ShadowLabels(shadow.name, "failed")
        self._parts: dict[tuple[object, ...], ShadowPart] = {}
        self._has_logged = False

    def decide(self, inputs: Struct, answering_row: Row) -> ShadowPart:
        """Decide a request that has been answered. A failure is recorded, and never raised."""
        try:
            row = self._read(inputs, answering_row) if self._to_read else answering_row
            part, labels = self._part_of(self._served.model.decide_row(row))
            return (self._with_own_inputs(part, inputs) if self._own_names else part), labels
        except LoeError as error:
            return self._serialised(ShadowResult(error=str(error))), self._failed
        except Exception as error:
            if not self._has_logged:
                self._has_logged = True
                log(logging.ERROR, "shadow failed", error, model=self._served.name)
            failure = ShadowResult(error=f"internal error: {type(error).__name__}")
            return self._serialised(failure), self._failed

    def _read(self, inputs: Struct, answering_row: Row) -> Row:
        check_text_lengths(self._own_names, inputs, self._max_text)
        row, find = dict(answering_row), inputs.fields.get
        for feature in self._to_read:
            if (value := find(feature.name)) is not None:
                row[feature.name] = read_value(feature, value)
        return row

    def _part_of(self, decision: Decision) -> ShadowPart:
        """Serialise the outcome once for all the decisions that share it."""
        key = (decision.source, decision.partial, decision.action, decision.score, decision.output)
        part = self._parts.get(key)
        if part is None:
            if len(self._parts) >= _CACHED_RESULTS:
                self._parts.clear()
            result = ShadowResult(outcome=self._served.outcome(decision))
            labels = ShadowLabels(self._served.name, (decision.action or "decided").lower())
            part = self._parts[key] = self._serialised(result), labels
        return part

    def _serialised(self, result: ShadowResult) -> bytes:
        result.model, result.model_digest = self._served.name, self._served.model.digest
        return RecordPayload(shadows=[result]).SerializeToString()

    def _with_own_inputs(self, part: bytes, inputs: Struct) -> bytes:
        """Add the inputs that the answering model does not know, so that replay has them all."""
        payload = RecordPayload.FromString(part)
        stored, find = payload.shadows[0].inputs.fields, inputs.fields.get
        for name in self._own_names:
            if (value := find(name)) is not None:
                stored[name].CopyFrom(value)
        payload.DiscardUnknownFields()
        return payload.SerializeToString()


def _reads_alike(first: Feature | None, second: Feature) -> bool:
    """Whether `second` gives the same value as `first` for everything that `first` accepts."""
    if first is None or first.kind is not second.kind:
        return False
    if first.is_number:
        return first.notation in (None, second.notation) and first.is_flag <= second.is_flag
    if first.forgiving != second.forgiving:
        return False
    return not first.forgiving or first.categories == second.categories
