"""A condition on one feature, as a person writes it in a policy or in an edit."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from loe_serve.errors import DataError
from loe_serve.model.clauses import Clause, Range, merge
from loe_serve.model.features import Feature
from loe_serve.model.values import number_text, text_form

Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Label = Annotated[str, BeforeValidator(text_form)]


class Section(BaseModel):
    """A table of keys that a person wrote. An unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class PrintedRange(Section):
    """The `range` that `loe show --json` prints. With no bound, it is every ordinary number."""

    above: Number | None = None
    at_most: Number | None = None


class Condition(Section):
    """A test of one feature.

    It holds for the ordinary numbers within all of its bounds, for the categories or special codes
    in `one_of`, and for a missing value if `missing` is set. `range` and `values` are the keys that
    `loe show --json` prints in place of the bounds and of `one_of`.
    """

    feature: str
    above: Number | None = None
    at_least: Number | None = None
    below: Number | None = None
    at_most: Number | None = None
    one_of: list[Label] = []
    missing: bool = False
    range: PrintedRange | None = None
    values: list[Label] = []

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.range and self._has_bound:
            raise ValueError("give either range or above, at_least, below and at_most, not both")
        if self.values and self.one_of:
            raise ValueError("give either one_of or values, not both")
        low, high = self.bounds
        if low >= high or not (self.has_range or self.listed or self.missing):
            raise ValueError("the condition holds for no value")
        return self

    @property
    def _has_bound(self) -> bool:
        return (self.above, self.at_least, self.below, self.at_most) != (None,) * 4

    @property
    def has_range(self) -> bool:
        """Whether the condition holds for some ordinary numbers."""
        return self.range is not None or self._has_bound

    @property
    def listed(self) -> list[str]:
        """The categories or special codes that the condition lists, as text."""
        return self.one_of or self.values

    @property
    def bounds(self) -> tuple[float, float]:
        """The condition's range as `low < value <= high`, which is the only form a clause has.

        `at_least` and `below` fit that form by using the float just under their value.
        """

        def candidates(exact: float | None, to_lower: float | None) -> list[float]:
            just_under = None if to_lower is None else math.nextafter(to_lower, -math.inf)
            return [value for value in (exact, just_under) if value is not None]

        given = self.range or self
        low = max(candidates(given.above, self.at_least), default=-math.inf)
        return low, min(candidates(given.at_most, self.below), default=math.inf)

    def clause(self, feature: Feature, owner: str) -> Clause:
        """Convert the condition to a clause. `owner`, such as "a knock-out", is for messages.

        Categories are not compared with the feature's: the caller decides what a new one means.
        """
        span = Range.between(*self.bounds) if self.has_range else None
        if not feature.is_number:
            if span:
                raise DataError(f"{feature.name!r} holds categories, so {owner} takes one_of")
            return Clause(feature.name, None, (), tuple(sorted(set(self.listed))), self.missing)
        codes = {number_text(code): code for code in feature.special_values}
        if unknown := set(self.listed) - set(codes):
            raise DataError(
                f"{owner} lists {min(unknown)} for {feature.name!r}, which is not one of its "
                "special values; for an ordinary number use at_least and at_most"
            )
        listed = tuple(sorted({codes[text] for text in self.listed}))
        return Clause(feature.name, span, listed, missing=self.missing)


def clauses_of(
    conditions: Sequence[Condition], features: Mapping[str, Feature], owner: str
) -> tuple[Clause, ...]:
    """Convert conditions that must all hold, and refuse them if they exclude each other.

    `owner` is a noun such as "knock-out". Each condition's feature must be among `features`.
    """
    clauses = tuple(own.clause(features[own.feature], f"a {owner}") for own in conditions)
    for clause in merge(clauses):
        if clause.is_empty:
            raise DataError(
                f"a {owner}'s conditions on {clause.feature!r} never all hold; "
                f"for either of two conditions, write two {owner}s"
            )
    return clauses
