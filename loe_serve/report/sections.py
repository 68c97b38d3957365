"""Chooses the sections of the report that depend on the kind of model."""

from dataclasses import dataclass
from typing import assert_never

from loe_serve.evaluation.evaluation import Evaluation
from loe_serve.evaluation.league import LeagueEvaluation
from loe_serve.evaluation.rule_set import RuleSetEvaluation
from loe_serve.evaluation.scorecard import ScorecardEvaluation


@dataclass(frozen=True)
class KindSections:
    """The content of each section that only some models have. None leaves the section out."""

    rule_set: RuleSetEvaluation | None = None
    league: LeagueEvaluation | None = None
    scorecard: ScorecardEvaluation | None = None


def kind_sections(evaluation: Evaluation) -> KindSections:
    """The sections that the page and the JSON both show for this model."""
    details = evaluation.details
    match details:
        case RuleSetEvaluation():
            return KindSections(rule_set=details, league=details.league)
        case LeagueEvaluation():
            return KindSections(league=details)
        case ScorecardEvaluation():
            return KindSections(scorecard=details)
        case _:
            assert_never(details)
