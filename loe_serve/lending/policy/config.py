"""The policy file: TOML as a lender writes it, checked by pydantic."""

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
Doubt = Literal["refer", "decline", "follow"]

_DOUBTS = {"refer": Action.REFER, "decline": Action.DECLINE, "follow": None}
_DIRECTIONS = {"rises": 1, "falls": -1, None: 0}


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


def _coded(given: Any) -> Any:
    if isinstance(given, Mapping):
        return given
    if isinstance(given, list | tuple) and all(isinstance(code, Real | str) for code in given):
        return dict.fromkeys(given, "")
    raise ValueError('give a list such as [-7, -8], or a table such as { "-7" = "No record" }')


class FeatureConfig(_Section):
    special_values: Annotated[dict[FiniteFloat, str], BeforeValidator(_coded)] = {}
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
        return _DIRECTIONS[self.risk]


class Condition(_Section):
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
        """As `low < value <= high`."""

        def bound(own: float | None, stepped: float | None) -> list[float]:
            just_under = None if stepped is None else math.nextafter(stepped, -math.inf)
            return [value for value in (own, just_under) if value is not None]

        low = max(bound(self.above, self.at_least), default=-math.inf)
        return low, min(bound(self.at_most, self.below), default=math.inf)

    def clause(self, feature: Feature) -> Clause:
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
    when: Annotated[list[Condition], Field(min_length=1)]
    reason_code: Label = ""
    reason: Annotated[str, Field(min_length=1)]

    def clauses(self, features: Mapping[str, Feature]) -> tuple[Clause, ...]:
        clauses = tuple(condition.clause(features[condition.feature]) for condition in self.when)
        for clause in merge(clauses):
            if clause.is_empty:
                raise DataError(
                    f"a knock-out's conditions on {clause.feature!r} never all hold; "
                    "for either of two conditions, write two knock-outs"
                )
        return clauses


class PolicyConfig(_Section):
    """Without cut-offs it gives no actions, and only prepares the features for training."""

    bad_label: Label | None = None
    approve_up_to: Rate | None = None
    decline_from: Rate | None = None
    on_partial_match: Doubt = "refer"
    on_unseen_value: Doubt = "refer"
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
        return tuple(sorted(name for name, own in self.features.items() if own.prohibited))

    def to_policy(self, features: Mapping[str, Feature]) -> Policy | None:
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
            _DOUBTS[self.on_partial_match],
            _DOUBTS[self.on_unseen_value],
            self.max_reasons,
            tuple(knock_outs),
            tuple(own for own in own_policies if own != FeaturePolicy(own.name)),
            self.prohibited,
        )


PolicySource = PolicyConfig | Mapping[str, Any] | str | os.PathLike[str]


def read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise DataError(f"{os.fspath(path)} is not TOML: {error}") from None


def read_config(source: PolicySource) -> PolicyConfig:
    """A policy from the path of its file, or from the same keys as a mapping."""
    form = read_toml(source) if isinstance(source, str | os.PathLike) else source
    try:
        return PolicyConfig.model_validate(form)
    except ValidationError as error:
        raise DataError(f"the policy is not valid: {fault_text(error)}") from None


def fault_text(error: ValidationError) -> str:
    """The first few faults on one line, each with the path of its key."""
    faults = []
    for fault in error.errors()[:3]:
        text = "no such key" if fault["type"] == "extra_forbidden" else fault["msg"]
        place = ".".join(map(str, fault["loc"]))
        faults.append(f"{place}: {text}".removeprefix(": ").replace("Value error, ", ""))
    return "; ".join(faults)
