"""Reasons and recourse as messages."""

from functools import lru_cache

from loe_serve.lending.reasons.advisor import DEFAULT_OPTIONS, Advisor, Reason, ReasonBasis
from loe_serve.model.decisions import Decision
from loe_serve.model.model import Model
from loe_serve.model.policy import Action
from loe_serve.service.runtime.league_traces import value_message
from loe_serve.v1 import decision_pb2 as pb
from loe_serve.v1 import model_pb2
from loe_serve.v1.audit_pb2 import RecordPayload

ACTIONS = {action: model_pb2.Action.Value(f"ACTION_{action.name}") for action in Action}
_MAX_OPTIONS = 100


class Lending:
    def __init__(self, model: Model) -> None:
        self._advisor = Advisor(model)
        self._shown = model.policy_engine.policy.max_reasons

    def reasons(self, decision: Decision) -> tuple[bytes, bytes]:
        """Serialised for the answer, with the first few, and for the payload, with all."""
        reasons, basis = self._advisor.reasons(decision)
        if basis is None:
            return b"", b""
        parts = [*map(_reason_parts, reasons)]
        answer, payload = _basis_parts(basis, len(parts) > self._shown)
        return (
            b"".join([answer, *[part[0] for part in parts[: self._shown]]]),
            b"".join([payload, *[part[1] for part in parts]]),
        )

    def recourse(self, decision: Decision, max_options: int) -> pb.FindRecourseResponse:
        assert decision.action
        found = self._advisor.recourse(decision, min(max_options, _MAX_OPTIONS) or DEFAULT_OPTIONS)
        response = pb.FindRecourseResponse(
            action=ACTIONS[decision.action], cut_short=found.cut_short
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
            response.options.add(changes=changes, rule_id=option.rule_id)
        return response


@lru_cache(4096)
def _reason_parts(reason: Reason) -> tuple[bytes, bytes]:
    message = pb.Reason(code=reason.code, text=reason.text, features=reason.features)
    answer, payload = pb.DecideResponse(reasons=[message]), RecordPayload(reasons=[message])
    return answer.SerializeToString(), payload.SerializeToString()


@lru_cache
def _basis_parts(basis: ReasonBasis, more: bool) -> tuple[bytes, bytes]:
    number = pb.ReasonBasis.Value(f"REASON_BASIS_{basis.name}")
    answer = pb.DecideResponse(reason_basis=number, more_reasons=more)
    return answer.SerializeToString(), RecordPayload(reason_basis=number).SerializeToString()
