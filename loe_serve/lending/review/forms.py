"""Reads conditions in JSON, written as in a policy file or as `loe show --json` prints them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import AliasChoices, BaseModel, ValidationError, model_validator

from loe_serve.errors import DataError
from loe_serve.lending.json_input import parse_json
from loe_serve.lending.policy.conditions import Condition
from loe_serve.lending.policy.config import fault_text
from loe_serve.model.clauses import Clause, Origin, Range
from loe_serve.model.features import Feature
from loe_serve.model.values import text_form

Form = TypeVar("Form", bound=BaseModel)
WHEN_OR_CLAUSES = AliasChoices("when", "clauses")
"""The keys that a form's `clauses` are read from. A message names the one that was written."""


class ClauseForm(Condition):
    """A condition in a rule, a route or a bin. It may list only values that the model knows."""

    def checked_clause(self, features: Mapping[str, Feature], owner: str = "a rule") -> Clause:
        """Convert the form to a clause. Refuse one that does not suit the model's feature.

        `owner` names what the clause belongs to, for messages.
        """
        if self.feature not in features:
            raise DataError(f"{owner} tests {self.feature!r}, which is not among the features")
        feature = features[self.feature]
        try:
            clause = Clause.from_json({"values": self.listed, "missing": self.missing}, feature)
        except ValueError:
            raise DataError(f"{owner} lists text for the number {self.feature!r}") from None
        if self.has_range:
            clause = replace(clause, range=Range.between(*self.bounds))
        if not feature.is_number and clause.range:
            raise DataError(f"{owner} gives a range for the category {self.feature!r}")
        if unknown := [value for value in clause.values if value not in feature.listed]:
            kind = "special values; use a range" if feature.is_number else "categories"
            raise DataError(
                f"{owner} lists {text_form(unknown[0])!r} for {self.feature!r}, "
                f"which is not one of its {kind}"
            )
        return replace(clause, origin=Origin.EDITED)


class ConditionsForm(BaseModel):
    """A form whose `clauses` may also be given as `when`, which is their name in a policy file."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_both_names(cls, given: Any) -> Any:
        if isinstance(given, Mapping) and "when" in given and "clauses" in given:
            raise ValueError("give either when or clauses, not both")
        return given


def parse_form(form_type: type[Form], text: str, where: str) -> Form:
    """Parse JSON as one of these forms, or raise a DataError that calls the text `where`."""
    try:
        return form_type.model_validate(parse_json(text, where))
    except ValidationError as error:
        raise DataError(f"{where}: {fault_text(error)}") from None
