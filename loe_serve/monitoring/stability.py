"""Checks whether live decisions are spread over some bins as the training rows were."""

from collections.abc import Sequence
from dataclasses import dataclass
from heapq import nlargest

from loe_serve.evaluation.stability import psi_terms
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


def check_stability(
    name: str,
    bin_names: Sequence[str],
    training: Sequence[int],
    live: Sequence[int],
    limits: MonitoringLimits,
) -> StabilityCheck:
    """Compute and judge the PSI between the `training` rows and `live` decisions in each bin."""
    decisions = sum(live)
    needed = max(limits.min_decisions, _DECISIONS_PER_BIN * sum(map(bool, training)))
    terms: Sequence[float | None] = [None] * len(bin_names)
    psi = None
    if not any(training):
        status = CheckStatus.NOT_JUDGED
    elif decisions < needed:
        status = CheckStatus.TOO_FEW
    else:
        terms = psi_terms(training, live)
        psi = sum(terms)
        status = CheckStatus.BREACH if psi > limits.max_psi else CheckStatus.OK
    bins = [BinCounts(*row) for row in zip(bin_names, training, live, terms, strict=True)]
    return StabilityCheck(name, status, psi, decisions, needed, bins)
