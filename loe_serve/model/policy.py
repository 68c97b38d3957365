"""The lending policy, and the action that it gives. `Policy` in model.proto specifies both."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loe_serve.model.clauses import Clause, Range, all_hold, all_seen
from loe_serve.model.columns import Columns
from loe_serve.model.features import Feature
from loe_serve.model.values import Flags, Floats, Indices, Row


class Action(StrEnum):
    """What the lender does with an application, from the mildest to the strictest."""

    APPROVE = "APPROVE"
    REFER = "REFER"
    DECLINE = "DECLINE"


ACTION_POSITION = {action: position for position, action in enumerate(Action)}
"""The number that stands for each action in an array. A stricter action has a higher one."""
NO_ACTION = -1
"""In an array of positions in `Action`, the entry for a row whose action nobody fixed."""
_ACTION_NAMES = np.array([action.value for action in Action], dtype=object)


@dataclass(frozen=True)
class KnockOut:
    """A condition that declines an applicant, whatever the predicted risk."""

    clauses: tuple[Clause, ...]
    reason_code: str
    reason: str


@dataclass(frozen=True)
class Referral:
    """A condition that refers an applicant who would otherwise be approved."""

    clauses: tuple[Clause, ...]
    reason_code: str
    reason: str


@dataclass(frozen=True)
class Meaning:
    """What a special code stands for. It is the reason given to an applicant with that code."""

    code: float
    text: str
    reason_code: str = ""


@dataclass(frozen=True)
class Evidence:
    """What the training rows show of one feature. model.proto defines each field."""

    feature: str
    trend: int = 0
    thresholds: tuple[float, ...] = ()
    against: tuple[float, ...] = ()


@dataclass(frozen=True)
class FeaturePolicy:
    """What the policy says of one feature: its valid range and the wording of its reasons."""

    name: str
    minimum: float | None = None
    maximum: float | None = None
    reason_code: str = ""
    reason: str = ""
    reason_if_missing: str = ""
    meanings: tuple[Meaning, ...] = ()
    changeable: bool = False
    favourable: tuple[float, ...] = ()

    @property
    def valid(self) -> Clause | None:
        """The clause that valid ordinary numbers meet, or None if all are valid."""
        if self.minimum is None and self.maximum is None:
            return None
        above = None if self.minimum is None else math.nextafter(self.minimum, -math.inf)
        return Clause(self.name, Range(above, self.maximum))


@dataclass(frozen=True)
class Grade:
    """A risk grade, for the scores from `from_score` up to the next better grade's."""

    name: str
    from_score: int


@dataclass(frozen=True)
class Policy:
    """The lender's cut-offs, knock-outs and wording, as the model file stores them."""

    approve_up_to: float
    decline_from: float
    on_partial_match: Action | None = Action.REFER
    on_unseen_value: Action | None = Action.REFER
    max_reasons: int = 4
    knock_outs: tuple[KnockOut, ...] = ()
    features: tuple[FeaturePolicy, ...] = ()
    prohibited: tuple[str, ...] = ()
    approve_from_score: int | None = None
    decline_up_to_score: int | None = None
    grades: tuple[Grade, ...] = ()
    baseline_at_cut_off: bool = False
    referrals: tuple[Referral, ...] = ()
    checks_all_ranges: bool = False
    weighs_reasons: bool = False
    evidence: tuple[Evidence, ...] = ()

    @property
    def format_version(self) -> int:
        """The lowest version of the model file that can hold this policy."""
        has_own_codes = any(item.reason_code for own in self.features for item in own.meanings)
        if self.weighs_reasons or self.evidence or self.favourable or has_own_codes:
            return 2
        return 2 if self.speaks_of_scores or self.referrals or self.checks_all_ranges else 1

    @cached_property
    def favourable(self) -> dict[str, tuple[float, ...]]:
        """The favourable special values of each feature that has any."""
        return {own.name: own.favourable for own in self.features if own.favourable}

    @property
    def speaks_of_scores(self) -> bool:
        """Whether it has a setting that only a scorecard can follow."""
        cut_offs = (self.approve_from_score, self.decline_up_to_score)
        return cut_offs != (None, None) or bool(self.grades) or self.baseline_at_cut_off

    def grade_at(self, score: int) -> str | None:
        """The name of a score's grade. The worst grade also takes all scores below its own."""
        for grade in self.grades:
            if score >= grade.from_score:
                return grade.name
        return self.grades[-1].name if self.grades else None

    @cached_property
    def tested(self) -> tuple[str, ...]:
        """The names of the features that the knock-outs test."""
        return tuple(dict.fromkeys(c.feature for rule in self.knock_outs for c in rule.clauses))

    @cached_property
    def used_features(self) -> frozenset[str]:
        """The names of the features that the knock-outs and the referrals test."""
        referred = (clause.feature for rule in self.referrals for clause in rule.clauses)
        return frozenset(self.tested).union(referred)

    def of(self, name: str) -> FeaturePolicy:
        """What the policy says of one feature, or the defaults if it says nothing."""
        return next((own for own in self.features if own.name == name), FeaturePolicy(name))

    def action_at(self, risk: float | None, fixed: Action | None = None) -> Action:
        """The action that the cut-offs give, unless a person `fixed` one for the fired rule.

        Each cut-off includes its own value. If there is no risk, the applicant is referred.
        """
        if fixed:
            return fixed
        if risk is None:
            return Action.REFER
        if risk >= self.decline_from:
            return Action.DECLINE
        return Action.APPROVE if risk <= self.approve_up_to else Action.REFER


class Override(NamedTuple):
    """One step of the policy, which replaces the cut-offs' action for some applicants."""

    action: Action
    clauses: Sequence[Clause] | None
    """The step's condition. None means that the condition is a partial match."""
    when: bool = True
    """True if the step applies where the condition holds, and False if where it does not."""
    only_approvals: bool = False
    """Whether the step leaves alone the applicants who are not approved so far."""


class PolicyEngine:
    """Turns an applicant's risk and values into the policy's action, for one row or a table."""

    def __init__(
        self, policy: Policy, used: Sequence[Feature], unscored: Sequence[Feature] = ()
    ) -> None:
        """`unscored` are the other features at hand. Only their valid range is checked."""
        self.policy = policy
        self._used = used
        self._features = {feature.name: feature for feature in (*used, *unscored)}
        self.validity = {
            feature.name: Clause(feature.name, valid.range, feature.special_values, missing=True)
            for feature in self._features.values()
            if (valid := policy.of(feature.name).valid)
        }
        """The clause that valid values meet, for each feature whose range is checked."""

    def invalid(self, row: Row) -> list[str]:
        """The names of the features whose value is outside the valid range."""
        return [name for name, clause in self.validity.items() if not self._holds(clause, row)]

    def knocked_out(self, row: Row, invalid: Sequence[str]) -> list[KnockOut]:
        """The knock-outs that hold for a row. One that tests an invalid value does not hold."""
        return [
            rule
            for rule in self.policy.knock_outs
            if all(self._holds(c, row) and c.feature not in invalid for c in rule.clauses)
        ]

    def referred(self, row: Row) -> list[Referral]:
        """The referrals that hold for a row."""
        referrals = self.policy.referrals
        return [rule for rule in referrals if all(self._holds(c, row) for c in rule.clauses)]

    def action(
        self,
        row: Row,
        risk: float | None,
        partial: bool,
        unseen: Sequence[str],
        invalid: Sequence[str],
        fixed: Action | None = None,
    ) -> Action:
        """The action for one row. `fixed` is the fired rule's own action, if it has one."""
        policy = self.policy
        if policy.knock_outs and self.knocked_out(row, invalid):
            return Action.DECLINE
        if invalid or None in map(row.get, policy.tested):
            return Action.REFER
        doubts = (partial and policy.on_partial_match, unseen and policy.on_unseen_value)
        if Action.DECLINE in doubts:
            return Action.DECLINE
        action = Action.REFER if Action.REFER in doubts else policy.action_at(risk, fixed)
        is_referred = policy.referrals and action is Action.APPROVE and self.referred(row)
        return Action.REFER if is_referred else action

    def actions(
        self, columns: Columns, risks: Floats, partial: Flags, fixed: Indices | None = None
    ) -> NDArray[Any]:
        """The action for every row of a table. A risk of NaN means that there is none.

        `fixed` holds the fired rules' own actions, as positions in `Action` or as NO_ACTION.
        """
        return _ACTION_NAMES.take(self.positions(columns, risks, partial, fixed))

    def positions(
        self, columns: Columns, risks: Floats, partial: Flags, fixed: Indices | None = None
    ) -> Indices:
        """What `actions` gives, as positions in `Action`, which are far quicker to compare."""
        declines = risks >= self.policy.decline_from
        approves = (risks <= self.policy.approve_up_to) & ~declines
        positions = 1 + declines.view(np.int8) - approves.view(np.int8)
        if fixed is not None:
            positions = np.where(fixed == NO_ACTION, positions, fixed)
        for action, clauses, when, only_approvals in self.overrides:
            rows = (partial if clauses is None else all_hold(clauses, columns)) == when
            positions[rows & (positions == 0) if only_approvals else rows] = ACTION_POSITION[action]
        return np.asarray(positions)

    @cached_property
    def overrides(self) -> list[Override]:
        """The rest of the policy, as steps that replace the action of the cut-offs.

        The last step that applies wins. Tables and exports are decided by these steps.
        """
        policy = self.policy
        steps = [Override(Action.REFER, rule.clauses, True, True) for rule in policy.referrals]
        for action in (Action.REFER, Action.DECLINE):
            if policy.on_partial_match is action:
                steps.append(Override(action, None))
            if policy.on_unseen_value is action:
                steps.append(Override(action, [*map(all_seen, self._used)], False))
        if self.validity:
            steps.append(Override(Action.REFER, list(self.validity.values()), False))
        steps += [Override(Action.REFER, [Clause(name, missing=True)]) for name in policy.tested]
        for rule in policy.knock_outs:
            guards = [self.validity[c.feature] for c in rule.clauses if c.feature in self.validity]
            steps.append(Override(Action.DECLINE, [*rule.clauses, *guards]))
        return steps

    def _holds(self, clause: Clause, row: Row) -> bool:
        return clause.holds(self._features[clause.feature], row.get(clause.feature))
