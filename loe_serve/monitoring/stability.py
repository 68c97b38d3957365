"""Checks whether live decisions are spread over some bins as the training rows were."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from heapq import nlargest

from loe_serve.evaluation.significance import holm
from loe_serve.evaluation.stability import psi_terms
from loe_serve.evaluation.tails import chi_squared_tail
from loe_serve.monitoring.limits import CheckStatus, MonitoringLimits

# Chance alone gives a PSI of about bins / decisions. With 20 decisions a bin, that is about 0.05.
_DECISIONS_PER_BIN = 20


@dataclass(frozen=True)
class BinCounts:
    """The training rows and the live decisions in one bin."""

    name: str
    training: int
    live: int
    psi: float | None
    """This bin's term of the PSI, or None if the PSI was not computed."""


@dataclass(frozen=True)
class StabilityCheck:
    """The population stability index (PSI) of one feature, or of the mix of segments."""

    name: str
    status: CheckStatus
    psi: float | None
    """None if there are fewer than `decisions_needed` decisions, or no training rows."""
    decisions: int
    decisions_needed: int
    bins: list[BinCounts]
    p_value: float | None = None
    """The chance of so large a difference if live traffic is drawn as the training rows were."""
    adjusted_p_value: float | None = None
    """Raised by Holm's method, to allow for the number of the model's indexes."""
    watch: bool = False
    """Whether the PSI is above its limit, but is no breach because chance could explain it."""

    def shares(self, counts: BinCounts) -> tuple[float, float]:
        """A bin's share of the training rows, and its share of the live decisions."""
        training_rows = sum(other.training for other in self.bins)
        return counts.training / training_rows, counts.live / self.decisions

    def moved_most(self, count: int) -> list[BinCounts]:
        """The `count` bins whose share changed most.

        They are not ranked by their PSI terms. When traffic surges into one bin, the bins that it
        emptied have the largest terms, and would hide the bin that caused the change.
        """

        def change(counts: BinCounts) -> float:
            training, live = self.shares(counts)
            return abs(training - live)

        return nlargest(count, (counts for counts in self.bins if counts.psi), key=change)


@dataclass(frozen=True)
class Spread:
    """The training rows and the live decisions in each bin of a feature, or in each segment."""

    name: str
    bin_names: Sequence[str]
    training: Sequence[int]
    live: Sequence[int]


def check_stability(spreads: Sequence[Spread], limits: MonitoringLimits) -> list[StabilityCheck]:
    """Judge one model's indexes together. A breach is above the limit, and more than chance."""
    checks = [_measure(spread, limits) for spread in spreads]
    adjusted = iter(holm([check.p_value for check in checks if check.p_value is not None]))
    for position, check in enumerate(checks):
        if check.psi is not None:
            p_value, is_high = next(adjusted), check.psi > limits.max_psi
            is_breach = is_high and p_value < limits.false_alarm_rate
            checks[position] = replace(
                check,
                status=CheckStatus.BREACH if is_breach else CheckStatus.OK,
                adjusted_p_value=p_value,
                watch=is_high and not is_breach,
            )
    return checks


def _measure(spread: Spread, limits: MonitoringLimits) -> StabilityCheck:
    """Compute the PSI and its p-value, if there are enough decisions. Neither is judged yet."""
    training, live = spread.training, spread.live
    decisions = sum(live)
    needed = max(limits.min_decisions, _DECISIONS_PER_BIN * sum(map(bool, training)))
    terms: Sequence[float | None] = [None] * len(training)
    status, psi, p_value = CheckStatus.NOT_JUDGED, None, None
    if any(training) and decisions < needed:
        status = CheckStatus.TOO_FEW
    elif any(training):
        terms = psi_terms(training, live)
        psi = sum(terms)
        p_value = _same_population_p_value(training, live)
    bins = [BinCounts(*row) for row in zip(spread.bin_names, training, live, terms, strict=True)]
    return StabilityCheck(spread.name, status, psi, decisions, needed, bins, p_value)


def _same_population_p_value(training: Sequence[int], live: Sequence[int]) -> float:
    """The G-test of whether two samples come from one population.

    G = 2 * sum(rows * ln(rows / expected rows)), over each sample's bins, is close to chi-squared.
    Pearson's statistic would be far too large for one live row in a bin that training left empty.
    """
    pooled = [sum(pair) for pair in zip(training, live, strict=True)]
    half_g = 0.0
    for sample in (training, live):
        share = sum(sample) / sum(pooled)
        bins = zip(sample, pooled, strict=True)
        half_g += sum(rows * math.log(rows / (share * both)) for rows, both in bins if rows)
    return chi_squared_tail(2 * half_g, max(sum(map(bool, pooled)) - 1, 1))
