"""Looks for flaws in a model that a test on data could miss."""

from dataclasses import replace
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

    With derived features, a finding may be unconfirmed, and what could not be settled is reported
    as unproven.
    """
    return [_with_inputs_only(finding, model) for finding in _findings(model)]


def _with_inputs_only(finding: Finding, model: Model) -> Finding:
    inputs = model.inputs.by_name
    rows = ({name: row[name] for name in row if name in inputs} for row in finding.examples)
    return replace(finding, examples=tuple(rows))


def _findings(model: Model) -> list[Finding]:
    match model.predictor:
        case RuleSetPredictor() as predictor:
            return RuleSetChecker(model, predictor).findings()
        case ScorecardPredictor() as predictor:
            return ScorecardChecker(model, predictor).findings()
        case LeaguePredictor():
            raise DataError("a league cannot be checked; give a rule set or a scorecard")
        case _:
            assert_never(model.predictor)
