"""Turns knock-outs and features into the lender's wording, for any kind of model."""

from collections.abc import Sequence

from loe_serve.lending.reasons.results import Reason, ReasonBasis, Reasons
from loe_serve.model.decisions import Decision
from loe_serve.model.features import Feature
from loe_serve.model.model import Model
from loe_serve.model.policy import KnockOut
from loe_serve.model.values import Value, number_text

_LOW_SCORE = Reason("score", "The score is below the cut-off", ())


class ReasonWording:
    """Words the reasons of one model that has a lending policy.

    A feature's usual wording, such as "income is too low", would be untrue of a value that is
    missing, special, invalid or unseen. So each of those has wording of its own.
    """

    def __init__(self, model: Model) -> None:
        self._engine = engine = model.policy_engine
        self._has_knock_outs = bool(engine.policy.knock_outs)
        # Every served decline needs these, so they are made once.
        self._usual = {feature.name: self._usual_reason(feature.name) for feature in model.used}
        self._by_value = {feature.name: self._reasons_by_value(feature) for feature in model.used}
        codes = {reason.code for reason in self._usual.values()}
        self._has_shared_codes = len(codes) < len(self._usual)

    def reasons(self, decision: Decision, names: tuple[str, ...], basis: ReasonBasis) -> Reasons:
        """Word the knock-outs that hold, and then the named features in their order."""
        row, usual, by_value = decision.row, self._usual, self._by_value
        if decision.invalid or decision.unseen:
            usual = usual | self._invalid_or_unseen_reasons(decision)
        reasons = [by_value[name].get(row[name]) or usual[name] for name in names]
        knock_outs = self._engine.knocked_out(row, decision.invalid) if self._has_knock_outs else ()
        if knock_outs or self._has_shared_codes:
            reasons = _merged(knock_outs, reasons)
        if not reasons and basis is ReasonBasis.POINTS:
            return Reasons((_LOW_SCORE,), basis)
        return Reasons(tuple(reasons), basis)

    def _usual_reason(self, name: str) -> Reason:
        own = self._engine.policy.of(name)
        return Reason(own.reason_code or name, own.reason or _readable(name), (name,))

    def _reasons_by_value(self, feature: Feature) -> dict[Value, Reason]:
        """A feature's reason for a missing value and for each of its special codes."""
        own, name = self._engine.policy.of(feature.name), _readable(feature.name)
        meanings = {meaning.code: meaning.text for meaning in own.meanings}
        texts: dict[Value, str] = {None: own.reason_if_missing or f"{name} is missing"}
        for code in feature.special_values:
            texts[code] = meanings.get(code) or f"{name} has the code {number_text(code)}"
        usual = self._usual[feature.name]
        return {value: usual._replace(text=text) for value, text in texts.items()}

    def _invalid_or_unseen_reasons(self, decision: Decision) -> dict[str, Reason]:
        faults = dict.fromkeys(decision.unseen, "has a value that the model does not know")
        faults |= dict.fromkeys(decision.invalid, "is outside its valid range")
        return {
            name: self._usual[name]._replace(text=f"{_readable(name)} {fault}")
            for name, fault in faults.items()
        }


def _merged(knock_outs: Sequence[KnockOut], reasons: Sequence[Reason]) -> list[Reason]:
    """Put the knock-outs first, and make one reason for each distinct code and text.

    A feature that a knock-out has already explained gets no reason of its own.
    """
    merged: dict[tuple[str, str], Reason] = {}
    explained: set[str] = set()
    for rule in knock_outs:
        tested = [clause.feature for clause in rule.clauses]
        key = rule.reason_code, rule.reason
        earlier = merged[key].features if key in merged else ()
        merged[key] = Reason(*key, tuple(dict.fromkeys((*earlier, *tested))))
        explained.update(tested)
    for reason in reasons:
        if reason.features[0] not in explained:
            key = reason.code, reason.text
            if key in merged:
                merged[key] = Reason(*key, merged[key].features + reason.features)
            else:
                merged[key] = reason
    return list(merged.values())


def _readable(name: str) -> str:
    return name.replace("_", " ")
