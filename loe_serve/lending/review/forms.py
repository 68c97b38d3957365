"""Reads clauses that a person wrote, in the JSON form that `loe show --json` prints."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from loe_serve.errors import DataError
from loe_serve.lending.json_input import parse_json
from loe_serve.lending.policy.config import Label, Number, fault_text
from loe_serve.model.clauses import Clause, Origin
from loe_serve.model.features import Feature
from loe_serve.model.values import text_form

Form = TypeVar("Form", bound=BaseModel)


class RangeForm(BaseModel):
    """The range `above < value <= at_most`. Either bound may be left out."""

    model_config = ConfigDict(extra="forbid")
    above: Number | None = None
    at_most: Number | None = None


class ClauseForm(BaseModel):
    """A test of one feature. It lists the range and the values for which it holds."""

    model_config = ConfigDict(extra="forbid")
    feature: str
    range: RangeForm | None = None
    values: list[Label] = []
    missing: bool = False

    def clause(self, features: Mapping[str, Feature], owner: str = "a rule") -> Clause:
        """Convert the form to a clause. Refuse one that does not suit the model's feature.

        `owner` names what the clause belongs to, for messages.
        """
        if self.feature not in features:
            raise DataError(f"{owner} tests {self.feature!r}, which is not among the features")
        feature = features[self.feature]
        try:
            clause = Clause.from_json(self.model_dump(), feature)
        except ValueError:
            raise DataError(f"{owner} lists text for the number {self.feature!r}") from None
        if not feature.is_number and clause.range:
            raise DataError(f"{owner} gives a range for the category {self.feature!r}")
        if clause.range and clause.range.low >= clause.range.high:
            raise DataError(f"{owner}'s range of {self.feature!r} needs `above` below `at_most`")
        if unknown := [value for value in clause.values if value not in feature.listed]:
            kind = "special values; use a range" if feature.is_number else "categories"
            raise DataError(
                f"{owner} lists {text_form(unknown[0])!r} for {self.feature!r}, "
                f"which is not one of its {kind}"
            )
        if clause.is_empty:
            raise DataError(f"a clause on {self.feature!r} needs a range, values or missing")
        return replace(clause, origin=Origin.EDITED)


def parse_form(form_type: type[Form], text: str, where: str) -> Form:
    """Parse JSON as one of these forms, or raise a DataError that calls the text `where`."""
    try:
        return form_type.model_validate(parse_json(text, where))
    except ValidationError as error:
        raise DataError(f"{where}: {fault_text(error)}") from None
