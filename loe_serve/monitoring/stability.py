"""The population stability index of live counts against training's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from heapq import nlargest
from operator import sub

from loe_serve.monitoring.limits import Limits, Status

# Chance alone gives an index of about bins / decisions, which this keeps near 0.05.
_DECISIONS_PER_BIN = 20
_ROWS_IN_AN_EMPTY_BIN = 0.5


@dataclass(frozen=True)
class Bin:
    name: str
    training: int
    live: int
    psi: float | None
    """This bin's part of the index."""


@dataclass(frozen=True)
class Stability:
    name: str
    status: Status
    psi: float | None
    decisions: int
    decisions_needed: int
    bins: list[Bin]

    def moved_most(self, count: int) -> list[Bin]:
        """By share. By their part of the index, the bins that a surge drained would hide it."""
        moved = (one for one in self.bins if one.psi)
        return nlargest(count, moved, key=lambda one: abs(sub(*self.shares(one))))

    def shares(self, one: Bin) -> tuple[float, float]:
        """In training, and live."""
        return one.training / sum(b.training for b in self.bins), one.live / self.decisions


def stability(
    name: str, bins: Sequence[str], training: Sequence[int], live: Sequence[int], limits: Limits
) -> Stability:
    rows, decisions = sum(training), sum(live)
    needed = max(limits.min_decisions, _DECISIONS_PER_BIN * sum(map(bool, training)))
    counts = list(zip(bins, training, live, strict=True))
    if not rows or decisions < needed:
        status = Status.TOO_FEW if rows else Status.NOT_JUDGED
        return Stability(name, status, None, decisions, needed, [Bin(*c, None) for c in counts])
    parts = [
        Bin(label, then, now, _part(then, rows, now, decisions)) for label, then, now in counts
    ]
    psi = sum(part.psi or 0.0 for part in parts)
    status = Status.BREACH if psi > limits.max_psi else Status.OK
    return Stability(name, status, psi, decisions, needed, parts)


def _part(training: int, rows: int, live: int, decisions: int) -> float:
    if not training and not live:
        return 0.0
    expected, observed = training / rows, live / decisions
    # The stand-in is capped, or a rare bin would seem to have grown by being empty.
    expected = expected or min(_ROWS_IN_AN_EMPTY_BIN / rows, observed)
    observed = observed or min(_ROWS_IN_AN_EMPTY_BIN / decisions, expected)
    return (observed - expected) * math.log(observed / expected)
