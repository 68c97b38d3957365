"""Adds "refer if" conditions to the policy of a rule set or a scorecard, and keeps the rest."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count

from loe_serve.errors import DataError
from loe_serve.lending.policy import applying
from loe_serve.lending.policy.config import PolicyConfig, ReferralConfig
from loe_serve.model.clauses import all_hold, conjunction_text
from loe_serve.model.model import Model
from loe_serve.model.sample import Sample


@dataclass(frozen=True)
class AddReferral:
    """Refer the applicants who would be approved, and for whom some conditions all hold."""

    referral: ReferralConfig


def with_referrals(model: Model, additions: Sequence[AddReferral], sample: Sample) -> Model:
    """Add referrals after those of the model's policy. `sample` is what it was counted on."""
    policy, target = model.policy, model.target
    if policy is None or target.bad_class is None:
        raise DataError("a referral needs a policy; give the model a bad label and cut-offs")
    # A policy of only the new referrals gets every check that a policy file's referrals get.
    config = PolicyConfig(
        bad_label=[target.classes[target.bad_class]],
        approve_up_to=policy.approve_up_to,
        decline_from=policy.decline_from,
        referrals=[addition.referral for addition in additions],
    )
    applying.check_columns(config, model.by_name)
    checked = applying.with_policy(model, config, sample)
    assert checked.policy
    referrals = list(policy.referrals)
    for written, referral in zip(config.referrals, checked.policy.referrals, strict=True):
        text = conjunction_text(referral.clauses, checked.by_name)
        if any(set(own.clauses) == set(referral.clauses) for own in referrals):
            raise DataError(f"the policy already refers if {text}")
        if not all_hold(referral.clauses, sample.columns).any():
            warnings.warn(f"the referral {text} holds for no row of the data", stacklevel=2)
        taken = {own.reason_code for own in referrals}
        codes = (f"referral-{number}" for number in count(len(referrals) + 1))
        code = written.reason_code or next(own for own in codes if own not in taken)
        referrals.append(replace(referral, reason_code=code))
    policy = replace(policy, referrals=tuple(referrals))
    return applying.with_policy_counts(replace(checked, policy=policy), sample)
