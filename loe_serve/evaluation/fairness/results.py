"""What is measured of each group of one column."""

from dataclasses import dataclass
from enum import StrEnum

from loe_serve.evaluation.estimates import Estimate
from loe_serve.evaluation.fairness.drivers import Driver
from loe_serve.evaluation.fairness.impact import Impact
from loe_serve.evaluation.fairness.outcomes import GroupOutcomes
from loe_serve.evaluation.fairness.proxies import ProxyStrength


class ApprovalBasis(StrEnum):
    """What counts as an approval."""

    POLICY = "policy"
    """The policy's action is APPROVE. A referral is not an approval."""
    PREDICTION = "prediction"
    """The model has no policy, and its predicted label is not the bad one."""


class ScoreKind(StrEnum):
    """The figure whose means are compared."""

    POINTS = "points"
    RISK = "risk"
    PREDICTION = "prediction"
    """A regression's first target."""


@dataclass(frozen=True)
class GroupFairness:
    """One group's figures. One that the model or the rows cannot give is None."""

    value: str | None
    """None stands for the rows in which the value is missing."""
    rows: int
    is_reference: bool
    is_small: bool
    """Whether it has too few effective rows for its figures to mean much."""
    impact: Impact | None
    mean_score: Estimate | None
    score_difference: Estimate | None
    """The mean score less the reference group's."""
    standardised_difference: Estimate | None
    outcomes: GroupOutcomes | None
    drivers: tuple[Driver, ...]
    """Each feature's part of the gap in approval rate or, for a regression, in mean prediction."""
    proxies: ProxyStrength | None


@dataclass(frozen=True)
class Fairness:
    """The comparison of the groups of one column."""

    column: str
    groups: tuple[GroupFairness, ...]
    is_reference_chosen: bool
    approval_basis: ApprovalBasis | None
    """None if the model approves nobody and declines nobody, as a regression does."""
    score_kind: ScoreKind | None
    read_through: tuple[str, ...]
    """The features through which the column enters decisions. It should be empty."""
    rows_without_outcome: int
    """These rows count in every figure but those of `GroupFairness.outcomes`."""

    @property
    def reference(self) -> GroupFairness:
        """The group that the others are compared with."""
        return next(group for group in self.groups if group.is_reference)
