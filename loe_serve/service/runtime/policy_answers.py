"""The parts of an answer that need a lending policy: reasons, referrals and recourse."""

from functools import cache, lru_cache, partial

from loe_serve.lending.reasons.advisor import DEFAULT_OPTIONS, Reason, ReasonBasis
from loe_serve.lending.reasons.table import TableAdvisor
from loe_serve.model.decisions import Decision
from loe_serve.model.model import Model
from loe_serve.model.policy import Action
from loe_serve.service.runtime.limits import MAX_RECOURSE_OPTIONS
from loe_serve.service.runtime.wire import ACTIONS, value_message
from loe_serve.v1 import decision_pb2 as pb
from loe_serve.v1.audit_pb2 import RecordPayload


class PolicyAnswers:
    """Puts the reasons and the recourse that an `Advisor` finds into messages."""

    def __init__(self, model: Model) -> None:
        self.advisor = cache(partial(TableAdvisor, model))
        """Gives the model's advisor. The first call makes it, which can take a second."""
        self._max_reasons = model.policy_engine.policy.max_reasons
        self._engine = model.policy_engine
        self._features = model.by_name

    def reasons(self, decision: Decision) -> tuple[bytes, bytes]:
        """Serialise the decision's reasons as a DecideResponse and as a RecordPayload.

        The response has the first few, up to the policy's limit, and the payload has them all.
        Each can be appended to another serialised message of its type.
        """
        reasons, basis = self.advisor().reasons(decision)
        if basis is None:
            return b"", b""
        parts = [*map(reason_parts, reasons)]
        answer, payload = _basis_parts(basis, len(parts) > self._max_reasons)
        return (
            b"".join([answer, *[part[0] for part in parts[: self._max_reasons]]]),
            b"".join([payload, *[part[1] for part in parts]]),
        )

    def trace_referrals(self, trace: pb.Trace, decision: Decision) -> None:
        """Add each referral that held to the trace, with the applicant's values."""
        if decision.action is Action.APPROVE:  # then none held
            return
        for referral in self._engine.referred(decision.row):
            traced = trace.referrals.add(code=referral.reason_code, text=referral.reason)
            for clause in referral.clauses:
                traced.clauses.add(
                    feature=clause.feature,
                    text=clause.text(self._features[clause.feature]),
                    observed=value_message(decision.row[clause.feature]),
                    held=True,
                )

    def recourse(self, decision: Decision, max_options: int) -> pb.FindRecourseResponse:
        """Find changes that would be approved. A `max_options` of 0 means the default number."""
        assert decision.action
        wanted = min(max_options, MAX_RECOURSE_OPTIONS) or DEFAULT_OPTIONS
        found = self.advisor().recourse(decision, wanted)
        response = pb.FindRecourseResponse(
            action=ACTIONS[decision.action],
            pd=decision.pd,
            cut_short=found.cut_short,
            approximate=found.approximate,
        )
        for option in found.options:
            changes = [
                pb.Change(
                    feature=name,
                    observed=value_message(decision.row[name]),
                    needed=value_message(value),
                )
                for name, value in option.changes.items()
            ]
            response.options.add(
                changes=changes, rule_id=option.rule_id, score=option.score, pd=option.pd
            )
        return response


@lru_cache(4096)
def reason_parts(reason: Reason) -> tuple[bytes, bytes]:
    """Serialise one reason for the response and for the payload."""
    message = pb.Reason(code=reason.code, text=reason.text, features=reason.features)
    answer, payload = pb.DecideResponse(reasons=[message]), RecordPayload(reasons=[message])
    return answer.SerializeToString(), payload.SerializeToString()


@lru_cache
def _basis_parts(basis: ReasonBasis, more: bool) -> tuple[bytes, bytes]:
    """Serialise how the reasons were found, for the response and for the payload."""
    number = pb.ReasonBasis.Value(f"REASON_BASIS_{basis.name}")
    answer = pb.DecideResponse(reason_basis=number, more_reasons=more)
    return answer.SerializeToString(), RecordPayload(reason_basis=number).SerializeToString()
