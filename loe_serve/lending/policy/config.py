"""Reads and validates the policy file, which is TOML. docs/lending.md describes each key."""

import math
import os
import tomllib
from collections.abc import Mapping
from numbers import Real
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    ValidationError,
    model_validator,
)

from loe_serve.errors import DataError
from loe_serve.files import read_text
from loe_serve.model.clauses import Clause, Range, merge
from loe_serve.model.features import Feature
from loe_serve.model.policy import Action, FeaturePolicy, KnockOut, Meaning, Policy
from loe_serve.model.values import number_text, text_form

Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Rate = Annotated[Number, Field(ge=0, le=1)]
Label = Annotated[str, BeforeValidator(text_form)]
OverrideChoice = Literal["refer", "decline", "follow"]
"""What to do with a partial match or an unseen value. "follow" leaves it to the cut-offs."""

_OVERRIDE_ACTIONS = {"refer": Action.REFER, "decline": Action.DECLINE, "follow": None}
_DIRECTIONS = {"rises": 1, "falls": -1, None: 0}


class _Section(BaseModel):
    """A table of the policy file. An unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True)


def _wording_by_code(given: Any) -> Any:
    """Accept special values as a table of each code's wording, or as a list with no wording."""
    if isinstance(given, Mapping):
        return given
    if isinstance(given, list | tuple) and all(isinstance(code, Real | str) for code in given):
        return dict.fromkeys(given, "")
    raise ValueError('give a list such as [-7, -8], or a table such as { "-7" = "No record" }')


class FeatureConfig(_Section):
    """One `[features.NAME]` table."""

    special_values: Annotated[dict[FiniteFloat, str], BeforeValidator(_wording_by_code)] = {}
    min: Number | None = None
    max: Number | None = None
    risk: Literal["rises", "falls"] | None = None
    reason_code: Label = ""
    reason: str = ""
    reason_if_missing: str = ""
    changeable: bool = False
    prohibited: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        return self

    @property
    def has_range(self) -> bool:
        return self.min is not None or self.max is not None

    @property
    def direction(self) -> int:
        """1 if risk rises with the value, -1 if it falls, and 0 if neither is declared."""
        return _DIRECTIONS[self.risk]


class Condition(_Section):
    """One entry in a knock-out's `when`: a test of one feature."""

    feature: str
    above: Number | None = None
    at_least: Number | None = None
    below: Number | None = None
    at_most: Number | None = None
    one_of: list[Label] = []

    @model_validator(mode="after")
    def _check(self) -> Self:
        low, high = self.bounds
        if low >= high or not (self.one_of or math.isfinite(low) or math.isfinite(high)):
            raise ValueError("the condition holds for no value")
        return self

    @property
    def bounds(self) -> tuple[float, float]:
        """The condition's range as `low < value <= high`, which is the only form a clause has.

        `at_least` and `below` fit that form by using the float just under their value.
        """

        def candidates(exact: float | None, to_lower: float | None) -> list[float]:
            just_under = None if to_lower is None else math.nextafter(to_lower, -math.inf)
            return [value for value in (exact, just_under) if value is not None]

        low = max(candidates(self.above, self.at_least), default=-math.inf)
        return low, min(candidates(self.at_most, self.below), default=math.inf)

    def clause(self, feature: Feature) -> Clause:
        """Convert the condition to a clause. Refuse one that does not suit the feature's type."""
        has_range = self.bounds != (-math.inf, math.inf)
        span = Range.between(*self.bounds) if has_range else None
        if not feature.is_number:
            if span:
                raise DataError(f"{feature.name!r} holds categories, so a knock-out takes one_of")
            return Clause(feature.name, categories=tuple(sorted(set(self.one_of))))
        codes = {number_text(code): code for code in feature.special_values}
        if unknown := set(self.one_of) - set(codes):
            raise DataError(
                f"a knock-out lists {min(unknown)} for {feature.name!r}, which is not one of its "
                "special values; for an ordinary number use at_least and at_most"
            )
        return Clause(feature.name, span, tuple(sorted({codes[text] for text in self.one_of})))


class KnockOutConfig(_Section):
    """One `[[knock_outs]]` table: conditions that decline an applicant if they all hold."""

    when: Annotated[list[Condition], Field(min_length=1)]
    reason_code: Label = ""
    reason: Annotated[str, Field(min_length=1)]

    def clauses(self, features: Mapping[str, Feature]) -> tuple[Clause, ...]:
        """Convert the conditions to clauses. Refuse conditions that exclude each other."""
        clauses = tuple(condition.clause(features[condition.feature]) for condition in self.when)
        for clause in merge(clauses):
            if clause.is_empty:
                raise DataError(
                    f"a knock-out's conditions on {clause.feature!r} never all hold; "
                    "for either of two conditions, write two knock-outs"
                )
        return clauses


class PolicyConfig(_Section):
    """A whole policy file.

    One without cut-offs gives no actions, and only prepares the features for training.
    """

    bad_label: Label | None = None
    approve_up_to: Rate | None = None
    decline_from: Rate | None = None
    on_partial_match: OverrideChoice = "refer"
    on_unseen_value: OverrideChoice = "refer"
    max_reasons: Annotated[int, Field(strict=True, ge=1, le=1000)] = 4
    knock_outs: list[KnockOutConfig] = []
    features: dict[str, FeatureConfig] = {}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.approve_up_to is not None and self.decline_from is not None and self.bad_label:
            if self.approve_up_to > self.decline_from:
                raise ValueError("approve_up_to is above decline_from")
            return self
        has_range = any(own.has_range for own in self.features.values())
        if self.knock_outs or has_range or (self.approve_up_to, self.decline_from) != (None, None):
            raise ValueError("actions need all of bad_label, approve_up_to and decline_from")
        return self

    @property
    def prohibited(self) -> tuple[str, ...]:
        """The names of the prohibited columns, sorted."""
        return tuple(sorted(name for name, own in self.features.items() if own.prohibited))

    def to_policy(self, features: Mapping[str, Feature]) -> Policy | None:
        """Build the policy that a model with these features stores, or None without cut-offs."""
        if self.approve_up_to is None or self.decline_from is None:
            return None
        knock_outs = (
            KnockOut(
                rule.clauses(features),
                rule.reason_code or f"knock-out-{number}",
                rule.reason,
            )
            for number, rule in enumerate(self.knock_outs, start=1)
        )
        own_policies = (
            FeaturePolicy(
                name,
                own.min,
                own.max,
                own.reason_code,
                own.reason,
                own.reason_if_missing,
                tuple(Meaning(*item) for item in sorted(own.special_values.items()) if item[1]),
                own.changeable,
            )
            for name in features
            if (own := self.features.get(name))
        )
        return Policy(
            self.approve_up_to,
            self.decline_from,
            _OVERRIDE_ACTIONS[self.on_partial_match],
            _OVERRIDE_ACTIONS[self.on_unseen_value],
            self.max_reasons,
            tuple(knock_outs),
            tuple(own for own in own_policies if own != FeaturePolicy(own.name)),
            self.prohibited,
        )


PolicySource = PolicyConfig | Mapping[str, Any] | str | os.PathLike[str]


def read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Read a policy file's keys without validating them."""
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise DataError(f"{os.fspath(path)} is not TOML: {error}") from None


def read_config(source: PolicySource) -> PolicyConfig:
    """Read and validate a policy, given the path of its file or the same keys as a mapping."""
    form = read_toml(source) if isinstance(source, str | os.PathLike) else source
    try:
        return PolicyConfig.model_validate(form)
    except ValidationError as error:
        raise DataError(f"the policy is not valid: {fault_text(error)}") from None


def fault_text(error: ValidationError) -> str:
    """Write pydantic's first three errors on one line, each with the path of its key."""
    faults = []
    for fault in error.errors()[:3]:
        text = "no such key" if fault["type"] == "extra_forbidden" else fault["msg"]
        place = ".".join(map(str, fault["loc"]))
        faults.append(f"{place}: {text}".removeprefix(": ").replace("Value error, ", ""))
    return "; ".join(faults)
