"""The settings for training from a file.

They are apart from the training code because `loe --help` imports them, and must stay quick.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from loe_serve.errors import DataError

if TYPE_CHECKING:
    from loe_serve.lending.policy.config import PolicyConfig

# Each of these fields of `TrainSettings` is also a parameter of that kind's estimator.
_RULE_SET_FIELDS = ("max_rules", "max_clauses", "min_rows", "refine")
_SCORECARD_FIELDS = (
    "max_features",
    "max_bins",
    "min_bin_share",
    "force",
    "cuts",
    "no_routing",
    "pdo",
    "base_score",
    "base_odds",
)


class EstimatorKind(StrEnum):
    """Which estimator to train. Both kinds of league give a model of kind `ModelKind.LEAGUE`."""

    RULES = "rules"
    SCORECARD = "scorecard"
    TREE_LEAGUE = "tree-league"
    LINEAR_LEAGUE = "linear-league"


class PredictionTask(StrEnum):
    """Whether the target holds classes or quantities."""

    CLASSIFICATION = "classification"
    REGRESSION = "regression"


@dataclass(frozen=True)
class HoldOutPlan:
    """Which rows to keep back for a test: a random `share`, or all from `first_date` on."""

    share: float | None = None
    date_column: str | None = None
    first_date: str | None = None
    date_format: str | None = None
    """How the column writes its dates, in strptime's codes, if they do not show it themselves."""

    def __post_init__(self) -> None:
        by_date = (self.date_column, self.first_date, self.date_format)
        if self.share is not None:
            if by_date != (None, None, None):
                raise DataError("give --hold-out, or --date with --hold-out-from, but not both")
            if not 0 < self.share < 1:
                raise DataError(
                    f"--hold-out takes a share between 0 and 1, such as 0.3, not {self.share:g}"
                )
        elif not self.date_column:
            raise DataError("--hold-out-from and --date-format need --date, the column of dates")
        elif not self.first_date:
            raise DataError("--date needs --hold-out-from, the first date to hold out")
        else:
            _ = self.first_day  # Refuse a bad date before a large file is read.

    @property
    def first_day(self) -> date:
        """`first_date` as a day. A year, a quarter or a month stands for its first day."""
        from loe_serve.model.dates import read_day  # It loads numpy, which `--help` does not need.

        return read_day(self.first_date or "", "--hold-out-from")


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
    hold_out: HoldOutPlan | None = None
    """The rows not to learn from. Its date column is never a feature."""


@dataclass(frozen=True)
class SpecialCodes:
    """Numbers that are codes and not quantities, such as -7 for "no record"."""

    codes: tuple[float, ...]
    column: str | None = None
    """The column that holds them, or None for every column of numbers."""


@dataclass(frozen=True)
class TrainSettings:
    """Which model to learn. Each field has the meaning of the `loe train` flag of that name.

    A field of None leaves the choice to the estimator's default.
    """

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
    max_rules: int | None = None
    max_clauses: int | None = None
    min_rows: int | None = None
    refine: bool | None = None

    # For a scorecard only.
    max_features: int | None = None
    max_bins: int | None = None
    min_bin_share: float | None = None
    force: tuple[str, ...] | None = None
    cuts: Mapping[str, tuple[float, ...]] | None = None
    no_routing: tuple[str, ...] | None = None
    pdo: float | None = None
    base_score: float | None = None
    base_odds: float | None = None

    # The size of the league. If both are None, a rule set's estimator chooses its own league.
    # A scorecard's experts are its cards, which have no depth.
    experts: int | None = None
    depth: int | None = None

    def __post_init__(self) -> None:
        if both := set(self.rises_with) & set(self.falls_with):
            raise DataError(f"--rises-with and --falls-with both name {min(both)!r}")
        for entry in self.special_values:
            if self.policy and entry.column in self.policy.derived:
                raise DataError(
                    f"{entry.column!r} is derived, so it has no codes of its own; "
                    "give --special-values for the columns that its formula reads"
                )
        if self.kind is EstimatorKind.SCORECARD:
            self._check_for_scorecard()
        elif given := self.scorecard_parameters:
            raise DataError(f"{_flag(*next(iter(given.items())))} needs --kind scorecard")
        elif self.policy:
            self.policy.refuse_scorecard_keys()

    @property
    def rule_set_parameters(self) -> dict[str, Any]:
        """The fields that only a rule set takes and that were set, by name."""
        return self._given(*_RULE_SET_FIELDS)

    @property
    def scorecard_parameters(self) -> dict[str, Any]:
        """The fields that only a scorecard takes and that were set, by name."""
        return self._given(*_SCORECARD_FIELDS)

    @property
    def unused_flags(self) -> list[str]:
        """A sentence for each flag that was given, but has no effect beside the others."""
        unused, why = {}, f"with --kind {self.kind}"
        if self.kind is EstimatorKind.TREE_LEAGUE:
            unused = self.rule_set_parameters
        elif self.kind is EstimatorKind.LINEAR_LEAGUE:
            unused = self._given(*_RULE_SET_FIELDS, "depth")
        elif self.experts == 1 and not (self.policy and self.policy.segments):
            unused, why = self._given("no_routing"), "on a scorecard of one card"
        return [f"{_flag(*given)} has no effect {why}" for given in unused.items()]

    @property
    def forced(self) -> set[str]:
        """The features that the flags or the policy put on every card. Fixed cuts do that too."""
        described = self.policy.features if self.policy else {}
        by_policy = (name for name, own in described.items() if own.force or own.cuts is not None)
        return {*(self.force or ()), *(self.cuts or ()), *by_policy}

    def check_frontier(self) -> None:
        """Raise a DataError unless a frontier can be computed for this kind of model."""
        if self.kind not in (EstimatorKind.RULES, EstimatorKind.SCORECARD):
            raise DataError("--frontier needs --kind rules or --kind scorecard")

    def _check_for_scorecard(self) -> None:
        if ignored := self._given(*_RULE_SET_FIELDS, "depth"):
            raise DataError(
                f"{_flag(*next(iter(ignored.items())))} does not apply to a scorecard, "
                "whose size is set by --max-features, --max-bins and --experts"
            )
        prohibited = {*self.prohibit, *(self.policy.prohibited if self.policy else ())}
        if both := self.forced & prohibited:
            raise DataError(f"{min(both)!r} is prohibited, so it cannot be forced in or given cuts")

    def _given(self, *names: str) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(self, name)) is not None}


def _flag(field: str, value: object) -> str:
    """The flag that gives a field this value, such as `--max-rules` or `--no-refine`."""
    return ("--no-" if value is False else "--") + field.replace("_", "-")
