"""Builds the answers of a points scorecard."""

from loe_serve.model.decisions import Decision
from loe_serve.model.messages import to_message
from loe_serve.model.model import Model
from loe_serve.model.policy import Action
from loe_serve.model.scorecard.predictor import ScorecardPredictor
from loe_serve.service.runtime.kinds.builder import AnswerBuilder, Summary
from loe_serve.service.runtime.kinds.card_traces import CardTracer
from loe_serve.v1.audit_pb2 import Outcome
from loe_serve.v1.decision_pb2 import (
    MATCH_FULL,
    DecideResponse,
    GetModelResponse,
    RuleSummary,
    Trace,
)

# A usual scorecard has about a thousand combinations of card, score and action.
_CACHED_SUMMARIES = 8192


class ScorecardAnswerBuilder(AnswerBuilder):
    """Gives the score, the PD and the grade, names the card, and traces the points."""

    def __init__(self, name: str, model: Model, predictor: ScorecardPredictor) -> None:
        super().__init__(name, model)
        self._predictor = predictor
        self._tracer = CardTracer(predictor)
        self._cards = [
            RuleSummary(
                id=card.id,
                name=card.name,
                text=predictor.scorecard.route_text(position, predictor.features),
                rank=position + 1,
                coverage=predictor.coverage(card),
                bad_rate=model.target.bad_rate(card.counts),
            )
            for position, card in enumerate(predictor.cards)
        ]
        self._summaries: dict[tuple[int, int | None, Action | None], Summary] = {}

    def summary(self, decision: Decision) -> Summary:
        """Reuse one summary for all decisions with the same card, score and action."""
        key = (decision.source, decision.score, decision.action)
        summary = self._summaries.get(key)
        if summary is None:
            if len(self._summaries) >= _CACHED_SUMMARIES:
                self._summaries.clear()
            summary = self._summaries[key] = super().summary(decision)
        return summary

    def fill_trace(self, trace: Trace, decision: Decision) -> None:
        self._tracer.fill(trace, decision)

    def fill_description(self, description: GetModelResponse) -> None:
        to_message(self._predictor.scorecard, description.scorecard)

    def _fill_outcome(self, outcome: Outcome, decision: Decision) -> None:
        outcome.rule_id, outcome.match = self._cards[decision.source].id, MATCH_FULL
        outcome.MergeFrom(Outcome(score=decision.score, grade=decision.grade or ""))

    def _fill_summary(self, response: DecideResponse, decision: Decision) -> None:
        response.MergeFrom(DecideResponse(score=decision.score))
        response.grade = decision.grade or ""
        response.rule.CopyFrom(self._cards[decision.source])

    def _score_band(self, decision: Decision) -> str:
        assert decision.score is not None
        predictor = self._predictor
        band: int = predictor.band_by_score[decision.score - predictor.scores.start]
        return predictor.segments[band].name
