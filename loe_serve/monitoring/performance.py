"""Compares the outcomes of each segment's decisions with those that the model expected."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from loe_serve.errors import DataError
from loe_serve.evaluation.intervals import Z_95, Interval, wilson_interval
from loe_serve.model.model import Model
from loe_serve.model.predictor import Segment
from loe_serve.model.statuses import status_class
from loe_serve.model.target import Target
from loe_serve.monitoring.limits import CheckStatus, MonitoringLimits

# With fewer outcomes than this, the normal interval of a mean is too narrow.
_FEWEST_FOR_A_MEAN = 30
_MOST_NAMES_LISTED = 8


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


@dataclass(frozen=True)
class OutcomeChecks:
    """The observed outcomes of every segment of one model."""

    bad_label: str | None
    """The label that counts as bad. It is None for a regression."""
    rules: list[SegmentCheck]
    """Every segment, whatever the model's kind. The name is a key of the report's JSON."""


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
        self._observed = [_RunningMean() for _ in self._segments]
        self._expects_pd = model.scorecard is not None
        self._pds = [_RunningMean() for _ in self._segments]
        self._rule_pds = {rule.id: rule.risk(target) for rule in model.rules}

    def counted_as(self, outcome: str | float) -> str | float | None:
        """A status's class, or None if it is unresolved. Any other outcome counts as itself."""
        statuses = self._target.statuses
        return status_class(statuses, outcome) if statuses else outcome

    def add(self, decision_id: str, segment: int, outcome: str | float, pd: float | None) -> None:
        """Add one decision's outcome. A DataError is raised for a label that the model lacks."""
        classes = self._target.classes
        if classes and outcome not in classes:
            raise DataError(
                f"the outcome of decision {decision_id} is {outcome!r}, and the model's labels "
                f"are {_listing(classes)}; --missing names a spelling of no outcome"
            )
        self._observed[segment].add(float(outcome == self._bad_label if classes else outcome))
        if pd is not None:
            self._pds[segment].add(pd if self._position == self._target.bad_class else 1 - pd)

    def check(self, decisions: Sequence[int], limits: MonitoringLimits) -> OutcomeChecks:
        """Check every segment. `decisions` counts each one's decisions, with an outcome or not."""
        checks = []
        counted = zip(self._segments, decisions, self._observed, self._pds, strict=True)
        for segment, decided, seen, pds in counted:
            expected, interval = self._expected(segment, pds), self._interval(seen)
            checks.append(
                SegmentCheck(
                    name=segment.name,
                    status=self._status(seen.count, interval, expected, limits),
                    decisions=decided,
                    outcomes=seen.count,
                    expected=expected,
                    observed=seen.mean if seen.count else None,
                    interval=interval,
                )
            )
        return OutcomeChecks(self._bad_label, checks)

    def _expected(self, segment: Segment, pds: _RunningMean) -> float | None:
        """A score band's mean PD or a rule's PD, or else the bad rate or mean in training."""
        if self._expects_pd:
            # The band's rate in training would be too lenient where a cut-off divides the band,
            # because only its better applicants get a loan, and so an outcome.
            return pds.mean if pds.count else None
        if (pd := self._rule_pds.get(segment.name)) is not None:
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

    def _status(
        self,
        outcomes: int,
        interval: Interval | None,
        expected: float | None,
        limits: MonitoringLimits,
    ) -> CheckStatus:
        """A breach needs the whole interval to lie more than the margin from `expected`."""
        if not outcomes:
            return CheckStatus.UNOBSERVED
        if interval is None or outcomes < limits.min_outcomes:
            return CheckStatus.TOO_FEW
        margin = limits.bad_rate_margin if self._target.classes else limits.mean_margin
        if expected is None or margin is None:
            return CheckStatus.NOT_JUDGED
        low, high = interval
        # A bad rate can only be too high. A regression's mean can be wrong in either direction.
        gap = low - expected if self._target.classes else max(low - expected, expected - high)
        return CheckStatus.BREACH if gap > margin else CheckStatus.OK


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
