"""Reads rules that a person wrote, in the JSON form that `loe show --json` prints.

Only the keys declared here are read. Others, such as a rule's counts, are worked out from the data.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field

from loe_serve.errors import DataError
from loe_serve.lending.policy.applying import with_order
from loe_serve.lending.policy.conditions import Label, Number
from loe_serve.lending.review.forms import WHEN_OR_CLAUSES, ClauseForm, ConditionsForm
from loe_serve.model.clauses import Clause, merge
from loe_serve.model.features import Feature, Kind, Profile
from loe_serve.model.policy import Action
from loe_serve.model.rule_set.counting import RuleDraft
from loe_serve.model.statuses import LoanStatus, status_key
from loe_serve.model.target import Target

ActionName = Annotated[Action, BeforeValidator(lambda name: str(name).upper())]


class RuleForm(ConditionsForm):
    """A rule: conditions that must all hold and, unless the model is a regression, a label.

    With an empty list of conditions it is the otherwise rule, whose label follows from the rows.
    """

    clauses: list[ClauseForm] = Field(validation_alias=WHEN_OR_CLAUSES)
    label: Label | None = None
    id: Any = None
    """The ID that the rule had when it was printed. It says whose pinned clauses it must keep."""
    pinned: bool = False
    """Whether the rule is pinned to its place in the file's list of rules."""
    pin: Annotated[int, Field(strict=True, ge=1)] | None = None
    """The rank to pin the rule to, from 1."""
    pinned_clauses: tuple[str, ...] = ()
    """The features whose clauses are pinned."""
    fixed_action: ActionName | None = None
    action: Any = None
    """It has no effect. It is read to warn a person who set it instead of `fixed_action`."""
    text: str = ""
    """It has no effect. It is read to warn a person who edited it instead of the clauses."""

    def draft(self, features: Mapping[str, Feature], target: Target) -> RuleDraft:
        """Convert the conditions and the label. Clauses on one feature are merged into one.

        If the target has statuses, the label may be a status, which stands for its class.
        """
        clauses = rule_clauses(self.clauses, features)
        if not (target.classes and clauses):
            return RuleDraft(clauses, None)
        roles = {status_key(status.name): status.role.value for status in target.statuses}
        label = roles.get(status_key(self.label or ""), self.label)
        if label not in target.classes:
            labels = ", ".join(map(repr, target.classes))
            raise DataError(f"a rule has the label {self.label!r}, but the labels are {labels}")
        return RuleDraft(clauses, target.classes.index(label))


def rule_clauses(
    conditions: Sequence[ClauseForm],
    features: Mapping[str, Feature],
    existing: Sequence[Clause] = (),
) -> tuple[Clause, ...]:
    """Join conditions to a rule's `existing` clauses, and give one clause for each feature."""
    clauses = merge([*existing, *(form.checked_clause(features) for form in conditions)])
    if empty := [clause.feature for clause in clauses if clause.is_empty]:
        raise DataError(f"a rule's clauses on {empty[0]!r} never all hold")
    return clauses


class FeatureForm(BaseModel):
    """A feature of written rules that have no model yet."""

    name: str
    kind: Kind
    special_values: list[Number] = []
    categories: list[Label] = []
    direction: Literal[-1, 0, 1] = 0
    order: list[Label] = []
    formula: str | None = None
    forgiving: bool = False
    unit: str = ""
    decimal_mark: Literal["", ".", ","] = ""

    def feature(self) -> Feature:
        """Convert the form to a feature that has neither training rows nor a formula yet."""
        is_number = self.kind is Kind.NUMBER
        misplaced = self.categories if is_number else (self.special_values or self.direction)
        if misplaced:
            raise DataError(
                f"{self.name!r} is a {self.kind}: only a category has categories, "
                "and only a number has special_values or a direction"
            )
        if not is_number and (self.formula is not None or self.unit or self.decimal_mark):
            raise DataError(f"{self.name!r} is a category: only a number has a formula or a unit")
        if self.formula is not None and self.special_values:
            raise DataError(f"{self.name!r} is derived, so it takes no special_values")
        codes, names = tuple(sorted(set(self.special_values))), tuple(sorted(set(self.categories)))
        unseen = Profile(listed_rows=(0,) * len(codes + names))
        feature = Feature(
            self.name,
            self.kind,
            codes,
            names,
            unseen,
            self.direction,
            forgiving=self.forgiving,
            unit=self.unit,
            decimal_mark=self.decimal_mark,
        )
        return with_order(feature, self.order) if self.order else feature


class RulesForm(BaseModel):
    """A file of rules that replace those of an existing model."""

    rules: Annotated[list[RuleForm], Field(min_length=1)]


class ModelForm(RulesForm):
    """A file of rules and features from which a new model is built."""

    features: Annotated[list[FeatureForm], Field(min_length=1)]
    digest: str = ""
    bad_label: Label | None = None
    statuses: list[LoanStatus] = []
    target: list[str] = []
    class_weights: list[Number] = []
    policy: dict[str, Any] | None = None
    hold_out: dict[str, Any] | None = None
