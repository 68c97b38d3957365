"""The interface through which the service turns any model's decision into messages."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from loe_serve.audit.headlines import headline
from loe_serve.audit.records import Event
from loe_serve.model.decisions import Decision
from loe_serve.model.model import Model
from loe_serve.service.runtime.metrics import DecisionLabels
from loe_serve.service.runtime.wire import ACTIONS
from loe_serve.v1.audit_pb2 import Outcome, RecordHeader
from loe_serve.v1.decision_pb2 import DecideResponse, GetModelResponse, Trace


class Summary(NamedTuple):
    """The parts of an answer and of its audit record that hold none of the applicant's values."""

    response: bytes
    """A serialised DecideResponse with the model, the prediction, the rule and the action."""
    traced_response: bytes
    """The same, with the headline of its trace."""
    event: Event
    labels: DecisionLabels


class AnswerBuilder(ABC):
    """Builds the outcome, the summary and the trace of one model's decisions.

    This class fills the fields that all kinds of model share. A subclass adds those of its kind.
    """

    def __init__(self, name: str, model: Model) -> None:
        self._name = name
        self._model = model

    def outcome(self, decision: Decision) -> Outcome:
        """Build what was decided. Replay compares it with the audit record."""
        outcome = Outcome(prediction=decision.label_text, pd=decision.pd)
        if not self._model.target.classes:
            outcome.values.extend(decision.output)
        if decision.action:
            outcome.action = ACTIONS[decision.action]
        self._fill_outcome(outcome, decision)
        return outcome

    def summary(self, decision: Decision) -> Summary:
        """Build the answer, less its trace, warnings and reasons, and the record's header."""
        model, outcome = self._model, self.outcome(decision)
        response = DecideResponse(
            model=self._name,
            model_digest=model.digest,
            prediction=outcome.prediction,
            match=outcome.match,
            action=outcome.action,
            pd=decision.pd,
        )
        if model.target.classes:
            response.probabilities.update(zip(model.target.classes, decision.output, strict=True))
        else:
            response.value = decision.output[0]
            if len(decision.output) > 1:
                response.values.extend(decision.output)
        self._fill_summary(response, decision)
        untraced = response.SerializeToString()
        response.trace.headline = headline(outcome)
        if model.format_version == 1:
            # Release 0.1.0 can serve this model from the same log. It would take a recorded PD
            # for a changed outcome, and refuse to repeat the decision for a retry.
            outcome.ClearField("pd")
        header = RecordHeader(model=self._name, model_digest=model.digest, outcome=outcome)
        labels = DecisionLabels(
            self._name,
            outcome.rule_id,
            decision.partial,
            decision.action,
            self._score_band(decision),
            outcome.grade,
        )
        return Summary(untraced, response.SerializeToString(), Event.of(header), labels)

    @abstractmethod
    def fill_trace(self, trace: Trace, decision: Decision) -> None:
        """Write how the model reached the decision into a trace that has only its headline."""

    @abstractmethod
    def fill_description(self, description: GetModelResponse) -> None:
        """Add this kind's fields to the answer of GetModel."""

    @abstractmethod
    def _fill_outcome(self, outcome: Outcome, decision: Decision) -> None:
        """Name the part of the model that decided, such as a rule or an expert."""

    @abstractmethod
    def _fill_summary(self, response: DecideResponse, decision: Decision) -> None:
        """Add this kind's fields to the answer."""

    def _score_band(self, decision: Decision) -> str:
        """The name of the decision's score band. It is empty for a kind that gives no score."""
        return ""
