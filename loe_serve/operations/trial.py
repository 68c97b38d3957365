"""Decides one applicant and gathers everything that explains the answer, for any kind of model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias, assert_never

from loe_serve.evaluation.portfolio import Portfolio
from loe_serve.lending.reasons.advisor import Advisor, Reason, ReasonBasis, Recourse
from loe_serve.lending.reasons.scorecard.space import approval_score
from loe_serve.model.clauses import Clause
from loe_serve.model.decisions import Decision
from loe_serve.model.league.explanation import Explanation, explain
from loe_serve.model.league.predictor import LeaguePredictor
from loe_serve.model.model import Model
from loe_serve.model.policy import Action, KnockOut, Referral
from loe_serve.model.rule_set.predictor import RuleSetPredictor
from loe_serve.model.scorecard.predictor import ScorecardPredictor
from loe_serve.model.scorecard.scoring import NO_BIN
from loe_serve.model.values import Row, Value


@dataclass(frozen=True)
class DataRow:
    """An applicant from the data."""

    values: Row
    outcome: tuple[Value, ...]
    """The value of each target. It is empty if the outcome is missing or unresolved."""
    held_out: bool
    """Whether training kept the row back to test on."""


@dataclass(frozen=True)
class ClauseResult:
    """A clause, the applicant's value, and whether the clause holds for it."""

    feature: str
    text: str
    observed: Value
    held: bool


@dataclass(frozen=True)
class PassedOver:
    """An earlier rule or card, and the clauses of it that failed."""

    position: int
    failed: tuple[ClauseResult, ...]


@dataclass(frozen=True)
class RuleWorking:
    """The clauses of the rule that fired, and why each earlier rule did not."""

    clauses: tuple[ClauseResult, ...]
    passed_over: tuple[PassedOver, ...]


@dataclass(frozen=True)
class PointsLine:
    """The points that one characteristic gave. `bin` is None if no bin holds the value."""

    feature: str
    observed: Value
    bin: str | None
    points: int
    best_points: int


@dataclass(frozen=True)
class CardWorking:
    """The route of the card that scored, why each earlier card did not, and the points."""

    clauses: tuple[ClauseResult, ...]
    passed_over: tuple[PassedOver, ...]
    base_points: int
    lines: tuple[PointsLine, ...]
    approval_score: int | None
    """The lowest score that the cut-offs approve, if the model has a policy."""


Working: TypeAlias = RuleWorking | CardWorking | Explanation


@dataclass(frozen=True)
class Trial:
    """A model's answer for one applicant. The fields after `working` need a lending policy."""

    model: Model
    decision: Decision
    working: Working
    cut_off_action: Action | None = None
    """The action that the cut-offs alone would give."""
    knock_outs: tuple[KnockOut, ...] = ()
    referrals: tuple[Referral, ...] = ()
    unchecked: tuple[str, ...] = ()
    """The features that a knock-out tests, but that are missing."""
    reasons: tuple[Reason, ...] = ()
    """Every reason. The applicant is told only as many as the policy's `max_reasons`."""
    basis: ReasonBasis | None = None
    recourse: Recourse = field(default_factory=Recourse)


class Trials:
    """Tries applicants on one model. The first reasons are slow to find, so keep the instance."""

    def __init__(self, model: Model) -> None:
        self.model = model

    @cached_property
    def _advisor(self) -> Advisor:
        return Advisor(self.model)

    def run(self, applicant: Mapping[str, object]) -> Trial:
        """Decide an applicant as `Model.decide` does, and explain the answer."""
        decision = self.model.decide(applicant)
        trial, row = Trial(self.model, decision, self._working(decision)), decision.row
        if not (policy := self.model.policy):
            return trial
        engine = self.model.policy_engine
        reasons, basis = self._advisor.reasons(decision)
        return replace(
            trial,
            cut_off_action=policy.action_at(decision.risk),
            knock_outs=tuple(engine.knocked_out(row, decision.invalid)),
            referrals=tuple(engine.referred(row)),
            unchecked=tuple(name for name in policy.tested if row.get(name) is None),
            reasons=reasons,
            basis=basis,
            recourse=self._advisor.recourse(decision),
        )

    def _working(self, decision: Decision) -> Working:
        match predictor := self.model.predictor:
            case RuleSetPredictor():
                return RuleWorking(*self._chosen([r.clauses for r in predictor.rules], decision))
            case ScorecardPredictor():
                return self._card_working(predictor, decision)
            case LeaguePredictor():
                return explain(predictor, decision)
            case _:
                assert_never(predictor)

    def _card_working(self, predictor: ScorecardPredictor, decision: Decision) -> CardWorking:
        card, policy, lines = predictor.cards[decision.source], self.model.policy, []
        for own, position in zip(card.characteristics, decision.bins, strict=True):
            text, points = None, own.unseen_points
            if position != NO_BIN:
                found = own.bins[position]
                text, points = found.clause.text(self.model.by_name[own.feature]), found.points
            value = decision.row[own.feature]
            lines.append(PointsLine(own.feature, value, text, points, own.best_points))
        clauses, passed_over = self._chosen([own.clauses for own in predictor.cards], decision)
        needed = approval_score(predictor.scale, policy) if policy else None
        return CardWorking(clauses, passed_over, card.base_points, tuple(lines), needed)

    def _chosen(
        self, conditions: Sequence[Sequence[Clause]], decision: Decision
    ) -> tuple[tuple[ClauseResult, ...], tuple[PassedOver, ...]]:
        """Test the clauses of the rule or card that answered, and of each one before it."""
        *earlier, own = (
            tuple(self._tested(clause, decision.row) for clause in clauses)
            for clauses in conditions[: decision.source + 1]
        )
        failed = (tuple(clause for clause in tested if not clause.held) for tested in earlier)
        return own, tuple(PassedOver(*pair) for pair in enumerate(failed))

    def _tested(self, clause: Clause, row: Row) -> ClauseResult:
        feature, value = self.model.by_name[clause.feature], row[clause.feature]
        return ClauseResult(feature.name, clause.text(feature), value, clause.holds(feature, value))


def data_row(portfolio: Portfolio, model: Model, position: int) -> DataRow:
    """One applicant of a portfolio, counted from 0, with all of the model's inputs."""
    table, held_out = portfolio.table, portfolio.held_out
    values = {own.name: own.read(table[own.name][position]) for own in model.inputs.accepted}
    known = portfolio.known[position]
    outcome = tuple(table[name].item(position) for name in model.target.names) if known else ()
    return DataRow(values, outcome, bool(held_out and held_out.rows[position] and known))
