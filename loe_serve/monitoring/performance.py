"""Compares the outcomes of each segment's decisions with those that the model expected."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from loe_serve.errors import DataError
from loe_serve.evaluation.intervals import Z_95, Interval, wilson_interval
from loe_serve.model.model import Model
from loe_serve.model.predictor import Segment
from loe_serve.model.statuses import status_class
from loe_serve.model.target import Target
from loe_serve.monitoring.bad_rates import BadCount, judge_bad_rates
from loe_serve.monitoring.limits import CheckStatus, MonitoringLimits

# With fewer outcomes than this, the normal interval of a mean is too narrow.
_FEWEST_FOR_A_MEAN = 30
_MOST_NAMES_LISTED = 8
_ALL_SEGMENTS = "all loans"


class CountedDecision(NamedTuple):
    """What is kept of a decision until its outcome is read."""

    segment: int
    period: str
    pd: float | None


class Observation(NamedTuple):
    """One loan's outcome, as a model counts it."""

    value: float
    """1 if the loan was bad and 0 if not, or a regression's observed value."""
    label: str | None
    bad_label: str | None
    """This and `label` are None for a regression."""


@dataclass(frozen=True)
class SegmentCheck:
    """One segment's observed bad rate against its expected one. A regression has means instead."""

    name: str
    status: CheckStatus
    decisions: int
    outcomes: int
    """How many of the decisions have an outcome."""
    expected: float | None
    """A rule's PD, or the mean PD of a score band's decisions that have an outcome.

    Without a PD it is the figure in training, and None if there is no such figure.
    """
    observed: float | None
    interval: Interval | None
    """The 95% interval of `observed`, or None if there are too few outcomes to give one."""
    p_value: float | None = None
    """The chance of this many bad loans or more, at the expected rate plus the margin."""
    adjusted_p_value: float | None = None
    """Raised by Holm's method, to allow for the number of the model's segments that are tested."""
    watch: bool = False
    """Whether the bad rate is no breach, although its own p-value is below the false-alarm rate."""


@dataclass(frozen=True)
class OutcomeChecks:
    """The observed outcomes of every segment of one model."""

    bad_label: str | None
    """The label that counts as bad. It is None for a regression."""
    rules: list[SegmentCheck]
    """Every segment, whatever the model's kind. The name is a key of the report's JSON."""
    overall: SegmentCheck | None
    """All the segments together. It is None unless more than one has outcomes."""
    periods: list[SegmentCheck]
    """The outcomes by the period of their decision, oldest first. They are not judged."""

    @property
    def segments(self) -> list[SegmentCheck]:
        """Every check that counts in the verdict: each segment's, and then the overall one."""
        return [*self.rules, *([self.overall] if self.overall else [])]


@dataclass
class _RunningMean:
    """The mean and the spread of a stream of values, by Welford's method."""

    count: int = 0
    total: float = 0.0
    squared_deviations: float = 0.0

    @property
    def mean(self) -> float:
        return self.total / self.count if self.count else 0.0

    def add(self, value: float) -> None:
        from_old_mean = value - self.mean
        self.count += 1
        self.total += value
        self.squared_deviations += from_old_mean * (value - self.mean)


@dataclass
class _Loans:
    """The outcomes of some decisions, and what the model expected of each."""

    observed: _RunningMean = field(default_factory=_RunningMean)
    expected: _RunningMean = field(default_factory=_RunningMean)

    @property
    def mean_expected(self) -> float | None:
        """The mean expectation, unless some of the loans have none."""
        return self.expected.mean if 0 < self.expected.count == self.observed.count else None

    def add(self, observed: float, expected: float | None) -> None:
        self.observed.add(observed)
        if expected is not None:
            self.expected.add(expected)


class ObservedOutcomes:
    """Collects the outcomes of one model's decisions by segment, and checks them.

    A label is stored as 1 if it is bad and 0 if not, so a bad rate is a mean like a regression's.
    """

    def __init__(self, model: Model, column: str, bad_label: str | None) -> None:
        self._segments = model.predictor.segments
        self._target = target = model.target
        # `_position` is that of the bad class among the classes, or of a regression's output.
        self._bad_label: str | None = None
        if target.classes:
            self._position = _bad_class(target, bad_label)
            self._bad_label = target.classes[self._position]
        else:
            self._position = _regression_output(target, column, bad_label)
        self._expects_pd = model.scorecard is not None
        rule_pds = {rule.id: rule.risk(target) for rule in model.rules}
        self._expected = [self._expected_of(one, rule_pds.get(one.name)) for one in self._segments]
        self._overall = _Loans()
        self._by_segment = [_Loans() for _ in self._segments]
        self._by_period: defaultdict[str, _Loans] = defaultdict(_Loans)

    def counted_as(self, outcome: str | float) -> str | float | None:
        """A status's class, or None if it is unresolved. Any other outcome counts as itself."""
        statuses = self._target.statuses
        return status_class(statuses, outcome) if statuses else outcome

    def observation(self, counted: str | float) -> Observation:
        """Describe an outcome that `counted_as` returned."""
        if self._bad_label is None:
            return Observation(float(counted), None, None)
        return Observation(float(counted == self._bad_label), str(counted), self._bad_label)

    def add(self, decision_id: str, decision: CountedDecision, outcome: str | float) -> None:
        """Add one decision's outcome. A DataError is raised for a label that the model lacks."""
        classes = self._target.classes
        if classes and outcome not in classes:
            raise DataError(
                f"the outcome of decision {decision_id} is {outcome!r}, and the model's labels "
                f"are {_listing(classes)}; --missing names a spelling of no outcome"
            )
        observed = self.observation(outcome).value
        segment, period, pd = decision
        expected = self._expected[segment]
        if self._expects_pd and pd is not None:
            expected = pd if self._position == self._target.bad_class else 1 - pd
        for loans in (self._overall, self._by_segment[segment], self._by_period[period]):
            loans.add(observed, expected)

    def check(
        self, by_segment: Sequence[int], by_period: Mapping[str, int], limits: MonitoringLimits
    ) -> OutcomeChecks:
        """Check every segment. The two counts are of decisions, with an outcome or not."""
        checks = [
            self._measure(segment.name, decisions, loans, expected)
            for segment, decisions, loans, expected in zip(
                self._segments, by_segment, self._by_segment, self._expected, strict=True
            )
        ]
        rows = [segment.training_rows for segment in self._segments]
        observed_rows = [own for own, check in zip(rows, checks, strict=True) if check.outcomes]
        # A small rise in every segment can be plain overall, although no one segment shows it.
        if has_overall := len(observed_rows) > 1:
            checks.append(self._measure(_ALL_SEGMENTS, sum(by_segment), self._overall))
            rows.append(sum(observed_rows))
        checks = [_mark_too_few(check, limits) for check in checks]
        if self._target.classes:
            checks = _judge_bad_rates(checks, rows, limits)
        else:
            # The margin is the lender's limit for one rule, so the overall mean is only shown.
            own = len(self._segments)
            checks[:own] = [_judge_mean(check, limits.mean_margin) for check in checks[:own]]
        overall = checks.pop() if has_overall else None
        periods = [
            self._measure(name, decisions, self._by_period[name])
            for name, decisions in by_period.items()
        ]
        return OutcomeChecks(self._bad_label, checks, overall, periods)

    def _measure(
        self, name: str, decisions: int, loans: _Loans, expected: float | None = None
    ) -> SegmentCheck:
        """The figures of some loans, not yet judged. `expected` is given if they all share it."""
        seen = loans.observed
        return SegmentCheck(
            name=name,
            status=CheckStatus.NOT_JUDGED if seen.count else CheckStatus.UNOBSERVED,
            decisions=decisions,
            outcomes=seen.count,
            expected=loans.mean_expected if expected is None else expected,
            observed=seen.mean if seen.count else None,
            interval=self._interval(seen),
        )

    def _expected_of(self, segment: Segment, pd: float | None) -> float | None:
        """A rule's `pd`, or else the bad rate or mean in training. A score band has neither."""
        if self._expects_pd:
            # The band's rate in training would be too lenient where a cut-off divides the band,
            # because only its better applicants get a loan, and so an outcome.
            return None
        if pd is not None:
            if self._position == self._target.bad_class:
                return pd
            if len(self._target.classes) == 2:
                return 1 - pd
        tally = segment.outcomes
        if tally is None or not segment.training_rows or (weight := sum(tally.weights)) <= 0:
            return None
        if self._target.classes:
            weighted_sum = tally.weights[self._position]
        else:
            weighted_sum = tally.means[self._position] * weight if tally.means else 0.0
        return weighted_sum / weight

    def _interval(self, seen: _RunningMean) -> Interval | None:
        """The 95% Wilson interval of a bad rate, or the 95% normal interval of a mean."""
        if self._target.classes:
            return wilson_interval(seen.mean, seen.count) if seen.count else None
        if seen.count < _FEWEST_FOR_A_MEAN:
            return None
        half_width = Z_95 * math.sqrt(seen.squared_deviations / (seen.count - 1) / seen.count)
        return seen.mean - half_width, seen.mean + half_width


def _mark_too_few(check: SegmentCheck, limits: MonitoringLimits) -> SegmentCheck:
    is_too_few = check.outcomes and (check.interval is None or check.outcomes < limits.min_outcomes)
    return replace(check, status=CheckStatus.TOO_FEW) if is_too_few else check


def _judge_bad_rates(
    checks: Sequence[SegmentCheck], training_rows: Sequence[int], limits: MonitoringLimits
) -> list[SegmentCheck]:
    """Judge the checks that have enough outcomes and an expected rate. Keep the others."""
    counts = {
        at: BadCount(round(one.observed * one.outcomes), one.outcomes, one.expected, rows)
        for at, (one, rows) in enumerate(zip(checks, training_rows, strict=True))
        if one.status is CheckStatus.NOT_JUDGED
        and one.observed is not None
        and one.expected is not None
    }
    judged = list(checks)
    for at, test in zip(counts, judge_bad_rates(list(counts.values()), limits), strict=True):
        judged[at] = replace(
            checks[at],
            status=CheckStatus.BREACH if test.is_breach else CheckStatus.OK,
            p_value=test.p_value,
            adjusted_p_value=test.adjusted_p_value,
            watch=not test.is_breach and test.p_value < limits.false_alarm_rate,
        )
    return judged


def _judge_mean(check: SegmentCheck, margin: float | None) -> SegmentCheck:
    """A breach needs the whole interval to lie more than the margin from the expected mean."""
    if check.status is not CheckStatus.NOT_JUDGED or check.interval is None:
        return check
    if check.expected is None or margin is None:
        return check
    low, high = check.interval
    gap = max(low - check.expected, check.expected - high)
    return replace(check, status=CheckStatus.BREACH if gap > margin else CheckStatus.OK)


def _bad_class(target: Target, bad_label: str | None) -> int:
    """The position of `bad_label` among the classes or, without one, the model's own bad class."""
    if bad_label in target.classes:
        return target.classes.index(bad_label)
    if bad_label is None and target.bad_class is not None:
        return target.bad_class
    if target.statuses:
        raise DataError("the model stores which statuses are bad, so leave out --bad-label")
    fault = "has no bad class" if bad_label is None else f"has no label {bad_label!r}"
    raise DataError(f"the model {fault}; give --bad-label one of {_listing(target.classes)}")


def _regression_output(target: Target, column: str, bad_label: str | None) -> int:
    """The position of the output that `column` observes. A single output may have any name."""
    if bad_label is not None:
        raise DataError("--bad-label is for a model of classes, and this is a regression")
    if column in target.names:
        return target.names.index(column)
    if len(target.names) > 1:
        raise DataError(f"give --target one of the outputs {_listing(target.names)}")
    return 0


def _listing(names: tuple[str, ...]) -> str:
    listed = ", ".join(map(repr, names[:_MOST_NAMES_LISTED]))
    return f"{listed}, ..." if len(names) > _MOST_NAMES_LISTED else listed
