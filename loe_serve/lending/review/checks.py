"""Looks for flaws in a model that a test on data could miss."""

from typing import assert_never

from loe_serve.errors import DataError
from loe_serve.lending.review.findings import Finding
from loe_serve.lending.review.rule_set.checks import RuleSetChecker
from loe_serve.lending.review.scorecard.checks import ScorecardChecker
from loe_serve.model.league.predictor import LeaguePredictor
from loe_serve.model.model import Model
from loe_serve.model.rule_set.predictor import RuleSetPredictor
from loe_serve.model.scorecard.predictor import ScorecardPredictor


def check(model: Model) -> list[Finding]:
    """Find gaps, unreachable rules, cards or cut-offs, breached directions and missing wording.

    The check needs no data. It covers every applicant whose values are valid and of a kind that
    training saw. A league cannot be checked, and raises a DataError.
    """
    match model.predictor:
        case RuleSetPredictor() as predictor:
            return RuleSetChecker(model, predictor).findings()
        case ScorecardPredictor() as predictor:
            return ScorecardChecker(model, predictor).findings()
        case LeaguePredictor():
            raise DataError("a league cannot be checked; give a rule set or a scorecard")
        case _:
            assert_never(model.predictor)
