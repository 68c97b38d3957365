"""One pass over the log, and what it found for each model."""

from collections.abc import Iterator
from dataclasses import dataclass

from loe_serve.audit.filters import Filter
from loe_serve.audit.store import Store
from loe_serve.monitoring.limits import Limits, Status
from loe_serve.monitoring.outcomes import (
    Ledger,
    OutcomeCounts,
    OutcomeSource,
    temporary_ledger,
)
from loe_serve.monitoring.performance import Performance, Scorecard
from loe_serve.monitoring.rates import PeriodRates
from loe_serve.monitoring.stability import Stability
from loe_serve.monitoring.traffic import Traffic


@dataclass(frozen=True)
class ModelReport:
    digest: str
    names: list[str]
    decisions: int
    without_inputs: int
    mix: Stability
    features: list[Stability]
    periods: list[PeriodRates]
    performance: Performance | None

    def statuses(self) -> Iterator[Status]:
        yield from (index.status for index in (self.mix, *self.features))
        for period in self.periods:
            yield from (rate.status for rate in (period.fallback, period.referral) if rate)
        if self.performance:
            yield from (rule.status for rule in self.performance.rules)


@dataclass(frozen=True)
class Report:
    limits: Limits
    models: list[ModelReport]
    outcomes: OutcomeCounts | None

    def count(self, *statuses: Status) -> int:
        return sum(status in statuses for model in self.models for status in model.statuses())

    @property
    def status(self) -> Status:
        judged = (status for status in (Status.BREACH, Status.OK) if self.count(status))
        return next(judged, Status.TOO_FEW)


def monitor_log(
    store: Store, only: Filter, period: str, limits: Limits, outcomes: OutcomeSource | None = None
) -> Report:
    counts, scorecards = None, {}
    with temporary_ledger() as ledger:
        traffic = _count(store, only, period, ledger if outcomes else None)
        if outcomes and traffic:
            targets = [one.model.target for one in traffic.values()]
            column = outcomes.column_for(targets)
            for digest, one in traffic.items():
                scorecards[digest] = Scorecard(one, column, outcomes.bad_label)
            labels = sorted({label for target in targets for label in target.classes})
            counts = ledger.join(outcomes.read(column, labels), scorecards)
    models = [
        ModelReport(
            digest,
            sorted(one.names),
            sum(one.by_source),
            one.without_inputs,
            one.mix(limits),
            one.features(limits),
            one.rates(limits),
            scorecards[digest].performance(limits) if scorecards else None,
        )
        for digest, one in traffic.items()
    ]
    return Report(limits, models, counts)


def _count(store: Store, only: Filter, period: str, ledger: Ledger | None) -> dict[str, Traffic]:
    traffic: dict[str, Traffic] = {}
    for record in store.records(only):
        if record.is_decision:
            digest = record.header.model_digest
            if digest not in traffic:
                traffic[digest] = Traffic(store.model(digest), period)
            source = traffic[digest].add(record)
            if ledger:
                ledger.note(record.header.decision_id, digest, source)
    return traffic
