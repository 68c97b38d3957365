"""The one place where a decision becomes an answer, an audit outcome and an audit payload."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from google.protobuf.struct_pb2 import Struct

from loe_serve.audit.records import Event
from loe_serve.model.decisions import Decision
from loe_serve.model.messages import to_message
from loe_serve.model.model import Model
from loe_serve.service.runtime.inputs import drop_foreign, read_inputs, stored_inputs
from loe_serve.service.runtime.league_traces import LeagueTracer
from loe_serve.service.runtime.lending_answers import ACTIONS, Lending
from loe_serve.service.runtime.refusals import ServiceError, Status
from loe_serve.service.runtime.rule_traces import RuleTracer
from loe_serve.v1.audit_pb2 import Outcome, RecordHeader, RecordPayload
from loe_serve.v1.decision_pb2 import (
    MATCH_FULL,
    MATCH_PARTIAL,
    DecideResponse,
    FeatureWarning,
    FindRecourseResponse,
    GetModelResponse,
    RuleSummary,
)


class Answer(NamedTuple):
    response: DecideResponse
    """Complete but for the decision ID, which the log gives."""
    event: Event
    payload: bytes


class ServedModel:
    """A model under the name that callers know it by."""

    def __init__(self, name: str, model: Model) -> None:
        self.name = name
        self.model = model
        self._tracer = RuleTracer(model) if model.rules else LeagueTracer(model)
        self._lending = Lending(model) if model.policy else None
        self._by_rule: dict[tuple[int, bool, str | None], tuple[bytes, Event]] = {}

    def decide(self, inputs: Struct) -> Decision:
        return self.model.decide_row(read_inputs(self.model, inputs))

    def answer(self, inputs: Struct, subject_ref: str, *, trace: bool) -> Answer:
        decision = self.decide(inputs)
        verdict, event = self._verdict(decision)
        shown, recorded = self._lending.reasons(decision) if self._lending else (b"", b"")
        response = DecideResponse.FromString(verdict + shown)
        if trace:
            self._tracer.fill(response.trace, decision)

        if decision.unseen or decision.invalid:
            response.warnings.extend(self._warnings(decision))
            recorded += RecordPayload(warnings=response.warnings).SerializeToString()
        if len(inputs.fields) > len(decision.row):
            inputs = Struct(fields=inputs.fields)  # a retry may need the others for an older model
            drop_foreign(self.model, inputs)
        return Answer(response, event, stored_inputs(subject_ref, inputs) + recorded)

    def recourse(self, inputs: Struct, max_options: int) -> FindRecourseResponse:
        if self._lending is None:
            raise ServiceError(Status.FAILED_PRECONDITION, "the model has no lending policy")
        response = self._lending.recourse(self.decide(inputs), max_options)
        response.model, response.model_digest = self.name, self.model.digest
        return response

    def outcome(self, decision: Decision) -> Outcome:
        outcome = Outcome(prediction=decision.label_text)
        if not self.model.target.classes:
            outcome.values.extend(decision.output)
        if decision.rule:
            outcome.rule_id = decision.rule.id
            outcome.match = MATCH_PARTIAL if decision.partial else MATCH_FULL
        else:
            outcome.expert = decision.source
        if decision.action:
            outcome.action = ACTIONS[decision.action]
        return outcome

    @cached_property
    def description(self) -> GetModelResponse:
        model = self.model
        required = [feature.name for feature in model.required]
        message = GetModelResponse(name=self.name, digest=model.digest, required_features=required)
        for feature in model.features:
            to_message(feature, message.features.add()).ClearField("profile")
        to_message(model.target, message.target)
        for rule in model.rules:
            to_message(rule, message.rules.add())
        if model.policy:
            to_message(model.policy, message.policy)
        return message

    def _warnings(self, decision: Decision) -> Iterator[FeatureWarning]:
        for name in decision.unseen:
            text = self.model.by_name[name].unseen_warning(decision.row[name])
            yield FeatureWarning(feature=name, text=text)
        for name in decision.invalid:
            yield FeatureWarning(feature=name, text=f"{name} is outside its valid range")

    def _verdict(self, decision: Decision) -> tuple[bytes, Event]:
        """The parts of the answer and of the header that follow from the rule and the action."""
        if decision.rule is None:
            return self._build_verdict(decision)
        key = (decision.source, decision.partial, decision.action)
        if key not in self._by_rule:
            self._by_rule[key] = self._build_verdict(decision)
        return self._by_rule[key]

    def _build_verdict(self, decision: Decision) -> tuple[bytes, Event]:
        model, outcome = self.model, self.outcome(decision)
        response = DecideResponse(
            model=self.name,
            model_digest=model.digest,
            prediction=outcome.prediction,
            match=outcome.match,
            action=outcome.action,
        )
        if model.target.classes:
            response.probabilities.update(zip(model.target.classes, decision.output, strict=True))
        else:
            response.value = decision.output[0]
            if len(decision.output) > 1:
                response.values.extend(decision.output)
        if rule := decision.rule:
            summary = RuleSummary(
                id=rule.id,
                text=model.rule_text(rule),
                rank=decision.source + 1,
                precision=rule.precision,
                squared_error=rule.squared_error,
                coverage=rule.coverage,
                bad_rate=model.target.bad_rate(rule.decided),
            )
            response.rule.CopyFrom(summary)
        header = RecordHeader(model=self.name, model_digest=model.digest, outcome=outcome)
        return response.SerializeToString(), Event.of(header)
