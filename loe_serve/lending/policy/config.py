"""Reads and validates the policy file, which is TOML. docs/build/lending.md describes each key."""

# pydantic copies a default list or table for each instance.
# ruff: noqa: RUF012

import os
from collections.abc import Mapping
from functools import cached_property
from numbers import Real
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    FiniteFloat,
    PlainSerializer,
    ValidationError,
    model_validator,
)

from loe_serve.documents import parse_toml
from loe_serve.errors import DataError
from loe_serve.files import read_text
from loe_serve.lending.policy.conditions import Condition, Label, Number, Section, clauses_of
from loe_serve.lending.policy.formulas import Formula
from loe_serve.model.clauses import Clause, merge
from loe_serve.model.features import Feature
from loe_serve.model.policy import Action, FeaturePolicy, Grade, KnockOut, Meaning, Policy, Referral
from loe_serve.model.scorecard.scale import Scale
from loe_serve.model.scorecard.validation import MAX_SCORE
from loe_serve.model.statuses import DeclaredStatuses, status_key
from loe_serve.model.values import text_form

Rate = Annotated[Number, Field(ge=0, le=1)]
Score = Annotated[int, Field(strict=True, ge=-MAX_SCORE, le=MAX_SCORE)]
OverrideChoice = Literal["refer", "decline", "follow"]
"""What to do with a partial match or an unseen value. "follow" leaves it to the cut-offs."""

CUT_OFF_KEYS = {"approve_up_to": "approve_from_score", "decline_from": "decline_up_to_score"}
"""Each cut-off's key as a PD, and its key as a score."""

_OVERRIDE_ACTIONS = {"refer": Action.REFER, "decline": Action.DECLINE, "follow": None}
_MAX_DERIVED = 200
_DIRECTIONS = {"rises": 1, "falls": -1, None: 0}


class SpecialValueConfig(Section):
    """What the policy says of one special value. Text alone stands for its `reason`."""

    reason: str = ""
    reason_code: Label = ""
    favourable: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        return {"reason": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.reason_code and not self.reason:
            raise ValueError("a special value with a reason_code needs a reason")
        return self


def _wording_by_code(given: Any) -> Any:
    """Accept special values as a table of each code's wording, or as a list with no wording."""
    if isinstance(given, Mapping):
        return given
    if isinstance(given, list | tuple) and all(isinstance(code, Real | str) for code in given):
        return dict.fromkeys(given, "")
    raise ValueError('give a list such as [-7, -8], or a table such as { "-7" = "No record" }')


class FeatureConfig(Section):
    """One `[features.NAME]` table."""

    special_values: Annotated[
        dict[FiniteFloat, SpecialValueConfig], BeforeValidator(_wording_by_code)
    ] = {}
    min: Number | None = None
    max: Number | None = None
    risk: Literal["rises", "falls"] | None = None
    reason_code: Label = ""
    reason: str = ""
    reason_if_missing: str = ""
    changeable: bool = False
    prohibited: bool = False
    order: list[Label] = []
    # The rest guides the training of a scorecard.
    force: bool = False
    cuts: list[Number] | None = None
    routing: bool = True

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        if len(set(self.order)) < len(self.order):
            raise ValueError("order names a category twice")
        if self.prohibited and (self.force or self.cuts is not None):
            raise ValueError("a prohibited feature takes neither force nor cuts")
        return self

    @property
    def meanings(self) -> tuple[Meaning, ...]:
        """The wording of the special values that have any, in order of value."""
        listed = sorted(self.special_values.items())
        return tuple(
            Meaning(code, own.reason, own.reason_code) for code, own in listed if own.reason
        )

    @property
    def favourable(self) -> tuple[float, ...]:
        """The special values that are marked favourable, sorted."""
        return tuple(sorted(code for code, own in self.special_values.items() if own.favourable))

    @property
    def has_range(self) -> bool:
        return self.min is not None or self.max is not None

    @property
    def direction(self) -> int:
        """1 if risk rises with the value, -1 if it falls, and 0 if neither is declared."""
        return _DIRECTIONS[self.risk]


class _Overlay(Section):
    """Conditions that change the action if they all hold, and what the applicant is then told."""

    when: Annotated[list[Condition], Field(min_length=1)]
    reason_code: Label = ""
    reason: Annotated[str, Field(min_length=1)]


class KnockOutConfig(_Overlay):
    """One `[[knock_outs]]` table: conditions that decline an applicant if they all hold."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if any(condition.missing for condition in self.when):
            raise ValueError("a knock-out cannot test for missing, because missing is referred")
        return self

    def clauses(self, features: Mapping[str, Feature]) -> tuple[Clause, ...]:
        """Convert the conditions to clauses. Refuse conditions that exclude each other."""
        return clauses_of(self.when, features, "knock-out")


class ReferralConfig(_Overlay):
    """One `[[referrals]]` table: conditions that turn an approval into a referral."""

    def clauses(self, features: Mapping[str, Feature]) -> tuple[Clause, ...]:
        """Convert the conditions to clauses. Refuse conditions that exclude each other."""
        return clauses_of(self.when, features, "referral")


class SegmentConfig(Section):
    """One `[[segments]]` table: applicants who get a scorecard of their own.

    The last may have no conditions, and then only names the card for everyone else.
    """

    name: Annotated[str, Field(min_length=1)]
    when: list[Condition] = []

    def clauses(self, features: Mapping[str, Feature]) -> tuple[Clause, ...]:
        """The routing rule, with one clause for each feature."""
        return merge(clauses_of(self.when, features, "segment"))


def _as_list(given: Any) -> Any:
    """Accept one label in place of a list of them. A label that is repeated counts once."""
    if given is None:
        return []
    labels = given if isinstance(given, list | tuple) else [given]
    return list(dict.fromkeys(map(text_form, labels)))


def _one_or_all(labels: list[str]) -> str | list[str]:
    """Write one label without a list, as a model's settings have always recorded it."""
    return labels[0] if len(labels) == 1 else labels


class PolicyConfig(Section):
    """A whole policy file.

    One without cut-offs gives no actions, and only prepares the features for training.
    """

    bad_label: Annotated[list[Label], BeforeValidator(_as_list), PlainSerializer(_one_or_all)] = []
    unresolved: Annotated[list[Label], BeforeValidator(_as_list)] = []
    approve_up_to: Rate | None = None
    decline_from: Rate | None = None
    approve_from_score: Score | None = None
    decline_up_to_score: Score | None = None
    on_partial_match: OverrideChoice = "refer"
    on_unseen_value: OverrideChoice = "refer"
    max_reasons: Annotated[int, Field(strict=True, ge=1, le=1000)] = 4
    knock_outs: list[KnockOutConfig] = []
    referrals: list[ReferralConfig] = []
    features: dict[str, FeatureConfig] = {}
    grades: dict[Annotated[str, Field(min_length=1)], Score] = {}
    reason_baseline: Literal["average", "cut-off"] = "average"
    segments: list[SegmentConfig] = []
    derived: Annotated[
        dict[Annotated[str, Field(min_length=1)], str], Field(max_length=_MAX_DERIVED)
    ] = {}

    @model_validator(mode="after")
    def _check_statuses(self) -> Self:
        if self.unresolved and not self.bad_label:
            raise ValueError("unresolved statuses need a bad label (bad_label or --bad-label)")
        for name in self.unresolved:
            if status_key(name) in map(status_key, self.bad_label):
                raise ValueError(f"{name!r} cannot be both bad and unresolved")
        return self

    def statuses(self, *, needs_two_classes: bool = False) -> DeclaredStatuses:
        """What the policy says of the values of the outcome column."""
        return DeclaredStatuses(self.bad_label, self.unresolved, needs_two_classes)

    @model_validator(mode="after")
    def _check_derived(self) -> Self:
        for name in self.formulas:
            own = self.features.get(name, FeatureConfig())
            if own.special_values or own.order:
                raise ValueError(f"{name!r} is derived, so it takes no special_values or order")
            if own.changeable:
                raise ValueError(f"{name!r} is derived; mark its inputs as changeable instead")
        return self

    @model_validator(mode="after")
    def _check(self) -> Self:
        for pd, score in CUT_OFF_KEYS.items():
            if getattr(self, pd) is not None and getattr(self, score) is not None:
                raise ValueError(f"give either {pd} or {score}, not both")
        if len(set(self.grades.values())) < len(self.grades):
            raise ValueError("two grades start at the same score")
        if not all(segment.when for segment in self.segments[:-1]):
            raise ValueError("only the last segment may have no conditions")
        if len(self._given_cut_offs) == 2 and self.bad_label:
            if (self.approve_up_to or 0) > (1 if self.decline_from is None else self.decline_from):
                raise ValueError("approve_up_to is above decline_from")
            return self
        if self.knock_outs or self.referrals or self._given_cut_offs or self._score_keys:
            raise ValueError(
                "actions need all of bad_label, approve_up_to and decline_from"
                + (", or approve_from_score and decline_up_to_score" if self._score_keys else "")
            )
        if ranged := [name for name, own in self.features.items() if own.has_range]:
            raise ValueError(
                f"the min and max of {ranged[0]!r} refer applicants, and actions need all of "
                "bad_label, approve_up_to and decline_from; give those, or remove every min and max"
            )
        return self

    @property
    def _given_cut_offs(self) -> list[str]:
        keys = (*CUT_OFF_KEYS, *CUT_OFF_KEYS.values())
        return [key for key in keys if getattr(self, key) is not None]

    @property
    def _score_keys(self) -> list[str]:
        """The keys in use that make a scorecard's policy."""
        keys = {*CUT_OFF_KEYS.values(), "grades", "reason_baseline"}
        return sorted(self.model_dump(include=keys, exclude_defaults=True))

    def refuse_scorecard_keys(self) -> None:
        """Raise a DataError if a key is in use that only a scorecard can follow."""
        keys = self._score_keys + (["segments"] if self.segments else [])
        for own in self.features.values():
            keys += own.model_dump(include={"force", "cuts", "routing"}, exclude_defaults=True)
        if keys:
            raise DataError(f"the policy's {keys[0]} is for a scorecard, and this model is not one")

    @property
    def overlay_conditions(self) -> dict[str, list[Condition]]:
        """The conditions of all knock-outs and of all referrals, under their name in messages."""
        return {
            "a knock-out": [condition for rule in self.knock_outs for condition in rule.when],
            "a referral": [condition for rule in self.referrals for condition in rule.when],
        }

    @property
    def orders(self) -> dict[str, list[str]]:
        """The categories, in order, of each feature that declares an order."""
        return {name: own.order for name, own in self.features.items() if own.order}

    @cached_property
    def formulas(self) -> dict[str, Formula]:
        """The formula of each derived feature, in the order of the file."""
        return {name: Formula(name, text) for name, text in self.derived.items()}

    @cached_property
    def prohibited(self) -> tuple[str, ...]:
        """The names of the prohibited columns and of all that is derived from them, sorted."""
        names = {name for name, own in self.features.items() if own.prohibited}
        for name, formula in self.formulas.items():
            if names.intersection(formula.names):
                names.add(name)
        return tuple(sorted(names))

    def to_policy(self, features: Mapping[str, Feature], scale: Scale | None) -> Policy | None:
        """Build the policy that a model with these features stores, or None without cut-offs.

        `scale` is the model's if it is a scorecard, and otherwise None.
        """
        approve_up_to, decline_from = self.approve_up_to, self.decline_from
        if scale is None:
            self.refuse_scorecard_keys()
        else:
            if self.approve_from_score is not None:
                approve_up_to = scale.pd(self.approve_from_score)
            if self.decline_up_to_score is not None:
                decline_from = scale.pd(self.decline_up_to_score)
        if approve_up_to is None or decline_from is None:
            return None
        if approve_up_to > decline_from:
            raise DataError(
                f"the cut-offs cross: the policy approves up to a PD of {approve_up_to:.4g}, "
                f"but declines from {decline_from:.4g}"
            )
        knock_outs = (
            KnockOut(
                rule.clauses(features),
                rule.reason_code or f"knock-out-{number}",
                rule.reason,
            )
            for number, rule in enumerate(self.knock_outs, start=1)
        )
        referrals = (
            Referral(rule.clauses(features), rule.reason_code or f"referral-{number}", rule.reason)
            for number, rule in enumerate(self.referrals, start=1)
        )
        own_policies = (
            FeaturePolicy(
                name,
                own.min,
                own.max,
                own.reason_code,
                own.reason,
                own.reason_if_missing,
                own.meanings,
                own.changeable,
                own.favourable,
            )
            for name in features
            if (own := self.features.get(name))
        )
        return Policy(
            approve_up_to,
            decline_from,
            _OVERRIDE_ACTIONS[self.on_partial_match],
            _OVERRIDE_ACTIONS[self.on_unseen_value],
            self.max_reasons,
            tuple(knock_outs),
            tuple(own for own in own_policies if own != FeaturePolicy(own.name)),
            self.prohibited,
            self.approve_from_score,
            self.decline_up_to_score,
            tuple(Grade(*item) for item in sorted(self.grades.items(), key=lambda item: -item[1])),
            self.reason_baseline == "cut-off",
            tuple(referrals),
            # Without a range it would change nothing, and would only raise the format version.
            checks_all_ranges=any(
                own.has_range for name, own in self.features.items() if name in features
            ),
        )


PolicySource = PolicyConfig | Mapping[str, Any] | str | os.PathLike[str]


def read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Read a policy file's keys without validating them."""
    text = read_text(path)
    try:
        return parse_toml(text)
    except ValueError as error:
        raise DataError(f"{os.fspath(path)} is not TOML: {error}") from None


def read_config(source: PolicySource, overrides: Mapping[str, Any] | None = None) -> PolicyConfig:
    """Read and validate a policy, given the path of its file or the same keys as a mapping.

    The keys in `overrides` replace those of the source. A cut-off replaces the source's whether
    that is a PD or a score.
    """
    form = read_toml(source) if isinstance(source, str | os.PathLike) else source
    if overrides and isinstance(form, PolicyConfig | Mapping):
        kept = form.model_dump(exclude_defaults=True) if isinstance(form, PolicyConfig) else form
        replaced = {key for pair in CUT_OFF_KEYS.items() if overrides.keys() & pair for key in pair}
        form = {key: value for key, value in kept.items() if key not in replaced} | dict(overrides)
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
