"""Reads rules that a person wrote, in the JSON form that `loe show --json` prints.

Only the keys declared here are read. Others, such as a rule's counts, are worked out from the data.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from loe_serve.errors import DataError
from loe_serve.lending.policy.config import Label, Number
from loe_serve.lending.review.forms import ClauseForm
from loe_serve.model.clauses import merge
from loe_serve.model.features import Feature, Kind, Profile
from loe_serve.model.rule_set.counting import RuleDraft
from loe_serve.model.target import Target


class RuleForm(BaseModel):
    """A rule: clauses that must all hold and, unless the model is a regression, a label."""

    clauses: Annotated[list[ClauseForm], Field(min_length=1)]
    label: Label | None = None
    text: str = ""
    """It has no effect. It is read to warn a person who edited it instead of the clauses."""

    def draft(self, features: Mapping[str, Feature], target: Target) -> RuleDraft:
        """Convert the form to an uncounted rule. Clauses on one feature are merged into one."""
        clauses = merge(form.clause(features) for form in self.clauses)
        if empty := [clause.feature for clause in clauses if clause.is_empty]:
            raise DataError(f"a rule's clauses on {empty[0]!r} never all hold")
        if not target.classes:
            return RuleDraft(clauses, None)
        if self.label not in target.classes:
            labels = ", ".join(map(repr, target.classes))
            raise DataError(f"a rule has the label {self.label!r}, but the labels are {labels}")
        return RuleDraft(clauses, target.classes.index(self.label))


class FeatureForm(BaseModel):
    """A feature of written rules that have no model yet."""

    name: str
    kind: Kind
    special_values: list[Number] = []
    categories: list[Label] = []
    direction: Literal[-1, 0, 1] = 0

    def feature(self) -> Feature:
        """Convert the form to a feature that has no training rows yet."""
        is_number = self.kind is Kind.NUMBER
        misplaced = self.categories if is_number else (self.special_values or self.direction)
        if misplaced:
            raise DataError(
                f"{self.name!r} is a {self.kind}: only a category has categories, "
                "and only a number has special_values or a direction"
            )
        codes, names = tuple(sorted(set(self.special_values))), tuple(sorted(set(self.categories)))
        unseen = Profile(listed_rows=(0,) * len(codes + names))
        return Feature(self.name, self.kind, codes, names, unseen, self.direction)


class RulesForm(BaseModel):
    """A file of rules that replace those of an existing model."""

    rules: Annotated[list[RuleForm], Field(min_length=1)]


class ModelForm(RulesForm):
    """A file of rules and features from which a new model is built."""

    features: Annotated[list[FeatureForm], Field(min_length=1)]
    digest: str = ""
    bad_label: Label | None = None
    target: list[str] = []
    class_weights: list[Number] = []
    policy: dict[str, Any] | None = None
