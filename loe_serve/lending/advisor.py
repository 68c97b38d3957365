"""The reasons for an action, and what would change it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from loe_serve.errors import ModelError
from loe_serve.lending.boxes import CutShortError
from loe_serve.lending.fixes import FixFinder
from loe_serve.model.decisions import Decision
from loe_serve.model.model import Model
from loe_serve.model.policy import Action
from loe_serve.model.values import Value, number_text

DEFAULT_OPTIONS = 3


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
        self._model, self._gate = model, model.gate
        self._finder = FixFinder(model)
        self._policies = {f.name: self._gate.policy.of(f.name) for f in model.required}

    def reasons(self, decision: Decision) -> Reasons:
        """Knock-outs, then the features of every minimal fix. `decision` is from `Model.decide`."""
        if decision.action is Action.APPROVE:
            return Reasons((), None)
        names, basis = self._blamed(decision)
        reasons: dict[tuple[str, str], tuple[str, ...]] = {}
        explained: set[str] = set()
        for rule in self._gate.knocked_out(decision.row, decision.invalid):
            tested = [clause.feature for clause in rule.clauses]
            key = rule.reason_code, rule.reason
            reasons[key] = tuple(dict.fromkeys((*reasons.get(key, ()), *tested)))
            explained.update(tested)
        for name in names:
            if name not in explained:
                key = self._wording(name, decision)
                reasons[key] = (*reasons.get(key, ()), name)
        return Reasons(tuple([Reason(*key, features) for key, features in reasons.items()]), basis)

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

    def _blamed(self, decision: Decision) -> tuple[Iterable[str], ReasonBasis]:
        try:
            fixes, basis = self._finder.find(decision.row), ReasonBasis.NO_FIX
        except CutShortError:
            fixes, basis = [], ReasonBasis.CUT_SHORT
        if not fixes:
            assert decision.rule
            return [clause.feature for clause in decision.rule.clauses], basis
        best: dict[str, tuple[int, float, str]] = {}
        for size, distance, changes in fixes:
            for name in changes:
                if name not in best or (size, distance, name) < best[name]:
                    best[name] = size, distance, name
        return [name for _, _, name in sorted(best.values())], ReasonBasis.FIXES

    def _wording(self, name: str, decision: Decision) -> tuple[str, str]:
        """Wording such as "income is too low" would be untrue of a value that is not a quantity."""
        own, value, plain = self._policies[name], decision.row[name], name.replace("_", " ")
        text = own.reason or plain
        if value is None:
            text = own.reason_if_missing or f"{plain} is missing"
        elif name in decision.invalid:
            text = f"{plain} is outside its valid range"
        elif isinstance(value, float) and value in self._model.by_name[name].special_values:
            meanings: Mapping[float, str] = {item.code: item.text for item in own.meanings}
            text = meanings.get(value) or f"{plain} has the code {number_text(value)}"
        elif name in decision.unseen:
            text = f"{plain} has a value that the model does not know"
        return own.reason_code or name, text
