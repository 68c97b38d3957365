"""The settings for training from a file.

They are apart from the training code because `loe --help` imports them, and must stay quick.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

from loe_serve.errors import DataError

if TYPE_CHECKING:
    from loe_serve.lending.policy.config import PolicyConfig


class EstimatorKind(StrEnum):
    """Which estimator to train. Both kinds of league give a model of kind `ModelKind.LEAGUE`."""

    RULES = "rules"
    TREE_LEAGUE = "tree-league"
    LINEAR_LEAGUE = "linear-league"


class PredictionTask(StrEnum):
    """Whether the target holds classes or quantities."""

    CLASSIFICATION = "classification"
    REGRESSION = "regression"


@dataclass(frozen=True)
class ColumnRoles:
    """What training does with the columns of a file. Columns not named here are features."""

    target: str
    task: PredictionTask | None = None
    """How to treat the target. If it is None, the target's values decide."""
    weight: str | None = None
    """A column of sample weights."""
    ignore: tuple[str, ...] = ()
    """Columns not to learn from."""
    keep: tuple[str, ...] = ()
    """Columns to learn from although they look like IDs or dates."""


@dataclass(frozen=True)
class SpecialCodes:
    """Numbers that are codes and not quantities, such as -7 for "no record"."""

    codes: tuple[float, ...]
    column: str | None = None
    """The column that holds them, or None for every column of numbers."""


@dataclass(frozen=True)
class TrainSettings:
    """Which model to learn. Each field has the meaning of the `loe train` flag of that name."""

    kind: EstimatorKind = EstimatorKind.RULES
    special_values: tuple[SpecialCodes, ...] = ()
    balanced: bool = False
    seed: int = 0

    # The lending policy. The three lists of columns override what `policy` says about them.
    policy: "PolicyConfig | None" = None
    rises_with: tuple[str, ...] = ()
    falls_with: tuple[str, ...] = ()
    prohibit: tuple[str, ...] = ()

    # For a rule set only.
    max_rules: int = 12
    max_clauses: int = 4
    min_rows: int | None = None
    refine: bool = True

    # The size of the league. If both are None, a rule set's estimator chooses its own league.
    experts: int | None = None
    depth: int | None = None

    def __post_init__(self) -> None:
        if both := set(self.rises_with) & set(self.falls_with):
            raise DataError(f"--rises-with and --falls-with both name {min(both)!r}")

    def check_frontier(self) -> None:
        """Raise a DataError unless a frontier can be computed for this kind of model."""
        if self.kind is not EstimatorKind.RULES:
            raise DataError("--frontier needs --kind rules")
