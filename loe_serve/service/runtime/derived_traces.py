"""Traces the derived features of a decision, for every kind of model."""

from google.protobuf.struct_pb2 import NULL_VALUE

from loe_serve.model.model import Model
from loe_serve.model.values import Row, Value
from loe_serve.v1.decision_pb2 import DerivedTrace, InputTrace, Trace


class DerivedTracer:
    """Adds each derived feature that a model computes to a trace, with its formula and inputs."""

    def __init__(self, model: Model) -> None:
        derived = model.inputs.derived
        self._inputs = [(own.name, [model.by_name[name] for name in own.inputs]) for own in derived]
        blank = [
            DerivedTrace(
                feature=own.name,
                formula=own.expression.text,
                inputs=[InputTrace(feature=name) for name in own.inputs],
            )
            for own in derived
            if own.expression
        ]
        self._without_values = Trace(derived=blank).SerializeToString()

    def fill(self, trace: Trace, row: Row) -> None:
        """`row` is a decision's. An optional input that the caller left out is shown as missing."""
        trace.MergeFromString(self._without_values)
        for traced, (name, inputs) in zip(trace.derived[:], self._inputs, strict=True):
            _set_observed(traced, row[name])
            for line, feature in zip(traced.inputs[:], inputs, strict=True):
                value = row.get(feature.name)
                _set_observed(line, value)
                if value in feature.special_values:
                    line.special = True


def _set_observed(line: DerivedTrace | InputTrace, value: Value) -> None:
    if value is None:
        line.observed.null_value = NULL_VALUE
    elif isinstance(value, str):
        line.observed.string_value = value
    else:
        line.observed.number_value = value
