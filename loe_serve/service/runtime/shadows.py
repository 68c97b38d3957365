"""Decides a request with a shadow model, for the audit log alone."""

import logging
import struct
from math import inf, isfinite

from google.protobuf.struct_pb2 import Struct, Value

from loe_serve.errors import LoeError
from loe_serve.model.decisions import Decision
from loe_serve.model.features import Feature
from loe_serve.model.packed import length_prefixed
from loe_serve.model.values import Row
from loe_serve.service.runtime.answers import ServedModel
from loe_serve.service.runtime.inputs import check_text_lengths, read_value
from loe_serve.service.runtime.logs import log
from loe_serve.service.runtime.metrics import ShadowLabels
from loe_serve.v1.audit_pb2 import RecordPayload, ShadowResult

_CACHED_RESULTS = 8192
_pack_number = struct.Struct("<d").pack


class Shadow:
    """A shadow model, prepared to follow the one model that answers the caller.

    It reuses the values that the answering model has read, wherever it would read them alike.
    Its result is joined from serialised parts, because building messages costs more than deciding.
    """

    def __init__(self, shadow: ServedModel, answering: ServedModel, max_text: int) -> None:
        self.served = shadow
        self._max_text = max_text
        known, accepted = answering.model.inputs.by_name, shadow.model.inputs.accepted
        self._read_again = [
            one for one in accepted if one.name in known and not _reads_alike(known[one.name], one)
        ]
        self._own = [(one, _around_number(one.name)) for one in accepted if one.name not in known]
        self.own_names = [one.name for one, _ in self._own]
        """The inputs that the shadow knows and the answering model does not."""
        self._results: dict[tuple[object, ...], tuple[bytes, ShadowLabels]] = {}
        self._has_logged = False

    def decide(self, inputs: Struct, answering_row: Row) -> tuple[bytes, ShadowLabels]:
        """Decide a request that has been answered. A failure is recorded, and never raised.

        The bytes are a serialised RecordPayload that holds only this shadow's result.
        """
        try:
            row, own_inputs = answering_row, b""
            if self._own or self._read_again:
                row, own_inputs = self._read(inputs, answering_row)
            result, labels = self.result_of(self.served.model.decide_row(row))
            return as_payload(result + own_inputs), labels
        except Exception as error:
            return self.failure(error)

    def failure(self, error: Exception) -> tuple[bytes, ShadowLabels]:
        """What `decide` returns for a request that raised this error."""
        cause = str(error)
        if not isinstance(error, LoeError):
            if not self._has_logged:
                self._has_logged = True
                log(logging.ERROR, "shadow failed", error, model=self.served.name)
            cause = f"internal error: {type(error).__name__}"
        failure = self._serialised(ShadowResult(error=cause))
        return as_payload(failure), ShadowLabels(self.served.name, "failed")

    def _read(self, inputs: Struct, answering_row: Row) -> tuple[Row, bytes]:
        """Read the shadow's row, and serialise the inputs that the answering model lacks."""
        row, find, stored = dict(answering_row), inputs.fields.get, b""
        for feature in self._read_again:
            if (value := find(feature.name)) is not None:
                row[feature.name] = read_value(feature, value)
        for feature, (before, after) in self._own:
            name = feature.name
            if (value := find(name)) is None:
                continue
            number = value.number_value
            if (
                feature.is_number
                and isfinite(number)
                and (number or value.HasField("number_value"))
            ):
                row[name] = number
                stored += before + _pack_number(number) + after
            else:
                check_text_lengths([name], inputs, self._max_text)
                row[name] = read_value(feature, value)
                stored += with_input(name, value)
        return row, stored

    def result_of(self, decision: Decision) -> tuple[bytes, ShadowLabels]:
        """Serialise the outcome once for all the decisions that share it."""
        key = (decision.source, decision.partial, decision.action, decision.score, decision.output)
        found = self._results.get(key)
        if found is None:
            if len(self._results) >= _CACHED_RESULTS:
                self._results.clear()
            result = ShadowResult(outcome=self.served.outcome(decision))
            labels = ShadowLabels(self.served.name, (decision.action or "decided").lower())
            found = self._results[key] = self._serialised(result), labels
        return found

    def _serialised(self, result: ShadowResult) -> bytes:
        result.model, result.model_digest = self.served.name, self.served.model.digest
        return result.SerializeToString()


def with_input(name: str, value: Value) -> bytes:
    """Serialise a ShadowResult that holds one input, less any fields unknown to the schema."""
    result = ShadowResult()
    result.inputs.fields[name].CopyFrom(value)
    result.DiscardUnknownFields()
    return result.SerializeToString()


def _around_number(name: str) -> tuple[bytes, bytes]:
    """What `with_input` gives before and after the eight bytes of any number."""
    # The bytes of infinity are not UTF-8, so the name cannot hold them.
    before, _, after = with_input(name, Value(number_value=inf)).partition(_pack_number(inf))
    return before, after


def as_payload(result: bytes) -> bytes:
    """Nest a serialised ShadowResult in a RecordPayload."""
    return length_prefixed(RecordPayload.SHADOWS_FIELD_NUMBER, result)


def _reads_alike(first: Feature, second: Feature) -> bool:
    """Whether `second` gives the same value as `first` for everything that `first` accepts."""
    if first.kind is not second.kind:
        return False
    if first.is_number:
        return first.notation in (None, second.notation) and first.is_flag <= second.is_flag
    if first.forgiving != second.forgiving:
        return False
    return not first.forgiving or first.categories == second.categories
