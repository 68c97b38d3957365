"""Answers the `Advisor`'s two questions for a scorecard."""

from collections.abc import Collection, Iterator
from operator import attrgetter, itemgetter

from loe_serve.errors import ModelError
from loe_serve.lending.reasons.boxes import CutShortError
from loe_serve.lending.reasons.rankings import NO_ENTRY, Ranking, Steps
from loe_serve.lending.reasons.results import ReasonBasis, Recourse, RecourseOption
from loe_serve.lending.reasons.scorecard.fixes import ScoreFixFinder
from loe_serve.lending.reasons.scorecard.rerouting import Rerouter
from loe_serve.lending.reasons.scorecard.shortfalls import Shortfall, Shortfalls
from loe_serve.lending.reasons.scorecard.space import approval_score
from loe_serve.lending.reasons.scorecard.table_ranking import TableRanker
from loe_serve.lending.reasons.weighing import doubtful_values, favourable_features
from loe_serve.model.columns import Columns
from loe_serve.model.decisions import Decision, Decisions
from loe_serve.model.model import Model
from loe_serve.model.policy import Action
from loe_serve.model.scorecard.predictor import ScorecardPredictor
from loe_serve.model.values import Indices, Row

_NAME = itemgetter(1)


class ScorecardSearch:
    """Finds what stands between an applicant and approval by a scorecard. See `ReasonSearch`."""

    def __init__(self, model: Model, predictor: ScorecardPredictor) -> None:
        self._model, self._cards = model, predictor.cards
        self._policy = model.policy_engine.policy
        self._approval_score = cut_off = approval_score(predictor.scale, self._policy)
        directed = {feature.name for feature in model.used if feature.direction}
        self._below_baseline = [
            Shortfalls(card, attrgetter("baseline"), directed) for card in self._cards
        ]
        self._below_best = [
            Shortfalls(card, attrgetter("best_points"), directed) for card in self._cards
        ]
        self._rerouter = Rerouter(model, predictor, cut_off) if self._cards[1:] else None
        self._finder = ScoreFixFinder(model, predictor)
        shortfalls = list(zip(self._below_baseline, self._below_best, strict=True))
        self._table_ranker = TableRanker(predictor, self._policy, shortfalls, self._rerouter)

    def reason_features(self, decision: Decision) -> tuple[tuple[str, ...], ReasonBasis]:
        """The values that prevent approval at any score, and then those that cost the most points.

        There are none if a knock-out alone is to blame, or if no feature explains the low score.
        """
        score, doubtful = decision.score, doubtful_values(self._policy, decision)
        assert score is not None
        if score >= self._approval_score:
            return tuple(doubtful), ReasonBasis.POINTS
        card, bins = decision.source, decision.bins
        favourable = favourable_features(self._policy, decision.row)
        shortfalls = _without(favourable, self._below_baseline[card].of(bins))
        shortfalls = shortfalls or _without(favourable, self._below_best[card].of(bins))
        rerouted = self._rerouter.shortfalls(decision, score, doubtful) if self._rerouter else []
        shortfalls += _without(favourable, rerouted)
        shortfalls.sort()
        names = tuple(map(_NAME, shortfalls)) or self._routing_features(decision)
        if doubtful or rerouted:  # a feature can then be named twice
            names = tuple(dict.fromkeys((*doubtful, *names)))
        return names, ReasonBasis.POINTS

    def rank_table(self, columns: Columns, decisions: Decisions, rows: Indices) -> Steps[Ranking]:
        """Rank the features of many rows at once, by the points that they cost."""
        yield
        assert decisions.scores is not None
        scores = decisions.scores[rows]
        ranking = self._table_ranker.rank(columns, decisions.source[rows], scores)
        ranking.order[scores >= self._approval_score] = NO_ENTRY
        return ranking

    def recourse(
        self, decision: Decision, changeable: Collection[str], max_options: int
    ) -> Recourse:
        """The minimal fixes among the changeable features, by size, distance and then name."""
        options, fixes = [], self.fixes(decision.row, changeable)
        try:
            for _, changes in zip(range(max_options), fixes, strict=False):
                options.append(self.verified(decision, changes))
        except CutShortError:
            return Recourse(tuple(options), cut_short=True)
        return Recourse(tuple(options))

    def fixes(self, row: Row, changeable: Collection[str]) -> Iterator[Row]:
        """The new values of each minimal fix, the best first. May raise CutShortError."""
        return self._finder.find(row, changeable)

    def verified(self, decision: Decision, changes: Row) -> RecourseOption:
        """Decide the changed applicant, so that no option is offered on the search's word alone."""
        after = self._model.decide_row(decision.row | changes)
        if after.action is not Action.APPROVE:
            raise ModelError("a change that the search found was not approved by the policy")
        return RecourseOption(changes, self._cards[after.source].id, after.score, after.pd)

    def _routing_features(self, decision: Decision) -> tuple[str, ...]:
        """The features that sent an applicant who has the best bins to their card, sorted.

        Those that the card also scores are left out, because the applicant has their best bin.
        """
        features, own = self._model.by_name, self._cards[decision.source]
        failed = (
            clause
            for card in self._cards[: decision.source]
            for clause in card.clauses
            if not clause.holds(features[clause.feature], decision.row[clause.feature])
        )
        names = {clause.feature for clause in (*own.clauses, *failed)}
        return tuple(sorted(names - {scored.feature for scored in own.characteristics}))


def _without(names: Collection[str], shortfalls: list[Shortfall]) -> list[Shortfall]:
    return [own for own in shortfalls if _NAME(own) not in names] if names else shortfalls
