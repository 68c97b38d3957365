"""Who would be approved if the policy's approval cut-off were moved."""

import math
from dataclasses import dataclass, replace

from loe_serve.evaluation.scored import ScoredSample, SegmentSummary
from loe_serve.model.policy import Action, Policy, PolicyEngine
from loe_serve.model.values import Floats


@dataclass(frozen=True)
class CutOff:
    """The applicants who are approved at one value of the policy's `approve_up_to`."""

    approve_up_to: float
    approved: SegmentSummary


def try_cut_off(scored: ScoredSample, risks: Floats, approve_up_to: float) -> CutOff:
    """Apply another approval cut-off to each row's risk.

    Knock-outs, referrals and fixed actions still apply, and a model without a policy gets the
    default referrals. The decline cut-off is lifted, since it would overrule a high approval one.
    """
    model, decisions = scored.model, scored.decisions
    if model.policy:
        policy = replace(model.policy, approve_up_to=approve_up_to, decline_from=math.inf)
    else:
        policy = Policy(approve_up_to, decline_from=math.inf)
    engine = PolicyEngine(policy, model.used, model.inputs.unscored)
    actions = engine.actions(
        scored.sample.columns, risks, decisions.partial, decisions.fixed_actions
    )
    return CutOff(approve_up_to, scored.summarise(actions == Action.APPROVE.value))
