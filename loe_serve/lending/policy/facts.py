"""Lists a model's policy as named settings, and compares the settings of two models."""

from dataclasses import dataclass

from loe_serve.lending.policy.config import CUT_OFF_KEYS
from loe_serve.model.clauses import conjunction_text
from loe_serve.model.model import Model
from loe_serve.model.policy import FeaturePolicy, Policy
from loe_serve.model.statuses import by_role
from loe_serve.model.values import text_form

_KNOCK_OUT, _REFERRAL = "knock-out ", "referral "


@dataclass(frozen=True)
class PolicyChange:
    """A setting that differs between two models. A model that lacks the setting has None."""

    setting: str
    """Its name in `policy_facts`."""
    old: str | None
    new: str | None

    @property
    def text(self) -> str:
        return f"{self.setting}: {self.old or 'none'} -> {self.new or 'none'}"


def policy_changes(old: Model, new: Model) -> tuple[PolicyChange, ...]:
    """List the settings that differ between two models."""
    before, after = policy_facts(old), policy_facts(new)
    changes = [PolicyChange(name, before.get(name), after.get(name)) for name in before | after]
    # The order of the knock-outs, and of the referrals, is the order of their reasons.
    for prefix in (_KNOCK_OUT, _REFERRAL):
        shared = {name for name in before.keys() & after.keys() if name.startswith(prefix)}
        was, now = (
            "; ".join(name.removeprefix(prefix) for name in facts if name in shared)
            for facts in (before, after)
        )
        changes.append(PolicyChange(f"order of {prefix.strip()}s", was, now))
    return tuple(change for change in changes if change.old != change.new)


def policy_facts(model: Model) -> dict[str, str]:
    """Give each setting that has a value, as text.

    Settings are named as in the policy file, such as "approve_up_to" or "income: min".
    """
    facts: dict[str, object] = {}
    if model.target.bad_class is not None:
        facts["bad_label"] = model.target.classes[model.target.bad_class]
    for role, names in by_role(model.target.statuses).items():
        facts[f"{role} statuses"] = ", ".join(map(repr, names))
    if policy := model.policy:
        for name in ("approve_up_to", "decline_from", "max_reasons"):
            facts[name] = getattr(policy, name)
        for name in ("on_partial_match", "on_unseen_value"):
            facts[name] = (getattr(policy, name) or "follow").lower()
        if model.scorecard:
            del facts["on_partial_match"]  # a card always matches in full
            facts |= _score_facts(policy)
        facts["prohibited"] = ", ".join(policy.prohibited)
        for prefix, rules in ((_KNOCK_OUT, policy.knock_outs), (_REFERRAL, policy.referrals)):
            for rule in rules:
                name = prefix + conjunction_text(rule.clauses, model.by_name)
                reason = f"{rule.reason} [{rule.reason_code}]"
                # Two may have the same conditions, and then both give their reason.
                facts[name] = f"{facts[name]}; {reason}" if name in facts else reason
        facts["reasons"] = "weighed and merged by wording" if policy.weighs_reasons else None
        for evidence in policy.evidence:
            # A trend matters only to advice, and a declared direction takes its place.
            if (
                policy.of(evidence.feature).changeable
                and not model.by_name[evidence.feature].direction
            ):
                facts[f"{evidence.feature}: trend of risk"] = {1: "rises", -1: "falls"}.get(
                    evidence.trend
                )
        if any(own.valid for own in policy.features):
            scope = "every feature that is sent" if policy.checks_all_ranges else "used features"
            facts["valid ranges apply to"] = scope
    for feature in model.features:
        own = policy.of(feature.name) if policy else FeaturePolicy(feature.name)
        parts = {
            "formula": feature.expression and feature.expression.text,
            "risk": {1: "rises", -1: "falls"}.get(feature.direction),
            "order": " < ".join(feature.order),
            "special_values": ", ".join(str(text_form(c)) for c in feature.special_values),
            **{f"wording of {text_form(item.code)}": item.text for item in own.meanings},
            **{f"reason_code of {text_form(item.code)}": item.reason_code for item in own.meanings},
            "favourable": ", ".join(str(text_form(code)) for code in own.favourable),
            "min": own.minimum,
            "max": own.maximum,
            "reason_code": own.reason_code,
            "reason": own.reason,
            "reason_if_missing": own.reason_if_missing,
            "changeable": own.changeable or None,
        }
        facts |= {f"{feature.name}: {key}": value for key, value in parts.items()}
    return {name: shown for name, value in facts.items() if (shown := text_form(value))}


def _score_facts(policy: Policy) -> dict[str, object]:
    """The settings that only a scorecard has."""
    facts: dict[str, object] = {}
    for pd_key, score_key in CUT_OFF_KEYS.items():
        if (score := getattr(policy, score_key)) is not None:
            # The score is the setting. Its PD follows from it, and needs no more digits than these.
            facts |= {score_key: score, pd_key: float(f"{getattr(policy, pd_key):.4g}")}
    facts |= {f"grade {grade.name}": f"from {grade.from_score}" for grade in policy.grades}
    return facts | {"reason_baseline": "cut-off" if policy.baseline_at_cut_off else "average"}
