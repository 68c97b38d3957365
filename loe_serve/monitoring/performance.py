"""Each rule's observed outcomes against those that it had in training."""

import math
from dataclasses import dataclass

from loe_serve.errors import DataError
from loe_serve.evaluation.intervals import Z_95, Interval, wilson_interval
from loe_serve.model.target import Tally, Target
from loe_serve.monitoring.limits import Limits, Status
from loe_serve.monitoring.traffic import Traffic

# The normal interval of a mean is too narrow below this.
_FEWEST_FOR_A_MEAN = 30


@dataclass(frozen=True)
class RulePerformance:
    name: str
    status: Status
    decisions: int
    outcomes: int
    expected: float | None
    observed: float | None
    interval: Interval | None


@dataclass(frozen=True)
class Performance:
    bad_label: str | None
    """None for a regression, whose figures are means."""
    rules: list[RulePerformance]


@dataclass
class _Moments:
    count: int = 0
    total: float = 0.0
    squares: float = 0.0

    @property
    def mean(self) -> float:
        return self.total / self.count if self.count else 0.0

    def add(self, value: float) -> None:
        step = value - self.mean
        self.count += 1
        self.total += value
        self.squares += step * (value - self.mean)


class Scorecard:
    """Running outcomes of one model's rules. A bad rate is the mean of ones and zeros."""

    def __init__(self, traffic: Traffic, column: str, bad_label: str | None) -> None:
        self._traffic = traffic
        self._target = target = traffic.model.target
        self._position = (
            _bad_class(target, bad_label) if target.classes else _output(target, column, bad_label)
        )
        self._bad_label = target.classes[self._position] if target.classes else None
        self._moments = [_Moments() for _ in traffic.by_source]

    def add(self, decision_id: str, source: int, outcome: str | float) -> None:
        classes = self._target.classes
        if classes and outcome not in classes:
            raise DataError(
                f"the outcome of decision {decision_id} is {outcome!r}, and the model's labels "
                f"are {_listing(classes)}; --missing names a spelling of no outcome"
            )
        self._moments[source].add(float(outcome == self._bad_label if classes else outcome))

    def performance(self, limits: Limits) -> Performance:
        traffic, rules = self._traffic, []
        for name, decisions, seen, expected in zip(
            traffic.sources.names, traffic.by_source, self._moments, self._expected(), strict=True
        ):
            interval = self._interval(seen)
            status = self._judge(seen.count, interval, expected, limits)
            observed = seen.mean if seen.count else None
            rules.append(
                RulePerformance(name, status, decisions, seen.count, expected, observed, interval)
            )
        return Performance(self._bad_label, rules)

    def _expected(self) -> list[float | None]:
        rules, training = self._traffic.model.rules, self._traffic.sources.training
        if not rules:  # a league stores no outcomes by expert
            return [None] * len(training)
        sums = [self._sums(rule.decided) for rule in rules]
        amount, weight = self._sums(self._target.totals)
        sums.append((amount - sum(a for a, _ in sums), weight - sum(w for _, w in sums)))
        return [
            a / w if rows and w > 0 else None for (a, w), rows in zip(sums, training, strict=True)
        ]

    def _sums(self, tally: Tally) -> tuple[float, float]:
        """The weighted sum of the outcomes, and the sum of the weights."""
        weight = sum(tally.weights)
        if self._target.classes:
            return tally.weights[self._position], weight
        return (tally.means[self._position] * weight if tally.means else 0.0), weight

    def _interval(self, seen: _Moments) -> Interval | None:
        if self._target.classes:
            return wilson_interval(seen.mean, seen.count) if seen.count else None
        if seen.count < _FEWEST_FOR_A_MEAN:
            return None
        reach = Z_95 * math.sqrt(seen.squares / (seen.count - 1) / seen.count)
        return seen.mean - reach, seen.mean + reach

    def _judge(
        self, outcomes: int, interval: Interval | None, expected: float | None, limits: Limits
    ) -> Status:
        if not outcomes:
            return Status.UNOBSERVED
        if interval is None or outcomes < limits.min_outcomes:
            return Status.TOO_FEW
        margin = limits.bad_rate_margin if self._target.classes else limits.mean_margin
        if expected is None or margin is None:
            return Status.NOT_JUDGED
        low, high = interval
        # A regression has no bad direction.
        gap = low - expected if self._target.classes else max(low - expected, expected - high)
        return Status.BREACH if gap > margin else Status.OK


def _bad_class(target: Target, bad_label: str | None) -> int:
    if bad_label in target.classes:
        return target.classes.index(bad_label)
    if bad_label is None and target.bad_class is not None:
        return target.bad_class
    fault = "has no bad class" if bad_label is None else f"has no label {bad_label!r}"
    raise DataError(f"the model {fault}; give --bad-label one of {_listing(target.classes)}")


def _output(target: Target, column: str, bad_label: str | None) -> int:
    if bad_label is not None:
        raise DataError("--bad-label is for a model of classes, and this is a regression")
    if column in target.names:
        return target.names.index(column)
    if target.names[1:]:
        raise DataError(f"give --target one of the outputs {_listing(target.names)}")
    return 0


def _listing(names: tuple[str, ...]) -> str:
    return ", ".join(map(repr, names[:8])) + (", ..." if names[8:] else "")
