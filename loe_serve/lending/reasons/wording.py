"""Turns knock-outs, referrals and features into the lender's wording, for any kind of model."""

from collections.abc import Sequence

from loe_serve.lending.reasons.results import Reason, ReasonBasis, Reasons
from loe_serve.lending.reasons.weighing import favourable_features
from loe_serve.model.decisions import Decision
from loe_serve.model.features import Feature
from loe_serve.model.model import Model
from loe_serve.model.policy import Action, KnockOut, Referral
from loe_serve.model.values import Row, Value, number_text

LOW_SCORE = Reason("score", "The score is below the cut-off", ())
OUTSIDE_POLICY = Reason("policy", "The application as a whole is outside the lending policy", ())


class ReasonWording:
    """Words the reasons of one model that has a lending policy.

    A feature's usual wording, such as "income is too low", would be untrue of a value that is
    missing, special, invalid or unseen. So each of those has wording of its own.
    """

    def __init__(self, model: Model) -> None:
        self._engine = model.policy_engine
        self._policy = self._engine.policy
        self._scored = model.predictor.used_features
        features = (*model.used, *model.inputs.unscored)
        # Every served decline needs these, so they are made once.
        self._usual = {feature.name: self._usual_reason(feature.name) for feature in features}
        self._by_value = {feature.name: self._reasons_by_value(feature) for feature in features}
        self._inputs_of = {
            feature.name: feature.inputs
            for feature in model.inputs.derived
            if not self._policy.of(feature.name).reason_if_missing
        }

    def reasons(self, decision: Decision, names: Sequence[str], basis: ReasonBasis) -> Reasons:
        """Word the named features in their order, with the knock-outs and referrals that hold."""
        row, policy, usual, by_value = decision.row, self._policy, self._usual, self._by_value
        knock_outs = self._engine.knocked_out(row, decision.invalid) if policy.knock_outs else ()
        if knock_outs or policy.favourable:
            # A feature that a knock-out has already explained gets no reason of its own.
            left_out = {clause.feature for rule in knock_outs for clause in rule.clauses}
            left_out.update(favourable_features(policy, row))
            names = [name for name in names if name not in left_out]
        if decision.invalid or decision.unseen:
            usual = usual | self._invalid_or_unseen_reasons(decision)
        reasons = [by_value[name].get(row[name]) or usual[name] for name in names]
        if self._inputs_of:
            reasons = [own for reason in reasons for own in self._traced_to_inputs(reason, row)]
        if policy.referrals:
            reasons = self._with_referrals(decision, reasons)
        if knock_outs:
            reasons = [*map(_own_reason, knock_outs), *reasons]
        if len({reason.text for reason in reasons}) < len(reasons):
            reasons = self.merged(reasons)
        return Reasons(tuple(reasons) or (self._last_resort(decision),), basis)

    def choices(self, name: str) -> tuple[Reason, dict[Value, Reason | None], bool]:
        """How one feature is worded, for a value that is neither invalid nor unseen.

        Returns its usual reason; those of a missing value and of each code, or None if the code is
        favourable; and whether a missing value is traced to the feature's inputs instead.
        """
        by_value = dict[Value, Reason | None](self._by_value[name])
        by_value.update((code, None) for code in self._policy.favourable.get(name, ()))
        return self._usual[name], by_value, name in self._inputs_of

    def _traced_to_inputs(self, reason: Reason, row: Row) -> list[Reason]:
        """Replace a missing derived feature's reason by those of its missing or special inputs.

        An applicant can act on "income is missing", but was never asked for a ratio.
        """
        name = reason.features[0]
        if name not in self._inputs_of or row[name] is not None:
            return [reason]
        favourable = favourable_features(self._policy, row)
        causes = {
            own: cause._replace(features=(name, own))
            for own in self._inputs_of[name]
            if (cause := self._by_value[own].get(row.get(own)))
        }
        return [causes[own] for own in causes if own not in favourable] if causes else [reason]

    def _with_referrals(self, decision: Decision, reasons: list[Reason]) -> list[Reason]:
        """Add the referrals that hold, in place of the features that they explain.

        A referral cannot cause a decline. So in a decline it comes last, and the features that the
        rules or cards use keep their own reasons.
        """
        referrals = [*map(_own_reason, self._engine.referred(decision.row))]
        explained = {name for reason in referrals for name in reason.features}
        explained.difference_update(decision.invalid, decision.unseen)
        is_declined = decision.action is Action.DECLINE
        if is_declined:
            explained -= self._scored
        others = [reason for reason in reasons if reason.features[0] not in explained]
        return others + referrals if is_declined else referrals + others

    def merged(self, reasons: Sequence[Reason]) -> list[Reason]:
        """Make one reason of those with the same text. It has the place and code of the first.

        Under a policy that does not weigh reasons, they must also have the same code.
        """
        merged: dict[tuple[str, str], Reason] = {}
        for reason in reasons:
            key = reason.text, "" if self._policy.weighs_reasons else reason.code
            first = merged.setdefault(key, reason)
            features = tuple(dict.fromkeys(first.features + reason.features))
            merged[key] = first._replace(features=features)
        return list(merged.values())

    def _last_resort(self, decision: Decision) -> Reason:
        """The reason to give when no feature is to blame."""
        passes = self._policy.action_at(decision.risk) is Action.APPROVE
        return OUTSIDE_POLICY if decision.score is None or passes else LOW_SCORE

    def _usual_reason(self, name: str) -> Reason:
        own = self._policy.of(name)
        return Reason(own.reason_code or name, own.reason or _readable(name), (name,))

    def _reasons_by_value(self, feature: Feature) -> dict[Value, Reason]:
        """A feature's reason for a missing value and for each of its special codes."""
        own, name = self._policy.of(feature.name), _readable(feature.name)
        usual = self._usual[feature.name]
        fault = "cannot be computed" if feature.expression else "is missing"
        reasons: dict[Value, Reason] = {
            None: usual._replace(text=own.reason_if_missing or f"{name} {fault}")
        }
        for code in feature.special_values:
            reasons[code] = usual._replace(text=f"{name} has the code {number_text(code)}")
        for meaning in own.meanings:
            if meaning.code in reasons and meaning.text:
                reason_code = meaning.reason_code or usual.code
                reasons[meaning.code] = Reason(reason_code, meaning.text, usual.features)
        return reasons

    def _invalid_or_unseen_reasons(self, decision: Decision) -> dict[str, Reason]:
        faults = dict.fromkeys(decision.unseen, "has a value that the model does not know")
        faults |= dict.fromkeys(decision.invalid, "is outside its valid range")
        return {
            name: self._usual[name]._replace(text=f"{_readable(name)} {fault}")
            for name, fault in faults.items()
        }


def _own_reason(rule: KnockOut | Referral) -> Reason:
    tested = tuple(dict.fromkeys(clause.feature for clause in rule.clauses))
    return Reason(rule.reason_code, rule.reason, tested)


def _readable(name: str) -> str:
    return name.replace("_", " ")
