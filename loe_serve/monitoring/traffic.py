"""Running counts of one model's decisions."""

from collections import defaultdict
from datetime import date

from google.protobuf.struct_pb2 import Struct

from loe_serve.audit.records import Record
from loe_serve.errors import AuditError, DataError
from loe_serve.model.features import Feature
from loe_serve.model.model import Model
from loe_serve.model.values import Value
from loe_serve.monitoring.bins import FeatureBins, SourceBins
from loe_serve.monitoring.limits import Limits
from loe_serve.monitoring.rates import WHOLE_SPAN, PeriodCounts, PeriodRates, period_name
from loe_serve.monitoring.stability import Stability, stability
from loe_serve.v1.decision_pb2 import MATCH_PARTIAL
from loe_serve.v1.model_pb2 import ACTION_REFER


class Traffic:
    def __init__(self, model: Model, period: str) -> None:
        self.model = model
        self.names: set[str] = set()
        self.sources = SourceBins(model)
        self.by_source = [0] * len(self.sources.names)
        self.without_inputs = 0
        self._period = period
        self._periods: defaultdict[str, PeriodCounts] = defaultdict(PeriodCounts)
        self._features = [(b, [0] * len(b.names)) for b in map(FeatureBins, model.required)]

    def add(self, record: Record) -> int:
        """Counts a decision, and returns the bin of its rule or expert."""
        header, outcome = record.header, record.header.outcome
        source = self.sources.index(outcome)
        if source is None:
            raise _foreign(record)
        self.names.add(header.model)
        self.by_source[source] += 1
        day = date.fromisoformat(record.time_text[:10])
        for period in (period_name(day, self._period), WHOLE_SPAN):
            counts = self._periods[period]
            counts.decisions += 1
            counts.fallbacks += outcome.match == MATCH_PARTIAL
            counts.referrals += outcome.action == ACTION_REFER
        if record.payload is None:
            self.without_inputs += 1
            return source
        inputs = record.payload.inputs
        try:
            for bins, live in self._features:
                live[bins.index(_stored_value(bins.feature, inputs))] += 1
        except DataError:
            raise _foreign(record) from None
        return source

    def mix(self, limits: Limits) -> Stability:
        name = "rule mix" if self.model.rules else "expert mix"
        return stability(name, self.sources.names, self.sources.training, self.by_source, limits)

    def features(self, limits: Limits) -> list[Stability]:
        return [
            stability(bins.feature.name, bins.names, bins.training, live, limits)
            for bins, live in self._features
        ]

    def rates(self, limits: Limits) -> list[PeriodRates]:
        """Oldest first, then the whole span, whose name sorts after every date."""
        periods = self._periods
        return [periods[name].rates(name, self.model, limits) for name in sorted(periods)]


def _stored_value(feature: Feature, inputs: Struct) -> Value:
    value = inputs.fields[feature.name]
    kind = value.WhichOneof("kind")
    if kind is None:
        raise DataError(f"feature {feature.name!r} is absent")
    return None if kind == "null_value" else feature.read(getattr(value, kind))


def _foreign(record: Record) -> AuditError:
    return AuditError(
        f"record {record.header.decision_id} does not fit its model; run loe audit verify"
    )
