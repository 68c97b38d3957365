"""Turns knock-outs and features into the lender's wording, for any kind of model."""

from collections.abc import Iterable
from functools import lru_cache

from loe_serve.lending.reasons.results import Reason, ReasonBasis, Reasons
from loe_serve.model.decisions import Decision
from loe_serve.model.features import Feature
from loe_serve.model.model import Model
from loe_serve.model.policy import KnockOut
from loe_serve.model.values import Value, number_text

_MAX_CACHED_RESULTS = 4_096
_LOW_SCORE = Reason("score", "The score is below the cut-off", ())


class ReasonWording:
    """Words the reasons of one model that has a lending policy.

    A feature's usual wording, such as "income is too low", would be untrue of a value that is
    missing, special, invalid or unseen. So each of those has wording of its own.
    """

    def __init__(self, model: Model) -> None:
        self._engine = engine = model.policy_engine
        self._has_knock_outs = bool(engine.policy.knock_outs)
        self._policies = {feature.name: engine.policy.of(feature.name) for feature in model.used}
        self._special_texts = {
            feature.name: self._texts_by_value(feature) for feature in model.used
        }
        self._usual = {name: self._reason(name, None) for name in self._policies}
        self._special = {
            name: {value: self._reason(name, text) for value, text in texts.items()}
            for name, texts in self._special_texts.items()
        }
        wordings = [
            {reason[:2] for reason in (usual, *self._special[name].values())}
            for name, usual in self._usual.items()
        ]
        self._has_shared_wording = len(set().union(*wordings)) < sum(map(len, wordings))
        self._cached_assemble = lru_cache(_MAX_CACHED_RESULTS)(self._assemble)

    def reasons(self, decision: Decision, names: tuple[str, ...], basis: ReasonBasis) -> Reasons:
        """Word the knock-outs that hold, and then the named features in their order."""
        row, texts = decision.row, []
        knock_outs = self._engine.knocked_out(row, decision.invalid) if self._has_knock_outs else ()
        has_invalid_or_unseen = decision.invalid or decision.unseen
        if not names and not knock_outs and basis is ReasonBasis.POINTS:
            return Reasons((_LOW_SCORE,), basis)
        if not (knock_outs or has_invalid_or_unseen or self._has_shared_wording):
            # Nothing needs merging. A scorecard's order of features seldom repeats, so picking
            # ready-made reasons is much quicker than the cache.
            usual, special = self._usual, self._special
            return Reasons(tuple([special[n].get(row[n]) or usual[n] for n in names]), basis)
        for name in names:
            text = self._special_texts[name].get(row[name])
            if has_invalid_or_unseen and not text:
                text = _invalid_or_unseen_text(name, decision)
            texts.append(text)
        return self._cached_assemble(tuple(knock_outs), names, tuple(texts), basis)

    def _texts_by_value(self, feature: Feature) -> dict[Value, str]:
        """A feature's wording for a missing value and for each of its special codes."""
        own, name = self._policies[feature.name], _readable(feature.name)
        meanings = {meaning.code: meaning.text for meaning in own.meanings}
        texts: dict[Value, str] = {None: own.reason_if_missing or f"{name} is missing"}
        for code in feature.special_values:
            texts[code] = meanings.get(code) or f"{name} has the code {number_text(code)}"
        return texts

    def _reason(self, name: str, text: str | None) -> Reason:
        """One feature's reason. A text of None stands for its usual wording."""
        own = self._policies[name]
        return Reason(own.reason_code or name, text or own.reason or _readable(name), (name,))

    def _assemble(
        self,
        knock_outs: Iterable[KnockOut],
        names: Iterable[str],
        texts: Iterable[str | None],
        basis: ReasonBasis,
    ) -> Reasons:
        """Make one reason for each distinct code and text.

        A text of None stands for the feature's usual wording. A feature that a knock-out has
        already explained gets no reason of its own.
        """
        reasons: dict[tuple[str, str], tuple[str, ...]] = {}
        explained: set[str] = set()
        for rule in knock_outs:
            tested = [clause.feature for clause in rule.clauses]
            key = rule.reason_code, rule.reason
            reasons[key] = tuple(dict.fromkeys((*reasons.get(key, ()), *tested)))
            explained.update(tested)
        for name, text in zip(names, texts, strict=True):
            if name not in explained:
                key = self._reason(name, text)[:2]
                reasons[key] = (*reasons.get(key, ()), name)
        return Reasons(tuple([Reason(*key, features) for key, features in reasons.items()]), basis)


def _invalid_or_unseen_text(name: str, decision: Decision) -> str | None:
    if name in decision.invalid:
        return f"{_readable(name)} is outside its valid range"
    if name in decision.unseen:
        return f"{_readable(name)} has a value that the model does not know"
    return None


def _readable(name: str) -> str:
    return name.replace("_", " ")
