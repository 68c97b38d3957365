"""Finds the segment of a logged decision. Each kind of model has its own way."""

from abc import ABC, abstractmethod
from typing import ClassVar, assert_never

from loe_serve.model.league.predictor import LeaguePredictor
from loe_serve.model.model import Model
from loe_serve.model.rule_set.predictor import RuleSetPredictor
from loe_serve.model.scorecard.predictor import ScorecardPredictor
from loe_serve.v1.audit_pb2 import Outcome
from loe_serve.v1.decision_pb2 import MATCH_PARTIAL

SCORE_BANDS = "score bands"
"""What the report calls the spread of a scorecard's decisions over its segments."""


class SegmentFinder(ABC):
    """Maps the outcomes that one model logged to its `predictor.segments`."""

    mix_name: ClassVar[str]
    """What the report calls the spread of decisions over the segments."""
    has_fallback: ClassVar[bool]
    """Whether this kind of model can answer by a partial match."""

    @abstractmethod
    def index(self, outcome: Outcome) -> int | None:
        """The position of the outcome's segment, or None if the model has no such segment."""


def segment_finder(model: Model) -> SegmentFinder:
    """Make the finder for a model's kind."""
    match model.predictor:
        case RuleSetPredictor():
            return _RuleFinder(model.predictor)
        case LeaguePredictor():
            return _ExpertFinder(model.predictor)
        case ScorecardPredictor():
            return _BandFinder(model.predictor)
        case _:
            assert_never(model.predictor)


class _RuleFinder(SegmentFinder):
    """A full match is in its rule's segment. Every partial match is in the last segment."""

    mix_name = "rule mix"
    has_fallback = True

    def __init__(self, predictor: RuleSetPredictor) -> None:
        self._by_rule_id = {rule.id: index for index, rule in enumerate(predictor.rules)}
        self._fallback = len(predictor.segments) - 1

    def index(self, outcome: Outcome) -> int | None:
        if outcome.match == MATCH_PARTIAL:
            return self._fallback
        return self._by_rule_id.get(outcome.rule_id)


class _ExpertFinder(SegmentFinder):
    """A decision is in the segment of the expert that answered."""

    mix_name = "expert mix"
    has_fallback = False

    def __init__(self, predictor: LeaguePredictor) -> None:
        self._experts = len(predictor.segments)

    def index(self, outcome: Outcome) -> int | None:
        is_known = outcome.HasField("expert") and outcome.expert < self._experts
        return outcome.expert if is_known else None


class _BandFinder(SegmentFinder):
    """A decision is in the band of its score."""

    mix_name = SCORE_BANDS
    has_fallback = False

    def __init__(self, predictor: ScorecardPredictor) -> None:
        self._by_score = dict(zip(predictor.scores, predictor.band_by_score.tolist(), strict=True))
        self._card_ids = {card.id for card in predictor.cards}

    def index(self, outcome: Outcome) -> int | None:
        is_whole = outcome.HasField("score") and outcome.HasField("pd")
        is_known = is_whole and outcome.rule_id in self._card_ids
        return self._by_score.get(outcome.score) if is_known else None
