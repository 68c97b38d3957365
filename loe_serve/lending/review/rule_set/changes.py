"""The changes that can be asked of a rule set, and the records of what they did.

Within one edit, a rule keeps the ID that it had before the edit, even after its thresholds move.
The `text` of each record is stored in the model, and so is covered by its digest.
"""

from dataclasses import dataclass
from typing import TypeAlias

from loe_serve.lending.review.rule_set.forms import RuleForm
from loe_serve.lending.review.thresholds import MoveThreshold, RoundThresholds


@dataclass(frozen=True)
class RemoveRule:
    """Remove one rule."""

    rule_id: str


@dataclass(frozen=True)
class AddRule:
    """Add one rule. Its rank comes from the data."""

    rule: RuleForm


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
