"""Counts one model's logged decisions by segment, by feature bin and by period."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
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
from loe_serve.monitoring.performance import CountedDecision
from loe_serve.monitoring.rates import ALL_PERIODS, Period, PeriodRates, check_rate
from loe_serve.monitoring.score_shift import BinCounter, ScoreShift
from loe_serve.monitoring.segments import segment_finder
from loe_serve.monitoring.stability import Spread, StabilityCheck, check_stability
from loe_serve.monitoring.trends import PeriodStability, PeriodTrend
from loe_serve.v1.audit_pb2 import Outcome
from loe_serve.v1.decision_pb2 import MATCH_PARTIAL
from loe_serve.v1.model_pb2 import ACTION_APPROVE, ACTION_DECLINE, ACTION_REFER


@dataclass
class _PeriodCounts:
    decisions: int = 0
    fallbacks: int = 0
    with_pd: int = 0
    total_pd: float = 0.0
    total_score: int = 0
    by_action: Counter[int] = field(default_factory=Counter)
    by_segment: Counter[int] = field(default_factory=Counter)
    by_rule_id: Counter[str] = field(default_factory=Counter)
    by_feature_bin: Counter[tuple[int, int]] = field(default_factory=Counter)
    """By the position of the feature, and that of its bin."""

    def add(self, outcome: Outcome, segment: int, pd: float | None, bins: list[int]) -> None:
        self.decisions += 1
        self.fallbacks += outcome.match == MATCH_PARTIAL
        self.with_pd += pd is not None
        self.total_pd += pd or 0.0
        self.total_score += outcome.score
        self.by_action[outcome.action] += 1
        self.by_segment[segment] += 1
        self.by_rule_id[outcome.rule_id] += 1
        self.by_feature_bin.update(enumerate(bins))


class DecisionCounts:
    """Running counts of one model's decisions. Add every record, and then ask for the checks."""

    def __init__(self, model: Model, period: Period) -> None:
        self.model = model
        self.names: set[str] = set()
        """The names under which the model was served."""
        self.without_inputs = 0
        """The decisions whose payload is gone. They count everywhere but in the feature bins."""
        self._finder = segment_finder(model)
        self._period = period
        self._overall = _PeriodCounts()
        self._by_first_day: defaultdict[date, _PeriodCounts] = defaultdict(_PeriodCounts)
        # Both inputs of a ratio can drift while the ratio stays as it was.
        watched = {feature.name: feature for feature in (*model.used, *model.required)}.values()
        self._feature_bins = [FeatureBins(feature) for feature in watched]
        self._rule_pds = {rule.id: rule.risk(model.target) for rule in model.rules}
        predictor = model.predictor
        self._by_bin = BinCounter(predictor) if isinstance(predictor, ScorecardPredictor) else None

    def add(self, record: Record) -> CountedDecision:
        """Count one decision."""
        outcome = record.header.outcome
        segment = self._finder.index(outcome)
        if segment is None:
            raise _does_not_fit(record)
        self.names.add(record.header.model)
        bins = []
        if record.payload is None:
            self.without_inputs += 1
        else:
            try:
                bins = self._bin_features(record.payload.inputs, outcome)
            except DataError:
                raise _does_not_fit(record) from None
        # A model of format 1 does not log its PD.
        pd = outcome.pd if outcome.HasField("pd") else self._rule_pds.get(outcome.rule_id)
        day = date.fromisoformat(record.time_text[:10])
        for counts in (self._overall, self._by_first_day[self._period.first_day(day)]):
            counts.add(outcome, segment, pd, bins)
        return CountedDecision(segment, self._period.name_for(day), pd)

    @property
    def by_segment(self) -> list[int]:
        """The decisions in each of the model's segments."""
        return [self._overall.by_segment[at] for at in range(len(self.model.predictor.segments))]

    @property
    def by_period(self) -> dict[str, int]:
        """The decisions in each period, oldest first."""
        return {name: counts.decisions for _, name, counts in self._periods()}

    @property
    def has_card_mix(self) -> bool:
        """Whether the model is a scorecard of more than one card."""
        return self.model.scorecard is not None and len(self.model.scorecard.cards) > 1

    def check_stability(self, limits: MonitoringLimits) -> list[StabilityCheck]:
        """Check the mix of segments, then the mix of cards if there is one, then each feature."""
        return check_stability(self._spreads(self._overall), limits)

    def score_shift(self) -> ScoreShift | None:
        """A scorecard's characteristic analysis, if any of its decisions still has its inputs."""
        return self._by_bin.shift() if self._by_bin else None

    def check_rates(self, limits: MonitoringLimits) -> list[PeriodRates]:
        """Check the rates of each period, oldest first, and then of all periods together."""
        periods = []
        named = [(name, counts) for _, name, counts in self._periods()]
        for name, counts in (*named, (ALL_PERIODS, self._overall)):
            fallback = referral = None
            if self._finder.has_fallback:
                fallback = check_rate(
                    counts.fallbacks, counts.decisions, limits.max_fallback, limits
                )
            if self.model.policy:
                referral = check_rate(
                    counts.by_action[ACTION_REFER], counts.decisions, limits.max_referral, limits
                )
            periods.append(PeriodRates(name, counts.decisions, fallback, referral))
        return periods

    def trends(self, limits: MonitoringLimits) -> list[PeriodTrend]:
        """Describe each period, oldest first."""
        trends = []
        for first_day, name, counts in self._periods():
            approved, referred, declined = (
                counts.by_action[action] / counts.decisions if self.model.policy else None
                for action in (ACTION_APPROVE, ACTION_REFER, ACTION_DECLINE)
            )
            checks = check_stability(self._spreads(counts), limits)
            trend = PeriodTrend(
                period=name,
                first_day=first_day.isoformat(),
                decisions=counts.decisions,
                approval_rate=approved,
                referral_rate=referred,
                decline_rate=declined,
                mean_pd=counts.total_pd / counts.with_pd if counts.with_pd else None,
                mean_score=counts.total_score / counts.decisions if self.model.scorecard else None,
                stability=[PeriodStability.of(check) for check in checks],
            )
            trends.append(trend)
        return trends

    def _periods(self) -> list[tuple[date, str, _PeriodCounts]]:
        """Each period's first day, name and counts, oldest first."""
        days = sorted(self._by_first_day)
        return [(day, self._period.name_for(day), self._by_first_day[day]) for day in days]

    def _spreads(self, counts: _PeriodCounts) -> list[Spread]:
        segments = self.model.predictor.segments
        names = [segment.name for segment in segments]
        training = [segment.training_rows for segment in segments]
        live = [counts.by_segment[at] for at in range(len(segments))]
        spreads = [Spread(self._finder.mix_name, names, training, live)]
        if self.model.scorecard and self.has_card_mix:
            cards = self.model.scorecard.cards
            names = [f"card {number}" for number in range(1, len(cards) + 1)]
            training = [card.counts.total_rows for card in cards]
            live = [counts.by_rule_id[card.id] for card in cards]
            spreads.append(Spread("card mix", names, training, live))
        for position, bins in enumerate(self._feature_bins):
            live = [counts.by_feature_bin[position, at] for at in range(len(bins.names))]
            spreads.append(Spread(bins.feature.name, bins.names, bins.training_rows, live))
        return spreads

    def _bin_features(self, stored: Struct, outcome: Outcome) -> list[int]:
        """Find each watched feature's bin, and count the row for the characteristic analysis."""
        inputs = self.model.inputs
        row = inputs.feature_row({one.name: _stored_value(one, stored) for one in inputs.required})
        if self._by_bin:
            self._by_bin.add(row, outcome)
        return [bins.index(row[bins.feature.name]) for bins in self._feature_bins]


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
