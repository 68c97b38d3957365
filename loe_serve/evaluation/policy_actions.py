"""What a policy would do with each applicant at any cut-offs."""

from dataclasses import dataclass

import numpy as np

from loe_serve.errors import DataError
from loe_serve.lending.policy.cut_offs import CutOffs
from loe_serve.model.columns import Columns
from loe_serve.model.decisions import Decisions
from loe_serve.model.model import Model
from loe_serve.model.policy import ACTION_POSITION, Action, PolicyEngine
from loe_serve.model.predictor import ModelKind
from loe_serve.model.values import Flags, Floats

_PROBE_CUT_OFFS = CutOffs(0.25, 0.75)
_PROBE_RISKS = (0.0, 0.5, 1.0)  # which those cut-offs approve, refer and decline


@dataclass(frozen=True)
class PolicyActions:
    """Each applicant's risk, and final action in each of the three zones that cut-offs make.

    The masks have the shape (3, rows). Their lines are for a risk that the cut-offs approve, refer
    and decline. Knock-outs, referrals and fixed actions are why a line is not all alike.
    """

    risks: Floats
    """An applicant with no risk has NaN, and the same action in every zone."""
    approved: Flags
    referred: Flags

    @classmethod
    def by_risk_alone(cls, risks: Floats) -> "PolicyActions":
        """The actions of a policy that has only cut-offs. It refers those who have no risk."""
        zones = np.where(np.isnan(risks), 1, np.arange(3)[:, None])
        return cls(risks, zones == 0, zones == 1)

    @classmethod
    def of(
        cls, model: Model, columns: Columns, decisions: Decisions | None = None
    ) -> "PolicyActions":
        """The actions of a model's policy. Pass the rows' `decisions` if they are at hand."""
        require_pd(model)
        decisions = decisions or model.decide_table(columns)
        policy = _PROBE_CUT_OFFS.put_in(model.policy)
        engine = PolicyEngine(policy, model.used, model.inputs.unscored)
        risks, fixed = decisions.risks, decisions.fixed_actions
        probes = (np.where(np.isnan(risks), np.nan, risk) for risk in _PROBE_RISKS)
        actions = np.array([engine.positions(columns, p, decisions.partial, fixed) for p in probes])
        approve, refer = ACTION_POSITION[Action.APPROVE], ACTION_POSITION[Action.REFER]
        return cls(risks, actions == approve, actions == refer)

    @property
    def queue(self) -> Floats:
        """The risks, with -inf for those whom every cut-off approves, and inf if none does."""
        return np.select([self.approved[2], self.approved[0]], [-np.inf, self.risks], np.inf)

    def approved_at(self, cut_offs: CutOffs) -> Flags:
        """Who is approved at these cut-offs."""
        queue = self.queue
        return (queue <= cut_offs.approve_up_to) & (queue < cut_offs.decline_from)


def require_pd(model: Model) -> None:
    """Refuse a model that gives no PD, and so can have no cut-offs."""
    if not model.target.classes:
        raise DataError("the model is a regression, so it gives no PD to approve applicants by")
    if model.kind is ModelKind.LEAGUE:
        raise DataError("a league has no cut-offs; train a rule set or a scorecard")
    if not model.gives_pd:
        raise DataError(
            "the model names no bad label, so it gives no PD; "
            "name one with --bad-label in `loe train` or `loe edit`"
        )
