"""Reads an audit log once, and reports on each model that made decisions in it."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from loe_serve.audit.filters import Filter
from loe_serve.audit.store import Store
from loe_serve.monitoring.breaches import (
    Breach,
    OutcomeBreach,
    RateBreach,
    RateKind,
    StabilityBreach,
)
from loe_serve.monitoring.counts import DecisionCounts
from loe_serve.monitoring.follow_ups import StoredFollowUps
from loe_serve.monitoring.limits import CheckStatus, MonitoringLimits
from loe_serve.monitoring.outcomes import (
    OutcomeJoin,
    OutcomeRowCounts,
    OutcomeSource,
    temporary_join,
)
from loe_serve.monitoring.overrides import OverrideCounts, OverrideRates
from loe_serve.monitoring.performance import ObservedOutcomes, OutcomeChecks
from loe_serve.monitoring.rates import Period, PeriodRates
from loe_serve.monitoring.score_shift import ScoreShift
from loe_serve.monitoring.shadows import ShadowComparison
from loe_serve.monitoring.splits import SplitComparison
from loe_serve.monitoring.stability import StabilityCheck
from loe_serve.monitoring.trends import PeriodTrend
from loe_serve.monitoring.trials import TrialCounts


@dataclass(frozen=True)
class MonitoredModel:
    """Every check of one model's decisions."""

    digest: str
    names: list[str]
    """The names under which the model was served."""
    decisions: int
    without_inputs: int
    """The decisions whose inputs are erased or missing, and that `features` therefore omits."""
    mix: StabilityCheck
    features: list[StabilityCheck]
    periods: list[PeriodRates]
    performance: OutcomeChecks | None
    """None if no outcomes were given, and the log holds none for this model."""
    card_mix: StabilityCheck | None
    """None unless the model is a scorecard of several cards."""
    score_shift: ScoreShift | None
    """None unless the model is a scorecard, and some of its decisions still have their inputs."""
    trends: list[PeriodTrend]
    """Each period that has decisions, oldest first."""
    overrides: list[OverrideRates]
    """Each period, and then all of them. It is empty if the log holds no final decision."""

    @property
    def stability(self) -> list[StabilityCheck]:
        """Every stability check: the segments, the cards, and then each feature."""
        return [self.mix, *([self.card_mix] if self.card_mix else []), *self.features]

    def statuses(self) -> Iterator[CheckStatus]:
        """The status of every check."""
        yield from (check.status for check in self.stability)
        for period in self.periods:
            yield from (check.status for check in (period.fallback, period.referral) if check)
        if self.performance:
            yield from (check.status for check in self.performance.segments)


@dataclass(frozen=True)
class MonitoringReport:
    """What monitoring found in a log.

    The names of its fields, and of the fields of its parts, are the keys of `loe monitor --json`.
    Renaming one breaks users' programs.
    """

    limits: MonitoringLimits
    models: list[MonitoredModel]
    """One for each model digest, in the order of their first decisions."""
    outcomes: OutcomeRowCounts | None
    """None if no outcomes were given or stored, or if there are no decisions to join them to."""
    shadows: list[ShadowComparison] = field(default_factory=list)
    splits: list[SplitComparison] = field(default_factory=list)
    """These and `shadows` compare models with their champions. They are not judged."""

    @property
    def status(self) -> CheckStatus:
        """BREACH if any check is a breach, otherwise OK if any check passed, otherwise TOO_FEW."""
        if self.count(CheckStatus.BREACH):
            return CheckStatus.BREACH
        return CheckStatus.OK if self.count(CheckStatus.OK) else CheckStatus.TOO_FEW

    def count(self, *statuses: CheckStatus) -> int:
        """The number of checks, over all models, that have one of these statuses."""
        return sum(status in statuses for model in self.models for status in model.statuses())

    def breaches(self, model: MonitoredModel) -> Iterator[Breach]:
        """The breaches of one of `models`: stability first, then rates, then outcomes."""
        limits = self.limits
        for check in model.stability:
            if check.psi is not None and check.status is CheckStatus.BREACH:
                yield StabilityBreach(check.name, check.psi, limits.max_psi)
        for period in model.periods:
            for kind, rate, limit in (
                (RateKind.FALLBACK, period.fallback, limits.max_fallback),
                (RateKind.REFERRAL, period.referral, limits.max_referral),
            ):
                if rate and limit is not None and rate.status is CheckStatus.BREACH:
                    yield RateBreach(kind, period.period, rate.rate, limit)
        if model.performance:
            for segment in model.performance.segments:
                if segment.status is CheckStatus.BREACH:
                    yield OutcomeBreach(segment, model.performance.bad_label)


def monitor_log(
    store: Store,
    only: Filter,
    period: Period,
    limits: MonitoringLimits,
    outcomes: OutcomeSource | None = None,
    stored_bad_label: str | None = None,
) -> MonitoringReport:
    """Check the decisions that `only` selects, and their `outcomes`, against training.

    Without `outcomes`, the log's own are used, and `stored_bad_label` may name the bad one.
    Memory does not grow with the number of decisions or outcomes, except that a shadow's Gini
    needs 24 bytes for each outcome.
    """
    row_counts = None
    observed: dict[str, ObservedOutcomes] = {}
    overrides: defaultdict[str, OverrideCounts] = defaultdict(OverrideCounts)
    trials = TrialCounts(store)
    with temporary_join() as join:
        stored = StoredFollowUps(store, join.database)
        joined = join if outcomes or stored.has_outcomes else None
        by_digest = _count_decisions(store, only, period, joined, stored, overrides, trials)
        if outcomes and by_digest:
            targets = [counts.model.target for counts in by_digest.values()]
            column = outcomes.column_for(targets)
            for digest, counts in by_digest.items():
                observed[digest] = ObservedOutcomes(counts.model, column, outcomes.bad_label)
            labels = sorted({label for target in targets for label in target.known_labels})
            row_counts = join.add_outcomes(outcomes.read(column, labels), observed)
        elif stored.has_outcomes:
            observed = _observers_of_stored(stored, by_digest, stored_bad_label)
            rows = stored.outcome_rows({key: by_digest[key].model.target for key in observed})
            row_counts = join.add_outcomes(rows, observed) if observed else None
        if row_counts and row_counts.used:
            trials.add_outcomes(store.records(only), partial(join.observation, observed))
    models = [
        _check_model(digest, counts, observed.get(digest), overrides[digest], limits)
        for digest, counts in by_digest.items()
    ]
    return MonitoringReport(limits, models, row_counts, trials.shadows(), trials.splits())


def _observers_of_stored(
    stored: StoredFollowUps, by_digest: dict[str, DecisionCounts], bad_label: str | None
) -> dict[str, ObservedOutcomes]:
    """Prepare to collect the outcomes of each model that has some in the log."""
    observed = {}
    for digest in sorted(stored.digests_with_outcomes()):
        model = by_digest[digest].model
        if model.target.classes and model.target.bad_class is None and bad_label is None:
            message = f"model {digest[:12]} has outcomes but no bad class; name it with --bad-label"
            warnings.warn(message, stacklevel=1)
        else:
            observed[digest] = ObservedOutcomes(model, model.target.names[0], bad_label)
    return observed


def _check_model(
    digest: str,
    counts: DecisionCounts,
    observed: ObservedOutcomes | None,
    overrides: OverrideCounts,
    limits: MonitoringLimits,
) -> MonitoredModel:
    mix, *features = counts.check_stability(limits)
    card_mix = features.pop(0) if counts.has_card_mix else None
    by_segment = counts.by_segment
    return MonitoredModel(
        digest=digest,
        names=sorted(counts.names),
        decisions=sum(by_segment),
        without_inputs=counts.without_inputs,
        mix=mix,
        features=features,
        periods=counts.check_rates(limits),
        performance=observed.check(by_segment, counts.by_period, limits) if observed else None,
        card_mix=card_mix,
        score_shift=counts.score_shift(),
        trends=counts.trends(limits),
        overrides=overrides.rates(),
    )


def _count_decisions(
    store: Store,
    only: Filter,
    period: Period,
    join: OutcomeJoin | None,
    stored: StoredFollowUps,
    overrides: defaultdict[str, OverrideCounts],
    trials: TrialCounts,
) -> dict[str, DecisionCounts]:
    """Count the selected decisions by model digest, and add each to the `join` if there is one."""
    by_digest: dict[str, DecisionCounts] = {}
    for record in store.records(only):
        if record.is_decision:
            digest = record.header.model_digest
            if digest not in by_digest:
                by_digest[digest] = DecisionCounts(store.model(digest), period)
            decision = by_digest[digest].add(record)
            trials.add(record)
            final = stored.final_action(record.header.decision_id)
            overrides[digest].add(decision.period, record.header.outcome.action, final)
            if join:
                join.add_decision(record.header.decision_id, digest, decision)
    return by_digest
