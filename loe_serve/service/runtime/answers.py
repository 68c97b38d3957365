"""Turns a request's inputs into an answer and the contents of its audit record."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, assert_never

from google.protobuf.struct_pb2 import Struct

from loe_serve.audit.records import Event
from loe_serve.errors import ServiceError
from loe_serve.lending.reasons.table import TableAdvisor
from loe_serve.model.decisions import Decision
from loe_serve.model.league.predictor import LeaguePredictor
from loe_serve.model.messages import to_message
from loe_serve.model.model import Model
from loe_serve.model.rule_set.predictor import RuleSetPredictor
from loe_serve.model.scorecard.predictor import ScorecardPredictor
from loe_serve.model.values import Row
from loe_serve.service.runtime.derived_traces import DerivedTracer
from loe_serve.service.runtime.inputs import payload_with, payload_with_known, read_inputs
from loe_serve.service.runtime.kinds.builder import AnswerBuilder, Summary
from loe_serve.service.runtime.kinds.league import LeagueAnswerBuilder
from loe_serve.service.runtime.kinds.rule_set import RuleSetAnswerBuilder
from loe_serve.service.runtime.kinds.scorecard import ScorecardAnswerBuilder
from loe_serve.service.runtime.metrics import DecisionLabels
from loe_serve.service.runtime.policy_answers import PolicyAnswers
from loe_serve.service.runtime.refusals import RefusalStatus
from loe_serve.v1.audit_pb2 import Outcome, RecordPayload
from loe_serve.v1.decision_pb2 import (
    DecideResponse,
    FeatureWarning,
    FindRecourseResponse,
    GetModelResponse,
)
from loe_serve.v1.model_pb2 import ModelKind


class Answer(NamedTuple):
    """One decision as the caller receives it, and as the audit log stores it."""

    response: DecideResponse
    """It lacks only the decision ID, which the audit log assigns."""
    event: Event
    """The record's header, which holds nothing personal."""
    payload: bytes
    """The record's personal data, as a serialised RecordPayload."""
    labels: DecisionLabels
    row: Row
    """The inputs as the model read them."""


class ServedModel:
    """A model, with the name that callers use for it. Serving and replay both answer through it."""

    def __init__(self, name: str, model: Model, *, archived: bool = False) -> None:
        """An `archived` model puts off the slow preparation of reasons, which no retry needs."""
        self.name = name
        self.model = model
        self._builder = _answer_builder(name, model)
        self._policy = PolicyAnswers(model) if model.policy else None
        if self._policy and not archived:
            self._policy.advisor()
        self._has_referrals = bool(model.policy and model.policy.referrals)
        self._derived_tracer = DerivedTracer(model) if model.inputs.derived else None
        self._derived_names = [feature.name for feature in model.features if feature.expression]

    def decide(self, inputs: Struct) -> Decision:
        """Check a request's inputs and decide them."""
        return self.model.decide_row(read_inputs(self.model, inputs))

    def answer(self, inputs: Struct, subject_ref: str, *, trace: bool) -> Answer:
        """Decide a request, and build its response and the contents of its audit record."""
        row = read_inputs(self.model, inputs)
        decision = self.model.decide_row(row)
        untraced, traced, event, labels = self._builder.summary(decision)
        shown, recorded = self._policy.reasons(decision) if self._policy else (b"", b"")
        # Protobuf reads concatenated messages as one, so cached parts are joined as bytes.
        response = DecideResponse.FromString((traced if trace else untraced) + shown)
        if trace:
            self._fill_trace(response, decision)

        ignored: Sequence[str] = ()
        if len(inputs.fields) > len(row):
            payload = payload_with_known(self.model, subject_ref, inputs)
            ignored = [name for name in self._derived_names if name in inputs.fields]
        else:
            payload = payload_with(subject_ref, inputs)
        if decision.unseen or decision.invalid or ignored:
            response.warnings.extend(self._warnings(decision, ignored))
            payload.warnings.extend(response.warnings)
        return Answer(response, event, payload.SerializeToString() + recorded, labels, row)

    def repeat(self, decision: Decision, recorded: RecordPayload, *, trace: bool) -> DecideResponse:
        """Build a past decision's response, with the reasons and warnings in its audit record."""
        untraced, traced, _, _ = self._builder.summary(decision)
        response = DecideResponse.FromString(traced if trace else untraced)
        if trace:
            self._fill_trace(response, decision)
        response.warnings.extend(recorded.warnings)
        if policy := self.model.policy:
            response.reasons.extend(recorded.reasons[: policy.max_reasons])
            response.more_reasons = len(recorded.reasons) > policy.max_reasons
            response.reason_basis = recorded.reason_basis
        return response

    def recourse(self, inputs: Struct, max_options: int) -> FindRecourseResponse:
        """Find what the applicant could change to be approved."""
        if self._policy is None:
            raise ServiceError(RefusalStatus.FAILED_PRECONDITION, "the model has no lending policy")
        response = self._policy.recourse(self.decide(inputs), max_options)
        response.model, response.model_digest = self.name, self.model.digest
        return response

    def outcome(self, decision: Decision) -> Outcome:
        """Build what was decided, to compare with an audit record."""
        return self._builder.outcome(decision)

    def summary(self, decision: Decision) -> Summary:
        """Build the parts of an answer and its record that hold none of the applicant's values."""
        return self._builder.summary(decision)

    @property
    def advisor(self) -> TableAdvisor | None:
        """What finds the reasons, if the model has a lending policy."""
        return self._policy.advisor() if self._policy else None

    @cached_property
    def description(self) -> GetModelResponse:
        """The answer of GetModel. It leaves out the features' training profiles."""
        model = self.model
        required = [feature.name for feature in model.inputs.required]
        message = GetModelResponse(name=self.name, digest=model.digest, required_features=required)
        message.kind = ModelKind.Value(f"MODEL_KIND_{model.kind.name}")
        for feature in model.features:
            if formula := feature.expression:
                derived = message.derived_features.add(formula=formula.text, inputs=formula.inputs)
                to_message(feature, derived.feature).ClearField("profile")
            else:
                to_message(feature, message.features.add()).ClearField("profile")
        to_message(model.target, message.target)
        if model.policy:
            to_message(model.policy, message.policy)
        self._builder.fill_description(message)
        return message

    def _fill_trace(self, response: DecideResponse, decision: Decision) -> None:
        self._builder.fill_trace(response.trace, decision)
        if self._has_referrals and self._policy:
            self._policy.trace_referrals(response.trace, decision)
        if self._derived_tracer:
            self._derived_tracer.fill(response.trace, decision.row)

    def _warnings(self, decision: Decision, ignored: Sequence[str]) -> Iterator[FeatureWarning]:
        for name in decision.unseen:
            text = self.model.by_name[name].unseen_warning(decision.row[name])
            yield FeatureWarning(feature=name, text=text)
        yield from map(invalid_warning, decision.invalid)
        yield from map(ignored_warning, ignored)


def invalid_warning(name: str) -> FeatureWarning:
    """The warning for a value outside the policy's valid range."""
    return FeatureWarning(feature=name, text=f"{name} is outside its valid range")


def ignored_warning(name: str) -> FeatureWarning:
    """The warning for a value that was sent under a derived feature's name."""
    text = f"{name} is computed by the model, so the value that was sent is ignored"
    return FeatureWarning(feature=name, text=text)


def _answer_builder(name: str, model: Model) -> AnswerBuilder:
    """Choose the builder for the model's kind. Nothing else in the service depends on the kind."""
    match model.predictor:
        case RuleSetPredictor():
            return RuleSetAnswerBuilder(name, model, model.predictor)
        case LeaguePredictor():
            return LeagueAnswerBuilder(name, model, model.predictor)
        case ScorecardPredictor():
            return ScorecardAnswerBuilder(name, model, model.predictor)
        case _:
            assert_never(model.predictor)
