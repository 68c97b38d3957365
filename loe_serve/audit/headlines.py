"""Says what was decided in a few words. Traces and the `loe audit` commands lead with them."""

from loe_serve.v1.audit_pb2 import Outcome
from loe_serve.v1.decision_pb2 import DecideResponse, RuleTrace
from loe_serve.v1.model_pb2 import Action


def headline(decided: Outcome | DecideResponse | RuleTrace) -> str:
    """The action and the PD, such as `REFER: PD 13.79%`, with a scorecard's score and grade.

    It is empty if there is neither. It leaves out the predicted label, because most declined
    applicants are still more likely to repay than not.
    """
    risk = f"PD {decided.pd:.2%}" if decided.HasField("pd") else ""
    if not isinstance(decided, RuleTrace) and decided.HasField("score"):
        grade = f", grade {decided.grade}" if decided.grade else ""
        risk = f"score {decided.score}, {risk}{grade}"
    return f"{action_text(decided.action)}: {risk or 'no PD'}" if decided.action else risk


def action_text(action: Action.ValueType) -> str:
    return Action.Name(action).removeprefix("ACTION_")
