"""The changes that can be asked of a rule set, and the records of what they did.

Within one edit, a rule keeps the ID that it had before the edit, even after its thresholds move.
The `text` of each record is stored in the model, and so is covered by its digest.
"""

import math
from dataclasses import dataclass
from typing import TypeAlias

from loe_serve.errors import DataError
from loe_serve.lending.review.rule_set.forms import RuleForm


@dataclass(frozen=True)
class RemoveRule:
    """Remove one rule."""

    rule_id: str


@dataclass(frozen=True)
class AddRule:
    """Add one rule. Its rank comes from the data."""

    rule: RuleForm


@dataclass(frozen=True)
class MoveThreshold:
    """Move a feature's threshold from `old` to `new`.

    It moves in every rule that has it, so that neighbouring ranges still meet. Give `rule_id` to
    move it in that rule alone.
    """

    feature: str
    old: float
    new: float
    rule_id: str | None = None

    def __post_init__(self) -> None:
        if not math.isfinite(self.new):
            raise DataError(f"a threshold of {self.feature!r} must be finite, not {self.new}")


@dataclass(frozen=True)
class RoundThresholds:
    """Round each threshold of a feature to a multiple of `step`. Halves round away from zero."""

    feature: str
    step: float

    def __post_init__(self) -> None:
        if not 0 < self.step < math.inf:
            raise DataError(f"rounding needs a finite step above 0, not {self.step}")


@dataclass(frozen=True)
class ReplaceRules:
    """Replace all rules. One that the model already has keeps the record of where it came from."""

    rules: tuple[RuleForm, ...]


RuleChange: TypeAlias = RemoveRule | AddRule | MoveThreshold | RoundThresholds | ReplaceRules


@dataclass(frozen=True)
class RuleRemoved:
    """An edit removed a rule. `rule_text` has its conditions and its label."""

    rule_id: str
    rule_text: str

    @property
    def text(self) -> str:
        return f"removed {self.rule_id}: {self.rule_text}"


@dataclass(frozen=True)
class RuleAdded:
    """An edit added a rule. `rule_text` has its conditions and its label."""

    rule_id: str
    rule_text: str

    @property
    def text(self) -> str:
        return f"added {self.rule_id}: {self.rule_text}"


@dataclass(frozen=True)
class RuleRewritten:
    """An edit moved a rule's thresholds, which gave it a new ID. `rule_text` is the new rule."""

    old_id: str
    new_id: str
    rule_text: str

    @property
    def text(self) -> str:
        return f"changed {self.old_id} to {self.new_id}: {self.rule_text}"


AppliedRuleChange: TypeAlias = RuleRemoved | RuleAdded | RuleRewritten
