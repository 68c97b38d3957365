"""A card's reason codes as outputs, in the order in which the service gives its reasons.

The engine ranks the characteristics. The outputs here put the policy's own reasons around that
ranking, and drop the repeats with which some engines fill it up.
"""

from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element

from loe_exporters.pmml.characteristics import NO_REASON, Blame, special_codes
from loe_exporters.pmml.elements import apply, expression, first_of, joined, look_up, ref
from loe_exporters.pmml.features import FeatureFields
from loe_exporters.pmml.fields import Outputs
from loe_serve.lending.reasons.scorecard.space import approval_score
from loe_serve.lending.reasons.wording import LOW_SCORE, OUTSIDE_POLICY
from loe_serve.model.clauses import Clause, all_seen
from loe_serve.model.model import Model
from loe_serve.model.policy import Action, Policy
from loe_serve.model.scorecard.predictor import ScorecardPredictor


def reason_columns(model: Model) -> list[str]:
    """The names of a scorecard's outputs that hold reason codes."""
    most = model.policy.max_reasons if model.policy else Policy.max_reasons
    return [f"reason_code_{rank}" for rank in range(1, most + 1)]


def add_reasons(
    model: Model,
    predictor: ScorecardPredictor,
    labels: Mapping[str, Blame],
    features: FeatureFields,
    outputs: Outputs,
    score: Element,
    action: Element | None,
) -> None:
    """Add the reason codes to a card's outputs. `labels` explains the codes on the card.

    Without a policy there is no action, and every applicant gets the largest shortfalls.
    """
    codes = {label: blame.code for label, blame in labels.items()}
    # Every card must have the same outputs, so a shorter card fills up its ranking.
    own_count = len({blame.feature for blame in labels.values()})
    ranked = [
        outputs.native(f"shortfall {rank}", "reasonCode", rank)
        if rank <= own_count
        else outputs.step(f"shortfall {rank}", expression(NO_REASON))
        for rank in range(1, max(len(card.characteristics) for card in predictor.cards) + 1)
    ]
    candidates = [
        look_up(field, codes, "string", NO_REASON) if codes else ref(field) for field in ranked
    ]
    if action is not None:
        policy = _PolicyReasons(model, features, action)
        is_low = apply("lessThan", score, approval_score(predictor.scale, policy.policy))
        shortfalls = [
            _code_if([is_low, apply("not", policy.explains_label(field, labels))], code)
            for field, code in zip(ranked, candidates, strict=True)
        ]
        candidates = policy.around(shortfalls)
    found = [ref(outputs.step(f"candidate {n}", own)) for n, own in enumerate(candidates, start=1)]

    chosen: list[Element] = []
    for position, column in enumerate(reason_columns(model)):
        cases = [(apply("isNotIn", own, NO_REASON, *chosen), own) for own in found[position:]]
        code = first_of(cases, NO_REASON)
        if action is not None:
            last_resort = apply("if", is_low, LOW_SCORE.code, OUTSIDE_POLICY.code)
            is_approved = apply("equal", action, Action.APPROVE.value)
            cases.insert(0, (is_approved, expression(NO_REASON)))
            code = first_of(cases, NO_REASON if chosen else last_resort)
        chosen.append(ref(outputs.step(f"reason {position + 1}", code)))
        is_reason = apply("notEqual", chosen[-1], NO_REASON)
        outputs.result(column, "string", apply("if", is_reason, chosen[-1]))


def _code_if(tests: Sequence[Element], code: Element | str) -> Element:
    return apply("if", joined("and", tests), code, NO_REASON)


class _PolicyReasons:
    """The reasons that come from the policy and not from the points. See `ReasonWording`."""

    def __init__(self, model: Model, features: FeatureFields, action: Element) -> None:
        self._model, self._features, self._engine = model, features, model.policy_engine
        self.policy = policy = self._engine.policy
        self._is_declined = apply("equal", action, Action.DECLINE.value)
        # Each knock-out is one of the last overrides, with the valid ranges that it depends on.
        steps = self._engine.overrides[len(self._engine.overrides) - len(policy.knock_outs) :]
        self._knock_outs = [
            (rule, features.all_hold(step.clauses or ()))
            for rule, step in zip(policy.knock_outs, steps, strict=True)
        ]
        self._referrals = [(rule, features.all_hold(rule.clauses)) for rule in policy.referrals]

    def around(self, shortfalls: Sequence[Element]) -> list[Element]:
        """Every possible reason in order, each as its code or as NO_REASON."""
        declined, referred = self._is_declined, apply("not", self._is_declined)
        return [
            *(_code_if([holds], rule.reason_code) for rule, holds in self._knock_outs),
            *(_code_if([holds, referred], rule.reason_code) for rule, holds in self._referrals),
            *self._doubtful_values(),
            *shortfalls,
            *(_code_if([holds, declined], rule.reason_code) for rule, holds in self._referrals),
        ]

    def explains_label(self, field: str, labels: Mapping[str, Blame]) -> Element:
        """Whether a knock-out or a referral already explains the feature that `field` blames."""
        tests = [
            apply("and", apply("equal", ref(field), label), joined("or", explained))
            for label, blame in labels.items()
            if (explained := self._explaining(blame.feature))
        ]
        if not tests:
            return joined("or", [])
        return apply("if", apply("isMissing", ref(field)), False, joined("or", tests))

    def _explaining(self, name: str) -> list[Element]:
        """Tests that each say that a knock-out or a referral takes the place of a feature."""

        def tests_it(clauses: Sequence[Clause]) -> bool:
            return any(clause.feature == name for clause in clauses)

        tests = [holds for rule, holds in self._knock_outs if tests_it(rule.clauses)]
        for holds in (holds for rule, holds in self._referrals if tests_it(rule.clauses)):
            needed = [holds, *map(self._features.holds, self._sound(name, must_be_seen=True))]
            if name in self._model.predictor.used_features:
                needed.append(apply("not", self._is_declined))
            tests.append(joined("and", needed))
        return tests

    def _sound(self, name: str, must_be_seen: bool) -> list[Clause]:
        """The clauses that a feature's value meets if it is valid and, if need be, seen."""
        feature, validity = self._model.by_name[name], self._engine.validity
        seen = [all_seen(feature)] if must_be_seen and feature in self._model.used else []
        return [*seen, *([validity[name]] if name in validity else [])]

    def _doubtful_values(self) -> list[Element]:
        """The features whose missing, invalid or unseen value prevents approval, by name."""
        holds, found = self._features.holds, []
        for name in sorted(self._features.names):
            sound = self._sound(name, must_be_seen=bool(self.policy.on_unseen_value))
            faults = [apply("not", holds(clause)) for clause in sound]
            faults += [holds(Clause(name, missing=True))] if name in self.policy.tested else []
            if not faults:
                continue
            own = self.policy.of(name)
            special = [(holds(Clause(name, codes=(c,))), s) for c, s in special_codes(own).items()]
            unexplained = [apply("not", test) for test in self._explaining(name)]
            code = first_of(special, own.reason_code or name)
            found.append(_code_if([joined("or", faults), *unexplained], code))
        return found
