"""How evenly a ranking approves the groups, when it approves a fixed share of all applicants."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from loe_serve.evaluation.estimates import Estimate
from loe_serve.evaluation.intervals import Z_95
from loe_serve.model.values import Flags, Floats


@dataclass(frozen=True)
class GroupPair:
    """A group and the reference group of its column, each with a flag for every row."""

    column: str
    group: str
    reference: str
    in_group: Flags
    in_reference: Flags

    def take(self, rows: Flags) -> "GroupPair":
        """The same pair among some of the rows."""
        return replace(self, in_group=self.in_group[rows], in_reference=self.in_reference[rows])


@dataclass(frozen=True)
class PairRatio:
    """The approval rates of a group and of its reference group."""

    column: str
    group: str
    reference: str
    approval_rate: float
    reference_rate: float

    @property
    def ratio(self) -> float:
        """The lower rate over the higher, so that reversing a gap does not count as closing it."""
        lower, higher = sorted((self.approval_rate, self.reference_rate))
        return lower / higher if higher else 1.0


def approval_chances(risks: Floats, weights: Floats, approval_rate: float) -> Floats:
    """Each row's chance of approval when the lowest risks are approved, up to a share of all rows.

    Rows that tie at the last approved risk all get the same chance, which fills the share exactly.
    A row whose risk is infinite is never approved.
    """
    distinct, level = np.unique(risks, return_inverse=True)
    sizes = np.bincount(level, weights)
    room = approval_rate * sizes.sum() - (sizes.cumsum() - sizes)
    return np.asarray((np.clip(room / sizes, 0, 1) * (distinct < np.inf))[level])


class Parity:
    """The impact ratio of each pair of groups under one set of approvals, and the lowest ratio."""

    def __init__(self, approvals: Floats, weights: Floats, pairs: Sequence[GroupPair]) -> None:
        """`approvals` holds each row's chance of approval, from 0 to 1."""
        self._approvals, self._weights = approvals, weights
        self.ratios = tuple(
            PairRatio(
                own.column,
                own.group,
                own.reference,
                self._rate(own.in_group),
                self._rate(own.in_reference),
            )
            for own in pairs
        )
        position = int(np.argmin([own.ratio for own in self.ratios]))
        self.lowest, self._pair = self.ratios[position], pairs[position]

    def estimate(self) -> Estimate:
        """The lowest ratio, with a 95% interval that is symmetric in its logarithm."""
        ratio = self.lowest.ratio
        if not ratio:
            return Estimate(ratio)
        factor = math.exp(Z_95 * float(np.linalg.norm(self._influences())) / ratio)
        return Estimate(ratio, ratio / factor, ratio * factor)

    def gain_over(self, other: "Parity") -> Estimate:
        """This lowest ratio minus that of other approvals of the same rows, with a 95% interval.

        The interval is paired, so only the rows that the two treat differently widen it much.
        """
        gain = self.lowest.ratio - other.lowest.ratio
        margin = Z_95 * float(np.linalg.norm(self._influences() - other._influences()))
        return Estimate(gain, gain - margin, gain + margin)

    def _rate(self, rows: Flags) -> float:
        weights = self._weights * rows
        return float(weights @ self._approvals / weights.sum())

    def _influences(self) -> Floats:
        """Each row's part in the sampling error of the lowest ratio, by the delta method."""
        sides = [
            (self.lowest.approval_rate, self._weights * self._pair.in_group),
            (self.lowest.reference_rate, self._weights * self._pair.in_reference),
        ]
        sides.sort(key=lambda side: side[0])
        lower, higher = ((self._approvals - rate) * own / own.sum() for rate, own in sides)
        return np.asarray((lower - self.lowest.ratio * higher) / (sides[1][0] or 1))
