"""Counts one model's logged decisions by segment, by feature bin and by period."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import date

from google.protobuf.struct_pb2 import Struct

from loe_serve.audit.records import Record
from loe_serve.errors import AuditError, DataError
from loe_serve.evaluation.feature_bins import FeatureBins
from loe_serve.model.features import Feature
from loe_serve.model.model import Model
from loe_serve.model.scorecard.predictor import ScorecardPredictor
from loe_serve.model.values import Value
from loe_serve.monitoring.limits import MonitoringLimits
from loe_serve.monitoring.rates import ALL_PERIODS, Period, PeriodRates, check_rate
from loe_serve.monitoring.score_shift import BinCounter, ScoreShift
from loe_serve.monitoring.segments import segment_finder
from loe_serve.monitoring.stability import StabilityCheck, check_stability
from loe_serve.v1.audit_pb2 import Outcome
from loe_serve.v1.decision_pb2 import MATCH_PARTIAL
from loe_serve.v1.model_pb2 import ACTION_REFER


@dataclass
class _PeriodCounts:
    decisions: int = 0
    fallbacks: int = 0
    referrals: int = 0


class DecisionCounts:
    """Running counts of one model's decisions. Add every record, and then ask for the checks."""

    def __init__(self, model: Model, period: Period) -> None:
        self.model = model
        self.names: set[str] = set()
        """The names under which the model was served."""
        self.by_segment = [0] * len(model.predictor.segments)
        self.without_inputs = 0
        """The decisions whose payload is gone. They count everywhere but in the feature bins."""
        self._finder = segment_finder(model)
        self._period = period
        self._by_period: defaultdict[str, _PeriodCounts] = defaultdict(_PeriodCounts)
        # Both inputs of a ratio can drift while the ratio stays as it was.
        watched = {feature.name: feature for feature in (*model.used, *model.required)}.values()
        self._by_feature = [(bins, [0] * len(bins.names)) for bins in map(FeatureBins, watched)]
        self._by_rule_id: Counter[str] = Counter()
        predictor = model.predictor
        self._by_bin = BinCounter(predictor) if isinstance(predictor, ScorecardPredictor) else None

    def add(self, record: Record) -> int:
        """Count one decision, and return the position of its segment."""
        segment = self._finder.index(record.header.outcome)
        if segment is None:
            raise _does_not_fit(record)
        self.names.add(record.header.model)
        self.by_segment[segment] += 1
        self._by_rule_id[record.header.outcome.rule_id] += 1
        self._count_periods(record)
        if record.payload is None:
            self.without_inputs += 1
        else:
            try:
                self._count_features(record.payload.inputs, record.header.outcome)
            except DataError:
                raise _does_not_fit(record) from None
        return segment

    def check_mix(self, limits: MonitoringLimits) -> StabilityCheck:
        """Check the stability of the spread of decisions over the segments."""
        segments = self.model.predictor.segments
        names = [segment.name for segment in segments]
        training = [segment.training_rows for segment in segments]
        return check_stability(self._finder.mix_name, names, training, self.by_segment, limits)

    def check_card_mix(self, limits: MonitoringLimits) -> StabilityCheck | None:
        """Check the stability of the spread over a scorecard's cards, if it has more than one."""
        cards = self.model.scorecard.cards if self.model.scorecard else ()
        if len(cards) < 2:
            return None
        names = [f"card {number}" for number in range(1, len(cards) + 1)]
        training = [card.counts.total_rows for card in cards]
        live = [self._by_rule_id[card.id] for card in cards]
        return check_stability("card mix", names, training, live, limits)

    def score_shift(self) -> ScoreShift | None:
        """A scorecard's characteristic analysis, if any of its decisions still has its inputs."""
        return self._by_bin.shift() if self._by_bin else None

    def check_features(self, limits: MonitoringLimits) -> list[StabilityCheck]:
        """Check the stability of each used feature, and of each derived one's inputs."""
        return [
            check_stability(bins.feature.name, bins.names, bins.training_rows, live, limits)
            for bins, live in self._by_feature
        ]

    def check_rates(self, limits: MonitoringLimits) -> list[PeriodRates]:
        """Check the rates of each period, oldest first, and then of all periods together."""
        periods = []
        for name in sorted(self._by_period):  # "all" sorts after every date
            counts = self._by_period[name]
            fallback = referral = None
            if self._finder.has_fallback:
                fallback = check_rate(
                    counts.fallbacks, counts.decisions, limits.max_fallback, limits
                )
            if self.model.policy:
                referral = check_rate(
                    counts.referrals, counts.decisions, limits.max_referral, limits
                )
            periods.append(PeriodRates(name, counts.decisions, fallback, referral))
        return periods

    def _count_periods(self, record: Record) -> None:
        outcome = record.header.outcome
        day = date.fromisoformat(record.time_text[:10])
        for name in (self._period.name_for(day), ALL_PERIODS):
            counts = self._by_period[name]
            counts.decisions += 1
            counts.fallbacks += outcome.match == MATCH_PARTIAL
            counts.referrals += outcome.action == ACTION_REFER

    def _count_features(self, stored: Struct, outcome: Outcome) -> None:
        inputs = self.model.inputs
        row = inputs.feature_row({one.name: _stored_value(one, stored) for one in inputs.required})
        for bins, live in self._by_feature:
            live[bins.index(row[bins.feature.name])] += 1
        if self._by_bin:
            self._by_bin.add(row, outcome)


def _stored_value(feature: Feature, stored: Struct) -> Value:
    """Read one of a record's stored inputs, or raise a DataError if it is absent or unusable."""
    value = stored.fields[feature.name]
    kind = value.WhichOneof("kind")
    if kind is None:
        raise DataError(f"feature {feature.name!r} is absent")
    return None if kind == "null_value" else feature.read(getattr(value, kind))


def _does_not_fit(record: Record) -> AuditError:
    return AuditError(
        f"record {record.header.decision_id} does not fit its model; run loe audit verify"
    )
