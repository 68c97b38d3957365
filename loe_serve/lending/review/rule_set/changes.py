"""The changes that can be asked of a rule set, and the records of what they did.

Within one edit, a rule keeps the ID that it had before the edit, even after its thresholds move.
The otherwise rule can also be named "otherwise".
The `text` of each record is stored in the model, and so is covered by its digest.
"""

from dataclasses import dataclass
from typing import TypeAlias

from loe_serve.lending.review.forms import ClauseForm
from loe_serve.lending.review.rule_set.forms import RuleForm
from loe_serve.lending.review.scorecard.changes import Recalibrate
from loe_serve.lending.review.thresholds import MoveThreshold, RoundThresholds
from loe_serve.model.policy import Action


@dataclass(frozen=True)
class RemoveRule:
    """Remove one rule."""

    rule_id: str


@dataclass(frozen=True)
class AddRule:
    """Add one rule. Unless it is pinned, its rank comes from the data."""

    rule: RuleForm


@dataclass(frozen=True)
class AddClause:
    """Add a condition to a rule. If the rule already tests that feature, both tests must hold."""

    rule_id: str
    condition: ClauseForm


@dataclass(frozen=True)
class RemoveClause:
    """Remove a rule's clause on one feature."""

    rule_id: str
    feature: str


@dataclass(frozen=True)
class PinClause:
    """Pin a rule's clause on one feature or, with `pinned=False`, unpin it.

    A threshold that is moved or rounded in all rules stays as it is in a pinned clause. A change to
    the clause itself is refused. The whole rule can still be removed.
    """

    rule_id: str
    feature: str
    pinned: bool = True


@dataclass(frozen=True)
class SetConditions:
    """Give a rule these conditions in place of its own. It keeps its pins and its fixed action."""

    rule_id: str
    conditions: tuple[ClauseForm, ...]


@dataclass(frozen=True)
class LabelByRows:
    """Let the rows choose labels in this edit, for a person who thinks in PDs and actions.

    A rule that is added without a label gets the majority of the rows that it matches. So does a
    rule whose label the rows contradict, where the edit would otherwise be refused.
    """


@dataclass(frozen=True)
class ReplaceRules:
    """Replace all rules. One that the model already has keeps the record of where it came from."""

    rules: tuple[RuleForm, ...]


@dataclass(frozen=True)
class PinRule:
    """Hold a rule at a rank, counted from 1. Without one, it is held where it stands."""

    rule_id: str
    rank: int | None = None


@dataclass(frozen=True)
class UnpinRule:
    """Let the data rank a pinned rule again."""

    rule_id: str


@dataclass(frozen=True)
class FixAction:
    """Give a rule an action whatever its PD. With None, the cut-offs give its action again."""

    rule_id: str
    action: Action | None


RuleChange: TypeAlias = (
    RemoveRule
    | AddRule
    | AddClause
    | RemoveClause
    | PinClause
    | SetConditions
    | LabelByRows
    | MoveThreshold
    | RoundThresholds
    | ReplaceRules
    | PinRule
    | UnpinRule
    | FixAction
    | Recalibrate
)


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
    """An edit changed a rule's conditions or label, and so its ID. `rule_text` is the new rule."""

    old_id: str
    new_id: str
    rule_text: str

    @property
    def text(self) -> str:
        return f"changed {self.old_id} to {self.new_id}: {self.rule_text}"


@dataclass(frozen=True)
class PinChanged:
    """An edit pinned a rule to a rank or, if `rank` is None, unpinned it."""

    rule_id: str
    rank: int | None

    @property
    def text(self) -> str:
        if self.rank is None:
            return f"unpinned {self.rule_id}"
        return f"pinned {self.rule_id} at rank {self.rank}"


@dataclass(frozen=True)
class ClausePinChanged:
    """An edit pinned or unpinned a rule's clause on one feature."""

    rule_id: str
    feature: str
    pinned: bool

    @property
    def text(self) -> str:
        verb = "pinned" if self.pinned else "unpinned"
        return f"{verb} the clause on {self.feature} in {self.rule_id}"


@dataclass(frozen=True)
class FixedActionChanged:
    """An edit fixed a rule's action or, if `action` is None, released it."""

    rule_id: str
    action: Action | None

    @property
    def text(self) -> str:
        if self.action is None:
            return f"released the action of {self.rule_id}"
        return f"fixed the action of {self.rule_id} as {self.action}"


@dataclass(frozen=True)
class RulesRecalibrated:
    """An edit kept the rules' order, and estimated their outputs again."""

    @property
    def text(self) -> str:
        return "recalibrated with the order frozen"


AppliedRuleChange: TypeAlias = (
    RuleRemoved
    | RuleAdded
    | RuleRewritten
    | PinChanged
    | ClausePinChanged
    | FixedActionChanged
    | RulesRecalibrated
)
