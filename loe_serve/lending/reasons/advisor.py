"""The reasons for an action, and what would change it."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from loe_serve.errors import DataError, ModelError
from loe_serve.lending.reasons.boxes import CutShortError
from loe_serve.lending.reasons.fixes import FixFinder
from loe_serve.model.decisions import Decision
from loe_serve.model.features import Feature
from loe_serve.model.model import Model
from loe_serve.model.policy import Action, KnockOut
from loe_serve.model.values import Value, number_text

DEFAULT_OPTIONS = 3
_MOST_KEPT_WORDINGS = 4_096


class Reason(NamedTuple):
    code: str
    text: str
    features: tuple[str, ...]


class ReasonBasis(StrEnum):
    FIXES = "fixes"
    NO_FIX = "no_fix"
    CUT_SHORT = "cut_short"


class Reasons(NamedTuple):
    """All reasons, the most important first. An approval has none, and no basis."""

    reasons: tuple[Reason, ...]
    basis: ReasonBasis | None


_NONE = Reasons((), None)


@dataclass(frozen=True)
class RecourseOption:
    changes: dict[str, Value]
    rule_id: str


@dataclass(frozen=True)
class Recourse:
    options: tuple[RecourseOption, ...] = ()
    cut_short: bool = False


class Advisor:
    """Explains the decisions of one model that has a lending policy. Make it once and keep it."""

    def __init__(self, model: Model) -> None:
        if not isinstance(model, Model):
            raise DataError("Advisor takes a Model: the result of load(), or an estimator's model_")
        self._model, self._gate = model, model.policy_engine
        self._finder = FixFinder(model)
        self._policies = {f.name: self._gate.policy.of(f.name) for f in model.required}
        self._plain = {name: own.reason or _spaced(name) for name, own in self._policies.items()}
        self._listed = {feature.name: self._listed_wording(feature) for feature in model.required}
        self._kept_wording = lru_cache(_MOST_KEPT_WORDINGS)(self._worded)

    def reasons(self, decision: Decision) -> Reasons:
        """Knock-outs, then the features of every minimal fix. `decision` is from `Model.decide`."""
        if decision.action is Action.APPROVE:
            return _NONE
        row, gate = decision.row, self._gate
        try:
            names = self._finder.features(row)
            basis = ReasonBasis.FIXES if names else ReasonBasis.NO_FIX
        except CutShortError:
            names, basis = (), ReasonBasis.CUT_SHORT
        names = names or self._without_search(decision)
        listed = self._listed
        texts = [listed[name].get(row[name]) for name in names]
        if decision.invalid or decision.unseen:
            texts = [text or _doubt(n, decision) for n, text in zip(names, texts, strict=True)]
        knock_outs = gate.knocked_out(row, decision.invalid) if gate.policy.knock_outs else ()
        return self._kept_wording(tuple(knock_outs), names, tuple(texts), basis)

    def recourse(self, decision: Decision, max_options: int = DEFAULT_OPTIONS) -> Recourse:
        """The fewest and nearest changes to changeable features that would be approved."""
        if decision.action is Action.APPROVE:
            return Recourse()
        changeable = {name for name, own in self._policies.items() if own.changeable}
        try:
            fixes = self._finder.find(decision.row, changeable)
        except CutShortError:
            return Recourse(cut_short=True)
        fixes.sort(key=lambda fix: (fix.size, fix.distance, sorted(fix.changes)))
        return Recourse(tuple(self._checked(decision, fix.changes) for fix in fixes[:max_options]))

    def _checked(self, decision: Decision, changes: dict[str, Value]) -> RecourseOption:
        after = self._model.decide_row(decision.row | changes)
        if after.action is not Action.APPROVE or after.rule is None:
            raise ModelError("a change that the search found was not approved by the policy")
        return RecourseOption(changes, after.rule.id)

    def _without_search(self, decision: Decision) -> tuple[str, ...]:
        """The fired rule's features, unless it approves: then they did not stand in the way."""
        assert decision.rule
        policy = self._gate.policy
        is_doubted = decision.partial and policy.on_partial_match
        if is_doubted or policy.action_at(decision.risk) is not Action.APPROVE:
            return tuple(clause.feature for clause in decision.rule.clauses)
        blank = [name for name in policy.tested if decision.row[name] is None]
        unseen = decision.unseen if policy.on_unseen_value else ()
        return tuple(sorted({*decision.invalid, *blank, *unseen}))

    def _listed_wording(self, feature: Feature) -> dict[Value, str]:
        """Wording such as "income is too low" would be untrue of a value that is not a quantity."""
        own, plain = self._policies[feature.name], _spaced(feature.name)
        meanings = {item.code: item.text for item in own.meanings}
        texts: dict[Value, str] = {None: own.reason_if_missing or f"{plain} is missing"}
        for code in feature.special_values:
            texts[code] = meanings.get(code) or f"{plain} has the code {number_text(code)}"
        return texts

    def _worded(
        self,
        knock_outs: Iterable[KnockOut],
        names: Iterable[str],
        texts: Iterable[str | None],
        basis: ReasonBasis,
    ) -> Reasons:
        """A text of None stands for the feature's usual wording."""
        reasons: dict[tuple[str, str], tuple[str, ...]] = {}
        explained: set[str] = set()
        for rule in knock_outs:
            tested = [clause.feature for clause in rule.clauses]
            key = rule.reason_code, rule.reason
            reasons[key] = tuple(dict.fromkeys((*reasons.get(key, ()), *tested)))
            explained.update(tested)
        for name, text in zip(names, texts, strict=True):
            if name not in explained:
                key = self._policies[name].reason_code or name, text or self._plain[name]
                reasons[key] = (*reasons.get(key, ()), name)
        return Reasons(tuple([Reason(*key, features) for key, features in reasons.items()]), basis)


def _doubt(name: str, decision: Decision) -> str | None:
    if name in decision.invalid:
        return f"{_spaced(name)} is outside its valid range"
    if name in decision.unseen:
        return f"{_spaced(name)} has a value that the model does not know"
    return None


def _spaced(name: str) -> str:
    return name.replace("_", " ")
